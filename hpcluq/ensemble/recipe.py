"""All that a worker needs to compute members, and the running of a Python model's."""

import mmap
import resource
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from hpcluq.ensemble.watch import WatchedFile
from hpcluq.errors import RunError
from hpcluq.models.base import Model
from hpcluq.models.batch import Batch
from hpcluq.models.isolated import isolated_runner
from hpcluq.numerics.arrays import Floats, Ints
from hpcluq.numerics.designs import member_noise, stream
from hpcluq.store.files import replacing

ENSEMBLES = ("predicted", "observed", "rounds")
BATCH_SECONDS = 0.05  # A worker looks up from its members this often, to save them or to stop.
LARGEST_BATCH = 512
FIELDS = "fields.npz"  # In a member's folder, the fields that a Python model returned.
RESERVE_BYTES = 256 * 2**20  # Enough for a worker to store its members after a model has leaked all else.
DISK_FULL = ("No space left on device", "Disk quota exceeded")
OUT_OF_MEMORY = ("MemoryError", "OSError: [Errno 12]")

SEED_PRIME = 2**31 - 1  # Seeds fit the 32-bit signed integer of a Fortran or C program.
SEEDS_PER_ENSEMBLE = 2**26  # More than an ensemble may have members.

# From some members' parameters (member, parameter) and indices, to the outputs of as many of the first as a moment
# allows. That is at least one.
Runner = Callable[[Floats, Ints], Batch]


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """All that a worker needs to compute members, apart from their parameters."""

    model: Model
    names: list[str]
    noise: Floats  # each channel's standard deviation
    seed: int
    ensemble: str
    key: str  # a digest of all that the model is run with, apart from the parameters
    whole: tuple[str, ...] = ()  # the parameters that are whole numbers
    beyond_floats: Mapping[str, Ints] = field(default_factory=dict)  # those too large for a float, for every member
    watched: tuple[WatchedFile, ...] = ()
    root: Path = Path()  # of the members' folders
    isolated: bool = False  # Whether to run them in a process of their own.
    retry: bool = False  # Whether to run failed members again.
    noted: bool = False  # Whether tasks leave a note of the members that they are running.

    @property
    def shape(self) -> tuple[int, int]:
        """Of a member's series: (time, channel)."""
        return self.model.output_shape

    def folder(self, member: int) -> Path:
        return member_folder(self.root, member)

    @property
    def side_by_side(self) -> int:
        """The fewest members that are worth running together. Under a timeout, each is timed alone."""
        return 1 if self.model.timeout else self.model.side_by_side

    def load(self) -> Runner:
        return _ModelRunner(self)

    def whole_numbers(self, parameters: Floats, members: Ints) -> dict[str, Ints]:
        columns = {}
        for name in self.whole:
            if name in self.beyond_floats:
                columns[name] = self.beyond_floats[name][members]
            else:
                columns[name] = parameters[:, self.names.index(name)].astype(np.int64)
        return columns

    def check_inputs(self) -> None:
        """Call after members have run, and before they count as done."""
        for file in self.watched:
            file.check()

    def add_noise(self, batch: Batch, members: Ints) -> Batch:
        if self.noise.any():
            batch.series[...] += self.noise * member_noise(members.tolist(), self.shape, self.seed, self.ensemble)
        return batch

    def stored(self, members: Ints) -> None:
        """These members are done, and safe in the store."""


def member_seeds(members: Ints, seed: int, ensemble: str) -> Ints:
    """A seed for each member, from 1 to 2³¹ - 1. No two members of a study share one.

    Each member has a place of its own, which is put twice through x -> (a x + b)⁵ modulo a prime p. That is a
    permutation, as 5 does not divide p - 1, and it leaves neighbours' seeds unrelated.
    """
    values = ENSEMBLES.index(ensemble) * SEEDS_PER_ENSEMBLE + members.astype(np.int64)
    for factor, offset in stream(seed, "member seeds").integers(1, SEED_PRIME, (2, 2)):
        values = (factor * values + offset) % SEED_PRIME
        square = values * values % SEED_PRIME
        values = square * square % SEED_PRIME * values % SEED_PRIME
    return values + 1


class _ProcessMemory:
    """What this process knows of a model's leaks, which outlast a task."""

    def __init__(self) -> None:
        self.exhausted = False
        self._reserve: mmap.mmap | None = None

    def set_aside(self) -> None:
        """Address space is what `ulimit -v` limits. The reserve is never touched, so it takes no real memory."""
        limited = resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY
        if limited and self._reserve is None and not self.exhausted:
            try:
                self._reserve = mmap.mmap(-1, RESERVE_BYTES)
            except OSError:
                self.exhausted = True

    def run_out(self) -> None:
        self.exhausted = True
        self._reserve = None


