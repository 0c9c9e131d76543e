"""Random numbers that depend on the seed, a stream's name and the member's index, and on nothing else."""

import hashlib
import warnings
from collections.abc import Sequence
from typing import Literal

import numpy as np

from hpcluq.numerics.arrays import Floats

Design = Literal["random", "sobol", "latin_hypercube"]

LEAST_LEVEL = 2.0**-53  # The step from 1 to the number below it. Levels of 0 and 1 would give infinite quantiles.
WORDS_PER_STEP = 4  # Philox yields this many numbers for each value of its counter.


def stream(seed: int, *names: str) -> np.random.Generator:
    """An independent generator for each seed and sequence of names."""
    digest = hashlib.sha256(repr((seed, names)).encode()).digest()
    return np.random.Generator(np.random.Philox(key=int.from_bytes(digest[:16])))


def unit_design(design: Design, members: int, parameters: Sequence[str], seed: int, ensemble: str) -> Floats:
    """Points strictly inside the unit cube, shape (member, parameter).

    A longer random or Sobol design starts with the shorter one. A Latin hypercube changes wholly with its size.
    """
    if design == "sobol":
        from scipy.stats import qmc

        scramble = np.random.default_rng(stream(seed, ensemble, design).integers(2**63))
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # It prefers a power of two.
            points = qmc.Sobol(len(parameters), rng=scramble).random(members)
    else:
        streams = [stream(seed, ensemble, "parameter", name) for name in parameters]
        points = np.column_stack([rng.random(members) for rng in streams])
        if design == "latin_hypercube":
            strata = np.column_stack([rng.permutation(members) for rng in streams])
            points = (strata + points) / members
    return np.clip(points, LEAST_LEVEL, 1.0 - LEAST_LEVEL)


def member_noise(members: Sequence[int], shape: tuple[int, ...], seed: int, ensemble: str) -> Floats:
    """Standard normal noise, shape (member, *shape). Each member has its own stretch of a counter-based stream."""
    rng = stream(seed, ensemble, "noise")
    state = rng.bit_generator.state
    noise = np.empty((len(members), *shape))
    for member, row in zip(members, noise, strict=True):
        state["state"]["counter"][-1] = member
        rng.bit_generator.state = state
        rng.standard_normal(out=row)
    return noise


def uniforms(rows: slice, seed: int, *names: str) -> Floats:
    """These places in a stream of uniform numbers, without drawing those before."""
    rng = stream(seed, *names)
    steps, skipped = divmod(rows.start, WORDS_PER_STEP)
    rng.bit_generator.advance(steps)  # type: ignore[attr-defined]
    return rng.random(skipped + rows.stop - rows.start)[skipped:]
