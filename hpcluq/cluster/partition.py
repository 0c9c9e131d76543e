"""The nodes of a partition, and how many of them a job needs."""

import math
import os
import re
from collections import Counter
from dataclasses import dataclass

from hpcluq.cluster.commands import UnansweredError, slurm
from hpcluq.cluster.profile import Profile
from hpcluq.errors import InputError, RunError

# The first word tells our lines from a banner's. A "+" marks a figure as the least of several.
FIELDS = "hpcluq|%P|%c|%X|%Y|%h|%o"
LINE = re.compile(r"hpcluq\|([^|]+)\|(\d+)\+?\|(\d+)\+?\|(\d+)\+?\|([^|]*)\|(\S+)")


@dataclass(frozen=True)
class Node:
    address: str
    cores: int  # Physical ones: a second thread on a core does little for a simulation.
    exclusive: bool


@dataclass(frozen=True)
class NodeSize:
    cores: int | None  # None if neither the profile nor SLURM says.
    whole: bool  # Whether a job is given, and charged for, whole nodes.

    def nodes_for(self, cores: int) -> int:
        return math.ceil(cores / self.cores) if self.cores else 1


@dataclass(frozen=True)
class Shape:
    nodes: int
    workers: int  # How many members run at once.


def partition_nodes(profile: Profile) -> list[Node]:
    """The nodes of the profile's partitions, or of the default one."""
    named = profile.partition or os.environ.get("SBATCH_PARTITION")
    printed = slurm("sinfo", "--all", "--noheader", "--Node", f"--format={FIELDS}")
    nodes = []
    for partition, cpus, sockets, socket_cores, sharing, address in LINE.findall(printed):
        wanted = partition.removesuffix("*") in named.split(",") if named else partition.endswith("*")
        if wanted:
            nodes.append(Node(address, min(int(cpus), int(sockets) * int(socket_cores)), sharing == "EXCLUSIVE"))
    return nodes


def node_size(profile: Profile) -> NodeSize:
    """What the profile says, and for the rest the partition's commonest kind of node."""
    if profile.cores is not None and profile.whole_nodes is not None:
        return NodeSize(profile.cores, profile.whole_nodes)
    try:
        kinds = Counter((node.cores, node.exclusive) for node in partition_nodes(profile))
    except UnansweredError:
        raise
    except (InputError, RunError):  # There is no SLURM here, which a dry run does not need.
        kinds = Counter()
    if not kinds:
        return NodeSize(profile.cores, bool(profile.whole_nodes))
    cores, exclusive = kinds.most_common(1)[0][0]
    whole = exclusive if profile.whole_nodes is None else profile.whole_nodes
    return NodeSize(profile.cores or cores, whole)


def fill_nodes(size: NodeSize, ranks: int, workers: int | None, nodes: int | None) -> Shape:
    """The fewest nodes that hold `workers` members of `ranks` cores each, or as many members as fill `nodes`.

    With neither, it is one node, or as many as one member needs. Nodes that are charged whole are filled, unless both
    numbers are given. A member that fits on one node is not counted across two.
    """
    if size.cores is None:
        return Shape(nodes or 1, workers or nodes or 1)

    def places(node_count: int) -> int:
        assert size.cores
        if ranks <= size.cores:
            return node_count * (size.cores // ranks)
        return node_count * size.cores // ranks

    if nodes is not None:
        if places(nodes) < (workers or 1):
            raise InputError(
                f"--nodes {nodes} holds {places(nodes)} members at once, not {workers or 1}: "
                f"a node has {size.cores} cores, and a member takes {ranks}."
            )
        if workers is not None and workers * ranks < nodes:
            raise InputError(f"--workers {workers} would leave some of the {nodes} nodes idle.")
        return Shape(nodes, workers or places(nodes))
    nodes = size.nodes_for(ranks * (workers or 1))
    while places(nodes) < (workers or 1):
        nodes += 1
    if workers is None or size.whole:
        return Shape(nodes, places(nodes))
    return Shape(nodes, workers)
