"""Learn one cluster's quantities of interest: choose among kernel PCAs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from hpcluq.inversion.maths.resolution import explained, guessed
from hpcluq.inversion.maths.weights import scott_factor
from hpcluq.inversion.ratio.maths.kde import whitener
from hpcluq.inversion.ratio.maths.kernel_pca import Components, kernel_pca
from hpcluq.inversion.ratio.maths.kernels import Kernel
from hpcluq.inversion.ratio.maths.moments import Moments
from hpcluq.numerics.arrays import Floats, Ints, at_most, ranks

Rule = Literal["informative", "variance"]

MOST_QOI = 20  # No density estimate works in more dimensions.
SPECTRUM = 10  # Eigenvalues to keep for the report.
MEMBERS_PER_QOI = 3  # The covariance of fewer is nearly singular.
SCORED_MEMBERS = 400  # Information is measured on this many, as its cost is their square.
INFORMATION_SLACK = 0.05  # Kernels that lie closer than this to the best may do so by chance.
WORTHWHILE = 0.01  # What a further QoI, or a further cluster, must add to the information.
LINEAR = Kernel("linear", 1.0, 1, 0.0)


@dataclass(frozen=True)
class Candidate:
    components: Components
    information: float


def candidates(
    features: Floats, parameters: Floats, kernels: Sequence[Kernel], count: int | None, variance: float | None
) -> list[Candidate]:
    """Each kernel's PCA, cut to `count` components or to the fewest that explain `variance`.

    `features` is (member, feature), and `parameters` (member, parameter). There are fewer components where the cluster
    has too few members or too low a rank, and none if its members are all alike.
    """
    supported = _supported(features) if features.any() else 0
    contenders = []
    for kernel in kernels:
        components, scores = kernel_pca(features, kernel, max(count or MOST_QOI, SPECTRUM))
        enough_variance = int(np.searchsorted(components.spectrum.cumsum(), variance or 1.0)) + 1
        kept = min(count or enough_variance, supported)
        contenders.append(Candidate(components.first(kept), information(scores[:, :kept], parameters)))
    return contenders


def choose(contenders: Sequence[Candidate], rule: Rule, variance: float | None) -> int:
    """The paper's rule takes the most explained variance or, given `variance`, the fewest components that reach it.

    That can pick components which follow noise or a few outliers. The `informative` rule first sets aside the
    candidates that say clearly less about the parameters than the best one does.
    """
    eligible = list(range(len(contenders)))
    if rule == "informative":
        needed = max(contender.information for contender in contenders) - INFORMATION_SLACK
        eligible = [index for index in eligible if contenders[index].information >= needed]
    if variance:
        fewest = min(contenders[index].components.count for index in eligible)
        eligible = [index for index in eligible if contenders[index].components.count == fewest]
    return max(eligible, key=lambda index: contenders[index].components.explained)


def _supported(features: Floats) -> int:
    """How many QoI these members can support."""
    return (len(features) - 1) // MEMBERS_PER_QOI


def _in_bandwidths(qoi: Floats) -> Floats:
    """Points (member, QoI), in units in which Scott's rule gives a unit kernel."""
    if qoi.shape[1] == 0:
        return qoi
    return qoi @ whitener(Moments.of(qoi).covariance * scott_factor(*qoi.shape) ** 2)


def _linear_qoi(features: Floats, parameters: Floats) -> Floats:
    """Principal components (member, QoI): at most one for each parameter."""
    scores = kernel_pca(features, LINEAR, min(parameters.shape[1], MOST_QOI))[1]
    return scores[:, : _supported(features)]


def information(qoi: Floats, parameters: Floats) -> float:
    """The share of the parameters' variance that a density estimate on these QoI can resolve, from about 0 to 1.

    Heavy tails widen that estimate's kernel, so they score badly too.
    """
    scored = at_most(np.arange(len(qoi)), SCORED_MEMBERS)
    truth = ranks(parameters[scored])
    return float(explained(truth, guessed(_in_bandwidths(qoi)[scored], truth)).mean())


def automatic_count(features: Floats, parameters: Floats) -> int:
    """The fewest linear components that say about as much as any number does."""
    scores = _linear_qoi(features, parameters)
    if scores.shape[1] == 0:
        return 1
    by_count = np.array([information(scores[:, :count], parameters) for count in range(1, scores.shape[1] + 1)])
    return 1 + int((by_count >= by_count.max() - WORTHWHILE).argmax())


def clustered_information(features: Floats, parameters: Floats, labels: Ints) -> float:
    """The same share for a whole ensemble, if each of these clusters gets its own linear QoI."""
    truth = ranks(parameters)
    guesses = np.empty_like(truth)
    for label in np.unique(labels):
        own = labels == label
        guesses[own] = guessed(_in_bandwidths(_linear_qoi(features[own], parameters)), truth[own])
    return float(explained(truth, guesses).mean())
