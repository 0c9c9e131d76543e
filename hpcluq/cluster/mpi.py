"""MPI ranks as workers, through mpi4py.futures. Import this before Dask, or MPI may hang on several nodes."""

import os
import subprocess
import threading
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from types import ModuleType
from typing import cast

from hpcluq.cluster.uninterrupted import dask_setup as leave_signals_to_driver
from hpcluq.errors import InputError

ABORT_SECONDS = 2.0  # How long the ranks may take to end by themselves after an error.
SIZE_VARIABLES = ("SLURM_STEP_NUM_TASKS", "PMI_SIZE", "OMPI_COMM_WORLD_SIZE")  # Each launcher's count of tasks.

# The shell's `read` fails if the rank dies without saying goodbye.
_WATCHDOG = """
trap '' INT TERM USR1
read goodbye && exit
echo "Error: MPI rank $1 died. Finished work is kept; run again to resume." >&2
[ -z "$2" ] || scancel --signal=KILL "$2"
"""


def _mpi(*, initialise: bool) -> ModuleType:
    try:
        import mpi4py

        mpi4py.rc.initialize = initialise
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise InputError(f"--cluster mpi needs mpi4py (the `mpi` extra) and an MPI library: {error}") from None
    return MPI


def default_launcher() -> str:
    """srun, with the plug-in that this MPI library speaks."""
    library = _mpi(initialise=False).Get_library_version()
    plug_in = "pmix" if "Open MPI" in library else "pmi2"
    return f"srun --kill-on-bad-exit=1 --mpi={plug_in}"


@contextmanager
def mpi_executor() -> Iterator[Executor | None]:
    """On rank 0, an executor. The other ranks work until it is done, and then get None."""
    world = _mpi(initialise=True).COMM_WORLD
    _check_size(world.size)
    from mpi4py.futures import MPICommExecutor

    if world.rank > 0:
        leave_signals_to_driver()
    with _watchdog(world.rank, world.size), MPICommExecutor(world) as executor:
        try:
            yield cast(Executor | None, executor)
        except BaseException:
            # Closing the executor waits for every rank, and one may be hours from the end of its member.
            impatience = threading.Timer(ABORT_SECONDS, world.Abort, [1])
            impatience.daemon = True
            impatience.start()
            raise


def _check_size(size: int) -> None:
    if size > 1:
        return
    launched = max(int(os.environ.get(name, 1)) for name in SIZE_VARIABLES)
    if launched > 1:
        raise InputError(
            f"{launched} tasks were launched, but MPI sees each alone. Give srun an MPI plug-in (--mpi=pmi2 for MPICH, "
            "--mpi=pmix for Open MPI), or use the mpiexec of the library that mpi4py loads."
        )
    raise InputError("--cluster mpi needs two ranks or more: mpiexec -n 5 hpcluq run STUDY --cluster mpi")


@contextmanager
def _watchdog(rank: int, size: int) -> Iterator[None]:
    """mpiexec ends a job whose rank has died, but srun leaves the others waiting unless it was given -K."""
    under_srun = os.environ.get("SLURM_STEP_NUM_TASKS") == str(size)
    step = f"{os.environ['SLURM_JOB_ID']}.{os.environ['SLURM_STEP_ID']}" if under_srun else ""
    shell = subprocess.Popen(["sh", "-c", _WATCHDOG, "sh", str(rank), step], stdin=subprocess.PIPE)
    try:
        yield
    finally:
        shell.communicate(b"\n")
