"""The nodes of a partition, and how many of them a job needs."""

import math
import os
import re
from collections import Counter
from dataclasses import dataclass

from hpcluq.cluster.commands import SILENT_SECONDS, UnansweredError, slurm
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

    def places(self, nodes: int, ranks: int) -> int:
        """How many members these nodes hold. One that fits on a node is not counted across two."""
        assert self.cores
        if ranks <= self.cores:
            return nodes * (self.cores // ranks)
        return nodes * self.cores // ranks


@dataclass(frozen=True)
class Shape:
    nodes: int
    workers: int  # How many members run at once.


def partition_nodes(profile: Profile, patience: float = SILENT_SECONDS) -> list[Node]:
    """The nodes of the profile's partitions, or of the default one."""
    named = profile.partition or os.environ.get("SBATCH_PARTITION")
    printed = slurm("sinfo", "--all", "--noheader", "--Node", f"--format={FIELDS}", patience=patience)
    nodes = []
    for partition, cpus, sockets, socket_cores, sharing, address in LINE.findall(printed):
        if _is_chosen(partition, named):
            cores = min(int(cpus), int(sockets) * int(socket_cores))
            nodes.append(Node(address, cores, exclusive=sharing == "EXCLUSIVE"))
    return nodes


def _is_chosen(partition: str, named: str | None) -> bool:
    """sinfo marks the default partition with a star."""
    if named:
        return partition.removesuffix("*") in named.split(",")
    return partition.endswith("*")


def node_size(profile: Profile, patience: float = SILENT_SECONDS) -> NodeSize:
    """What the profile says, and for the rest the partition's commonest kind of node."""
    if profile.cores is not None and profile.whole_nodes is not None:
        return NodeSize(profile.cores, profile.whole_nodes)
    try:
        kinds = Counter((node.cores, node.exclusive) for node in partition_nodes(profile, patience))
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
    numbers are given.
    """
    if size.cores is None:
        return Shape(nodes or 1, workers or nodes or 1)

    if nodes is not None:
        places = size.places(nodes, ranks)
        if places < (workers or 1):
            raise InputError(
                f"--nodes {nodes} holds {places} members at once, not {workers or 1}: "
                f"a node has {size.cores} cores, and a member takes {ranks}."
            )
        if workers is not None and workers * ranks < nodes:
            raise InputError(f"--workers {workers} would leave some of the {nodes} nodes idle.")
        return Shape(nodes, workers or places)
    nodes = size.nodes_for(ranks * (workers or 1))
    while size.places(nodes, ranks) < (workers or 1):
        nodes += 1
    if workers is None or size.whole:
        return Shape(nodes, size.places(nodes, ranks))
    return Shape(nodes, workers)
