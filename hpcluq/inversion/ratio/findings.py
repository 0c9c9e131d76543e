"""What a user must know before trusting a density ratio."""

from collections.abc import Iterator

import numpy as np

from hpcluq.analysis import Results
from hpcluq.display.finding import Finding
from hpcluq.ensemble.findings import clustering, naming
from hpcluq.ensemble.members import DONE, Members
from hpcluq.inversion.estimate import Replicates
from hpcluq.inversion.findings import FEWEST_EFFECTIVE
from hpcluq.inversion.maths.bandwidth import FINEST
from hpcluq.inversion.maths.weights import effective_size
from hpcluq.inversion.ratio.coverage import likely_cause
from hpcluq.inversion.ratio.filter import LONGEST_GAP
from hpcluq.inversion.ratio.maths.following import LOST
from hpcluq.inversion.ratio.maths.ratio import too_few
from hpcluq.inversion.ratio.qoi import MapRecord, map_records
from hpcluq.inversion.ratio.tuning import missed_share
from hpcluq.numerics.arrays import Floats, Ints, Mask
from hpcluq.store.store import Store

CONSISTENT_RATIO = (0.8, 1.2)  # Sampling error alone seldom takes a cluster's mean ratio outside these.
MOST_UNPREDICTABLE = 0.2  # With a larger share of the observations, the result does not describe them.
FEWEST_OBSERVATIONS = 10  # The density of fewer is mostly the kernel's.
# Limits on how an estimate changes when its twins are inverted. Noise and smoothing add their variance once more, so
# this growth means that they make up 40% of the estimate's, and that it is 1.3 times too wide.
MOST_GROWTH = 1.4
MOST_NOISE = 0.35  # The same, for noise alone. It still shows once the estimate fills its range, and so can't grow.
MOST_SHIFT = 0.5  # standard deviations
USE_LIKELIHOOD = 'Set method = "likelihood" in [inversion], which compares the samples themselves.'


def series_findings(results: Results, used: Mask) -> Iterator[Finding]:
    """Of members and observations that could not be used. `used` marks the observations that were."""
    yield from _lost_members(results)
    yield from _gaps(results.store, results.predicted)
    yield from _gaps(results.store, results.observed)
    yield from _left_out(results, used)
    if used.sum() < FEWEST_OBSERVATIONS:
        sentence = f"Only {used.sum()} observed series can be used, and the density ratio needs {FEWEST_OBSERVATIONS}."
        yield Finding(sentence, USE_LIKELIHOOD, sound=False)


def filter_findings(results: Results) -> Iterator[Finding]:
    missed = missed_share(results.store, results.predicted)
    if missed > LOST:
        yield Finding(
            f"The filter's splines can't follow the series: what they miss is {missed:.1f} times the spread between "
            "the members.",
            "Leave out [filter] knots, so that enough are chosen, or take a shorter window. "
            'Or use method = "likelihood", which needs no filter.',
            sound=False,
        )


def twin_findings(predicted: Members, replicates: Replicates, noise_variance: Floats) -> tuple[list[Finding], bool]:
    """Whether twin observations of the updated distribution give it back, and whether it must be withheld."""
    weight = replicates.weights[:, 0]
    echo = replicates.echo
    if echo is None or not echo.any() or effective_size(weight) < FEWEST_EFFECTIVE:
        return [], False
    parameters = predicted.parameters(replicates.rows)
    names = np.array(predicted.parameter_names)
    variance = weight @ (parameters - weight @ parameters) ** 2
    varies = variance > (FINEST * np.abs(parameters).max(axis=0)) ** 2
    noisy = varies & (noise_variance > MOST_NOISE * variance)
    shifted = varies & (((echo - weight) @ parameters) ** 2 > MOST_SHIFT**2 * variance)
    widened = varies & (echo @ (parameters - echo @ parameters) ** 2 > MOST_GROWTH * variance)
    if noisy.any():
        sentence = (
            f"The estimate is withheld: much of the spread of {', '.join(names[noisy])} would be noise, which the "
            "density ratio takes for spread in the parameters."
        )
    elif shifted.any():
        sentence = (
            "The density ratio is biased here: given members with the observations' times and noise, it misplaces "
            f"{', '.join(names[shifted])} by over {MOST_SHIFT} standard deviations."
        )
    elif widened.any():
        sentence = f"Much of the updated spread of {', '.join(names[widened])} is the density ratio's own smoothing."
    else:
        return [], False
    return [Finding(sentence, USE_LIKELIHOOD, sound=False)], bool(noisy.any())


