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
MOST_QOI = 20
SPECTRUM = 10  # Eigenvalues to keep for the report.
MEMBERS_PER_QOI = 3
INFORMATION_SLACK = 0.05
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

    There are fewer where the cluster has too few members or too low a rank, and none if its members are all alike.
    """
    found = []
    for kernel in kernels:
        components, scores = kernel_pca(features, kernel, max(count or MOST_QOI, SPECTRUM))
        wanted = count or int(np.searchsorted(components.spectrum.cumsum(), variance or 1.0)) + 1
        kept = min(wanted, (len(features) - 1) // MEMBERS_PER_QOI) if features.any() else 0
        found.append(Candidate(components.first(kept), information(scores[:, :kept], parameters)))
    return found


def choose(found: Sequence[Candidate], rule: Rule, variance: float | None) -> int:
    """The paper's rule takes the most explained variance or, given `variance`, the fewest components that reach it.

    That can pick components which follow noise or a few outliers. The `informative` rule first sets aside the
    candidates that say clearly less about the parameters than the best one does.
    """
    needed = max(one.information for one in found) - INFORMATION_SLACK if rule == "informative" else -np.inf

    def merit(index: int) -> tuple[bool, int, float]:
        components = found[index].components
        return found[index].information >= needed, -components.count if variance else 0, components.explained

    return max(range(len(found)), key=merit)


def _in_bandwidths(qoi: Floats) -> Floats:
    return qoi @ whitener(Moments.of(qoi).covariance * scott_factor(*qoi.shape) ** 2) if qoi.shape[1] else qoi


def information(qoi: Floats, parameters: Floats) -> float:
    """The share of the parameters' variance that a density estimate on these QoI can resolve, from about 0 to 1.

    Heavy tails widen that estimate's kernel, so they score badly too.
    """
    some = at_most(np.arange(len(qoi)), 400)
    truth = ranks(parameters[some])
    return float(explained(truth, guessed(_in_bandwidths(qoi)[some], truth)).mean())


def automatic_count(features: Floats, parameters: Floats) -> int:
    """The fewest linear components, at most one for each parameter, that say about as much as any number does."""
    scores = kernel_pca(features, LINEAR, min(parameters.shape[1], MOST_QOI))[1][
        :, : (len(features) - 1) // MEMBERS_PER_QOI
    ]
    said = np.array([information(scores[:, :count], parameters) for count in range(1, scores.shape[1] + 1)])
    return 1 + int((said >= said.max() - WORTHWHILE).argmax()) if len(said) else 1


def clustered_information(features: Floats, parameters: Floats, labels: Ints) -> float:
    """The same share for a whole ensemble, if each of these clusters gets its own linear QoI."""
    truth = ranks(parameters)
    guess = np.empty_like(truth)
    for own in (labels == label for label in np.unique(labels)):
        scores = kernel_pca(features[own], LINEAR, min(parameters.shape[1], MOST_QOI))[1]
        guess[own] = guessed(_in_bandwidths(scores[:, : (own.sum() - 1) // MEMBERS_PER_QOI]), truth[own])
    return float(explained(truth, guess).mean())
