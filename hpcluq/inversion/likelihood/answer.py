"""What each way of fitting comes to, before it is described and stored."""

from collections.abc import Callable
from dataclasses import dataclass, field

from hpcluq.inversion.likelihood.maths.noise import Noise
from hpcluq.inversion.likelihood.maths.population import Population
from hpcluq.numerics.arrays import Floats, Ints, Mask
from hpcluq.store.group import Variables

# The model's outputs (pair, time, channel), for pairs of a series of the problem and one of its draws.
Outputs = Callable[[Ints, Ints], Floats]


@dataclass(frozen=True)
class Answer:
    draws: Floats  # (used series, draw, parameter). One record has a single row, however many series it has.
    used: Mask  # (series,), of the problem's
    noise: Noise  # (draw, channel)
    outputs: Outputs
    effective_size: float
    information: Floats | None = None  # (parameter,), in a population
    population: Population | None = None
    best_fits: Floats | None = None  # (used series, parameter): each series' own, whatever the population is
    members: Ints | None = None  # (used series, draw): which members the draws are, if they are
    variables: Variables = field(default_factory=dict)  # More for the store.
