"""What a user must know before trusting an estimate, whichever method made it."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from hpcluq.analysis import Results
from hpcluq.display.finding import Finding
from hpcluq.display.table import are_dates, span
from hpcluq.ensemble.members import Members
from hpcluq.inversion.estimate import Sample
from hpcluq.models.distributions import Distribution
from hpcluq.numerics.arrays import Floats, within

FEWEST_EFFECTIVE = 20  # Even the whole range of fewer draws holds under 90% of their distribution.
FEW_EFFECTIVE = 30
AMPLE_EFFECTIVE = 100  # What a remedy aims for.
INTERVAL = (0.025, 0.975)
BLIND_PROBABILITY = 0.05  # A blind stretch that holds less is not worth a warning.
UNUSED_SHARE = 0.1  # Of the observed times. Fewer may lie just past the model's round end.


def of_support(
    sample: Sample, draws: Floats, predicted: Members, initial: Mapping[str, Distribution]
) -> Iterator[Finding]:
    """Whether the sample is enough for an estimate. An unsound finding withholds it. `draws` is (draw, parameter)."""
    size = sample.worth
    if not size >= FEWEST_EFFECTIVE:
        needed = predicted.count * AMPLE_EFFECTIVE / max(1.0, size)
        yield Finding(
            f"The estimate is withheld: it would rest on an effective sample of {size:.1f}, "
            f"and needs {FEWEST_EFFECTIVE}.",
            f"Use at least {_round_up(needed):,} predicted members, or a narrower initial distribution.",
            sound=False,
        )
        return
    lower, upper = np.quantile(draws, INTERVAL, axis=0)
    for column in np.flatnonzero(lower == upper):
        name = predicted.parameter_names[column]
        if _is_continuous(initial.get(name), predicted.parameters()[:, column]):
            yield Finding(
                f"The estimate is withheld: nearly all its weight is on the one value {name} = {lower[column]:.6g}, so "
                "its interval would have no width.",
                f"Add members with other values of {name} near that one.",
                sound=False,
            )
    if size < FEW_EFFECTIVE:
        sentence = f"The result rests on about {size:.0f} effective members."
        yield Finding(sentence, "Use more members, or a narrower initial range.")


def _is_continuous(law: Distribution | None, members: Floats) -> bool:
    """A whole number may be known exactly, and so may a parameter that the user's table holds constant."""
    if law:
        return law.quantile(np.array([0.5])).dtype.kind == "f"
    return bool(np.ptp(members) > 0 and (members % 1).any())


def _round_up(count: float) -> int:
    """To one significant figure."""
    unit = 10 ** math.floor(math.log10(count))
    return math.ceil(count / unit) * unit


def of_unused_times(results: Results) -> Iterator[Finding]:
    """A record in hours, beside a model in days, would be fitted by its first few values. Dates have no such doubt."""
    observed = results.observed.times
    first, last = results.predicted.times[[0, -1]]
    section = results.store.attributes["study"].get("filter") or {}
    unused = len(observed) - len(observed[within(observed, (first, last))])
    if unused > UNUSED_SHARE * len(observed) and not section.get("window") and not are_dates(first, last):
        yield Finding(
            f"{unused:,} of the {len(observed):,} observed times are not used: they run from "
            f"{span(observed[0], observed[-1])}, and the model's from {span(first, last)}.",
            "If their units differ, set [observed] time_unit. If not, extend the model's times, or give a [filter] "
            "window.",
        )


def uninformed(name: str) -> Finding:
    return Finding(f"The data do not inform {name}, so its updated density is little more than its initial one.")


def blind(name: str, start: float, stop: float) -> Finding:
    return Finding(
        f"The data can't tell {name} apart from about {start:.3g} to {stop:.3g}. The probability of that stretch is "
        "informed, but not the density's shape within it."
    )
