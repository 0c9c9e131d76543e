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
SCORED_MEMBERS = 400  # Information is measured on this many, to keep it quick.
# These two are shares of the best information, so that they mean the same however many parameters are idle.
INFORMATION_SLACK = 0.05  # Kernels that lie closer than this to the best may do so by chance.
WORTHWHILE = 0.01  # What a further QoI, or a further cluster, must add to the information.
PARAMETER_SLACK = 0.25  # A kernel that resolves this much less of one parameter than the best kernel has lost it.
ACTIVE = 0.1  # A parameter of which less is resolved is idle. Chance alone gives a fifth of this.
LINEAR = Kernel("linear", 1.0, 1, 0.0)


@dataclass(frozen=True)
class Candidate:
    components: Components
    shares: Floats  # (parameter,): of each one's variance, that these components resolve

    @property
    def information(self) -> float:
        return float(self.shares.mean())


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
        contenders.append(Candidate(components.first(kept), resolved_shares(scores[:, :kept], parameters)))
    return contenders


def choose(contenders: Sequence[Candidate], rule: Rule, variance: float | None) -> int:
    """The paper's rule takes the most explained variance or, given `variance`, the fewest components that reach it.

    That can pick components which follow noise or a few outliers. The `informative` rule first sets aside the
    candidates that say clearly less about the parameters, or about any one of them, than the best one does.
    """
    eligible = list(range(len(contenders)))
    if rule == "informative":
        best = max(contenders, key=lambda contender: contender.information)
        eligible = [index for index in eligible if _rivals(contenders[index], best)]
    if variance:
        fewest = min(contenders[index].components.count for index in eligible)
        eligible = [index for index in eligible if contenders[index].components.count == fewest]
    return max(eligible, key=lambda index: contenders[index].components.explained)


def _rivals(contender: Candidate, best: Candidate) -> bool:
    keeps_each = (contender.shares >= best.shares - PARAMETER_SLACK).all()
    return bool(keeps_each) and contender.information >= (1 - INFORMATION_SLACK) * best.information


def _supported(features: Floats) -> int:
    """How many QoI these members can support."""
    return (len(features) - 1) // MEMBERS_PER_QOI


def in_bandwidths(qoi: Floats) -> Floats:
    """Points (member, QoI), in units in which Scott's rule gives a unit kernel."""
    if qoi.shape[1] == 0:
        return qoi
    return qoi @ whitener(Moments.of(qoi).covariance * scott_factor(*qoi.shape) ** 2)


def _linear_components(features: Floats, most: int) -> Components:
    return kernel_pca(features, LINEAR, min(most, MOST_QOI))[0].first(_supported(features))


def resolved_shares(qoi: Floats, parameters: Floats) -> Floats:
    """The share of each parameter's variance that a density estimate on these QoI can resolve, shape (parameter,).

    Heavy tails widen that estimate's kernel, so they score badly too. An idle parameter scores zero: guesses of it are
    mere noise, which would otherwise count against every further QoI.
    """
    scored = at_most(np.arange(len(qoi)), SCORED_MEMBERS)
    truth = ranks(parameters)
    return np.maximum(explained(truth[scored], guessed(in_bandwidths(qoi), truth, scored)), 0)


def _shares_by_count(features: Floats, parameters: Floats, noise: Floats | float) -> Floats:
    """Shape (count, parameter), for the first 1, 2, ... linear components, up to one for each parameter."""
    components = _linear_components(features, parameters.shape[1])
    scores = components(features + noise * np.random.default_rng(0).standard_normal(features.shape))
    counts = range(1, max(scores.shape[1], 1) + 1)
    return np.array([resolved_shares(scores[:, :count], parameters) for count in counts])


def _active(shares_by_count: Floats) -> int:
    return max(int((shares_by_count.max(axis=0) >= ACTIVE).sum()), 1)


def active_count(features: Floats, parameters: Floats) -> int:
    """How many of the parameters shape the series, and at least one."""
    return _active(_shares_by_count(features, parameters, 0.0))


def automatic_count(features: Floats, parameters: Floats, noise: Floats | float = 0.0) -> int:
    """The fewest linear components that say about as much as any number does, up to one for each active parameter.

    With more, the members lie on a sheet, whose density a kernel estimate gets wrong, and noise takes the observations
    off it. A parameter is idle too if the observations' `noise`, shape (feature,), swamps it.
    """
    shares = _shares_by_count(features, parameters, noise)
    information = shares[: _active(shares)].mean(axis=1)
    return 1 + int((information >= (1 - WORTHWHILE) * information.max()).argmax())


def clustered_information(features: Floats, parameters: Floats, labels: Ints, count: int) -> float:
    """The mean resolved share for a whole ensemble, if each of these clusters gets `count` linear QoI of its own."""
    truth = ranks(parameters)
    guesses = np.empty_like(truth)
    for label in np.unique(labels):
        own = labels == label
        scores = _linear_components(features[own], count)(features[own])
        guesses[own] = guessed(in_bandwidths(scores), truth[own])
    return float(np.maximum(explained(truth, guesses), 0).mean())