def _lost_members(results: Results) -> Iterator[Finding]:
    lost = ~results.store["filter/predicted"].read("usable")
    if not lost.any():
        return
    place = clustering(results.predicted, lost)
    if place:
        sentence = f"Members without a usable series {place}, so the updated density is wrongly low there."
        yield Finding(sentence, sound=False)
    else:
        yield Finding(f"{lost.mean():.1%} of the predicted members have no usable series, and so no weight.")


def _gaps(store: Store, members: Members) -> Iterator[Finding]:
    gappy = (members.status() == DONE) & ~store[f"filter/{members.name}"].read("usable")
    if gappy.any():
        yield Finding(
            f"{naming(members, np.flatnonzero(gappy))} are left out: each lacks over {LONGEST_GAP:.0%} "
            "of the filter's window in one stretch."
        )


def _left_out(results: Results, used: Mask) -> Iterator[Finding]:
    misfit = results.store["coverage"].read("misfit")
    far = misfit > 1
    if far.any():
        if used[far].any():
            fate = "They are kept, as the study asks, so their weight goes to members that don't match them"
        else:
            fate = f"They are left out, so the result describes only the other {used.sum():,}"
        yield Finding(
            f"The ensemble can't predict {naming(results.observed, np.flatnonzero(far))}. {fate}.",
            f"The likely cause: {likely_cause(results)}.",
            sound=bool(far.mean() <= MOST_UNPREDICTABLE),
        )
    stranded = (misfit <= 1) & ~used
    if stranded.any():
        yield Finding(
            f"{naming(results.observed, np.flatnonzero(stranded))} are left out: they fall in a cluster that has no "
            "predicted members.",
            "Use more members, or fewer clusters.",
        )


def cluster_findings(store: Store, observations: Ints, mean_ratio: Floats) -> Iterator[Finding]:
    """`observations` and `mean_ratio` are each cluster's."""
    records = map_records(store)
    for label, record in enumerate(records):
        name = f"cluster {label}" if len(records) > 1 else "the ensemble"
        if observations[label]:
            yield from _quantities(name, record, observations[label])
            yield from _consistency(name, mean_ratio[label])
        elif record.members:
            yield Finding(f"No observation falls in {name}, so its {record.members:,} members have no weight.")


def _quantities(name: str, record: MapRecord, observations: int) -> Iterator[Finding]:
    if record.count == 0:
        yield Finding(
            f"The {record.members:,} members of {name} are all alike in the window, or too few to learn from. "
            "They keep their initial proportions."
        )
    elif record.wanted and record.count < record.wanted:
        yield Finding(
            f"The series of {name} support only {record.count} of the {record.wanted} QoI asked for, so the data "
            "can't separate all the parameters there."
        )
    if too_few(observations, record.count):
        yield Finding(f"Only {observations} observations fall in {name}, so its updated density is rough.")


def _consistency(name: str, mean_ratio: float) -> Iterator[Finding]:
    sentence = f"The mean ratio of {name} is {mean_ratio:.2f}, where 1 is consistent."
    if mean_ratio < CONSISTENT_RATIO[0]:
        yield Finding(
            sentence,
            "Part of the observed density lies where no member reaches: the initial distribution may be too narrow, "
            "or noise may swamp a QoI (try fewer).",
        )
    elif mean_ratio > CONSISTENT_RATIO[1]:
        yield Finding(
            sentence, "The density estimates are poor: use more members, fewer QoI, or the likelihood method."
        )