_memory = _ProcessMemory()


class _ModelRunner:
    """Runs a Python model's members, and tells their own failures from the machine's."""

    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self._size = 1  # of a quick model's next batch, in sets that run side by side
        self._isolated = recipe.isolated or _memory.exhausted
        if self._isolated:
            self._model = isolated_runner(recipe.model, recipe.names)
        else:
            self._model = recipe.model.runner(recipe.names)
            _memory.set_aside()

    def __call__(self, parameters: Floats, members: Ints) -> Batch:
        batch = self._run(parameters[:LARGEST_BATCH], members[:LARGEST_BATCH])
        self._recipe.check_inputs()
        _stop_if_disk_is_full(batch, members)
        starved = _first_out_of_memory(batch)
        had_a_fresh_process = self._isolated and len(batch.series) == 1
        if starved is not None and not had_a_fresh_process:  # Earlier members may have leaked the memory.
            self._isolate()
            if starved == 0:
                return self(parameters[:1], members[:1])
            batch = batch.take(np.arange(starved))
        members = members[: len(batch.series)]
        _fail_non_finite(batch)
        return self._recipe.add_noise(self._without_fields(batch, members), members)

    def _isolate(self) -> None:
        self._size = 1
        if not self._isolated:
            _memory.run_out()
            self._isolated = True
            self._model = isolated_runner(self._recipe.model, self._recipe.names)

    def _run(self, parameters: Floats, members: Ints) -> Batch:
        recipe = self._recipe
        seeds = member_seeds(members, recipe.seed, recipe.ensemble)
        whole = recipe.whole_numbers(parameters, members)
        began = time.monotonic()

        def enough(member: Batch) -> bool:
            """Any member may be slow, however quick the last was, so the clock is read after each."""
            if member.failures and _first_out_of_memory(member) is not None:
                return True
            return time.monotonic() - began > BATCH_SECONDS

        if not recipe.model.quick:
            return self._model(parameters, seeds, whole, enough)
        rows = slice(self._size * recipe.side_by_side)
        batch = self._model(parameters[rows], seeds[rows], {name: column[rows] for name, column in whole.items()})
        self._size = next_batch_size(self._size, time.monotonic() - began)
        return batch

    def _without_fields(self, batch: Batch, members: Ints) -> Batch:
        """Fields go to the members' folders, before those can count as done."""
        if not batch.fields:
            return batch
        for row, member in enumerate(members.tolist()):
            if row in batch.failures:
                continue
            folder = self._recipe.folder(member)
            folder.mkdir(parents=True, exist_ok=True)
            with replacing(folder / FIELDS) as draft, draft.open("wb") as file:
                np.savez(file, allow_pickle=False, **{name: values[row] for name, values in batch.fields.items()})
        return Batch(batch.series, batch.failures)


def next_batch_size(size: int, seconds: float) -> int:
    """Batches double until one takes a moment."""
    if seconds < BATCH_SECONDS:
        return min(2 * size, LARGEST_BATCH)
    return max(size // 2, 1)


def _first_out_of_memory(batch: Batch) -> int | None:
    rows = [row for row, reason in batch.failures.items() if reason.startswith(OUT_OF_MEMORY)]
    return min(rows, default=None)


def _stop_if_disk_is_full(batch: Batch, members: Ints) -> None:
    for row, reason in batch.failures.items():
        if any(sign in reason for sign in DISK_FULL):
            raise disk_full_error(int(members[row]), reason)


def disk_full_error(member: int, reason: str) -> RunError:
    return RunError(
        f"A disk is full, so member {member} could not finish. That does not count as its failure, and finished work "
        f"is kept. Free some space, and run again to resume. The member's error: {reason}"
    )


def _fail_non_finite(batch: Batch) -> None:
    """A gap that the model marked is no fault, unless the member has nothing else."""
    sound = np.isfinite(batch.series)
    empty = ~sound.any(axis=(1, 2))
    if batch.gaps is not None:
        sound |= batch.gaps
    broken = empty | ~sound.all(axis=(1, 2))
    batch.series[broken] = np.nan
    for row in np.flatnonzero(broken).tolist():
        batch.failures.setdefault(row, "its output has NaN or infinite values")


def member_folder(root: Path, member: int) -> Path:
    """`root` holds the folders of one ensemble."""
    return root / f"{member:06}"
