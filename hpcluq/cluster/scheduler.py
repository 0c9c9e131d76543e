"""A Dask scheduler in the driver, for workers on other nodes. Only those who can read the run's key may join it."""

import logging
import os
import socket
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from distributed import Client, Scheduler, SpecCluster

from hpcluq.cluster.dashboard import serve_dashboard, tunnel_command
from hpcluq.cluster.executor import DaskExecutor
from hpcluq.cluster.partition import partition_nodes
from hpcluq.cluster.profile import Profile
from hpcluq.cluster.settings import SCHEDULER_OPTIONS
from hpcluq.cluster.tls import fresh_credentials, mutual_tls
from hpcluq.cluster.workers import Workers
from hpcluq.errors import InputError


@dataclass(frozen=True)
class NodeScheduler:
    scheduler: Scheduler
    executor: DaskExecutor
    join_command: list[str]  # Starts one node's workers, given their number.

    def worker_names(self) -> list[str]:
        """Of those that are connected. A name is JOB-NODE-INDEX."""
        return [str(worker.name) for worker in list(self.scheduler.workers.values())]

    def workers(self) -> Workers:
        address = serve_dashboard(self.scheduler)
        return Workers(self.executor, address, tunnel_command(address))


@contextmanager
def node_scheduler(profile: Profile, folder: Path) -> Iterator[NodeScheduler]:
    """`folder` is the study's output folder, which holds the key while the run lasts."""
    with ExitStack() as stack:
        keys = Path(stack.enter_context(TemporaryDirectory(prefix="tls-", dir=folder / "run")))
        credentials = fresh_credentials()
        certificate = _write_privately(keys / "certificate.pem", credentials.certificate)
        key = _write_privately(keys / "key.pem", credentials.key)
        security = mutual_tls(certificate, key)

        options = {"protocol": "tls", "port": 0, "security": security, **SCHEDULER_OPTIONS, **_listen_on(profile)}
        cluster = SpecCluster(
            scheduler={"cls": Scheduler, "options": options}, security=security, silence_logs=logging.CRITICAL
        )
        stack.enter_context(cluster)
        client = stack.enter_context(Client(cluster, set_as_default=False))

        command = [sys.executable, "-m", "hpcluq.cluster.node", cluster.scheduler_address, certificate, key]
        if profile.interface:
            command.append(f"--interface={profile.interface}")
        yield NodeScheduler(cluster.scheduler, DaskExecutor(client), command)


def _write_privately(path: Path, text: str) -> str:
    with open(path, "x", opener=partial(os.open, mode=0o600)) as file:
        file.write(text)
    return str(path)


def _listen_on(profile: Profile) -> dict[str, str]:
    if not profile.interface:
        return {"host": address_facing(node.address for node in partition_nodes(profile))}
    interfaces = [name for _, name in socket.if_nameindex()]
    if profile.interface not in interfaces:
        raise InputError(f"This host has no interface '{profile.interface}'. It has: {', '.join(interfaces)}.")
    return {"interface": profile.interface}


def address_facing(nodes: Iterable[str]) -> str:
    """This host's address on its route to the nodes. Its own name may stand for loopback, or for a public network."""
    for node in dict.fromkeys(nodes):
        with suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as probe:
            probe.connect((node, 9))  # This sends nothing.
            address = probe.getsockname()[0]
            if not address.startswith("127."):
                return address
    return socket.gethostbyname(socket.gethostname())
