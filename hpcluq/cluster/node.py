"""Run as a program on a compute node: start that node's Dask workers, and stay until they have all ended."""

import argparse
import asyncio
import logging
import os

from hpcluq.cluster.allocation import STEP_PREFIXES
from hpcluq.cluster.forking import forking

JOIN_SECONDS = 180  # Every node imports from one shared file system at once, which can take minutes.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scheduler")
    parser.add_argument("certificate")
    parser.add_argument("key")
    parser.add_argument("--interface")
    parser.add_argument("--workers", type=int, nargs="+", required=True, help="How many, for each node of the job.")
    arguments = parser.parse_args()

    for name in list(os.environ):  # To a member's own srun, this node then looks like the job's script.
        if name.startswith(STEP_PREFIXES):
            del os.environ[name]
    with forking():
        asyncio.run(_serve(arguments, int(os.environ.get("SLURM_NODEID", 0))))


async def _serve(arguments: argparse.Namespace, node: int) -> None:
    """Each worker has a nanny, which replaces it if it dies."""
    import dask  # The fork server does its own imports meanwhile.
    from distributed import Nanny

    from hpcluq.cluster.nannies import hasten_nannies
    from hpcluq.cluster.settings import CONFIGURATION
    from hpcluq.cluster.tls import mutual_tls

    dask.config.set(CONFIGURATION)
    hasten_nannies()
    nannies = [
        Nanny(
            arguments.scheduler,
            name=f"{os.environ['SLURM_JOB_ID']}-{node}-{index}",
            nthreads=1,
            memory_limit=0,
            security=mutual_tls(arguments.certificate, arguments.key),
            protocol="tls",
            interface=arguments.interface,
            dashboard_address="127.0.0.1:0",
            death_timeout=JOIN_SECONDS,
            silence_logs=logging.WARNING,
        )
        for index in range(arguments.workers[node])
    ]
    await asyncio.gather(*(nanny.start() for nanny in nannies))
    await asyncio.gather(*(nanny.finished() for nanny in nannies))


if __name__ == "__main__":
    main()
