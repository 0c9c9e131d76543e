"""Give each member its own random numbers, whichever generator its code draws from."""

import pickle
import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from numpy.random.mtrand import get_bit_generator, set_bit_generator

from hpcluq.models.request import LARGEST_SEED

AnyGenerator = np.random.BitGenerator | np.random.RandomState | random.Random

# The streams that a member's seed is split into. The module-level generators of the user's code come after these.
_ARGUMENT, _ENTROPY, _FIRST_KEPT = range(3)


def member_generator(seed: int) -> np.random.Generator:
    """What a function's `rng` argument is given."""
    return np.random.default_rng(_stream(seed, _ARGUMENT))


def _stream(seed: int, number: int) -> np.random.SeedSequence:
    return np.random.SeedSequence(seed, spawn_key=[number])


class Generators:
    """NumPy's and Python's global generators, those that the user's code keeps, and those that it makes unseeded."""

    def __init__(self, kept: Sequence[AnyGenerator] = (), compiled: bool = False) -> None:
        self.kept = kept
        self.compiled = compiled  # Whether the code may draw inside Numba's functions, which have their own.
        self.numpy_generator = np.random.MT19937(0)
        self.member_seed = 0
        self.made = 0  # generators that this member has made without a seed
        if compiled:
            _seed_numba(0)  # It is compiled now, and not in the first member's time.

    @contextmanager
    def lent(self) -> Iterator[None]:
        """Members run inside. Afterwards, the process's own random numbers go on as if they had not."""
        numpy_generator = get_bit_generator()  # Swapping it is ten times as quick as restoring its state.
        set_bit_generator(self.numpy_generator)
        python_state = random.getstate()
        system_entropy = vars(np.random.bit_generator)["randbits"]  # What `default_rng()` takes its seed from.
        vars(np.random.bit_generator)["randbits"] = self._entropy
        try:
            yield
        finally:
            vars(np.random.bit_generator)["randbits"] = system_entropy
            set_bit_generator(numpy_generator)
            random.setstate(python_state)

    def seed(self, seed: int) -> None:
        self.member_seed = seed
        self.made = 0
        set_bit_generator(self.numpy_generator)  # The last member may have set one of its own.
        np.random.seed(seed)
        random.seed(seed)
        if self.compiled:
            _seed_numba(seed + LARGEST_SEED)  # With the same seed, it would repeat NumPy's numbers.
        for number, generator in enumerate(self.kept, _FIRST_KEPT):
            stream = _stream(seed, number)
            if isinstance(generator, np.random.BitGenerator):
                generator.state = type(generator)(stream).state
            elif isinstance(generator, np.random.RandomState):
                generator.seed(stream.generate_state(4))
            else:
                generator.seed(stream.generate_state(4).tobytes())

    def state(self) -> object:
        """A value that changes whenever a number is drawn inside `lent`, except by Numba."""
        twister = self.numpy_generator.state["state"]
        return twister["pos"], twister["key"][0], random.getstate(), self.made, pickle.dumps(self.kept)

    def _entropy(self, bits: int) -> int:
        self.made += 1
        words = np.random.SeedSequence(self.member_seed, spawn_key=[_ENTROPY, self.made]).generate_state(bits // 32)
        return int.from_bytes(words.tobytes())


def _seed_numba(seed: int) -> None:
    from hpcluq.numerics.compiled import seed_compiled_generators

    seed_compiled_generators(seed)
