"""Learn one cluster's quantities of interest: choose among kernel PCAs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from hpcluq.numerics.arrays import Floats, at_most, ranks
from hpcluq.numerics.kde import scott_factor, whitener
from hpcluq.numerics.kernel_pca import Components, kernel_pca
from hpcluq.numerics.kernels import Kernel, squared_distances

Rule = Literal["informative", "variance"]
MOST_QOI = 20
SPECTRUM = 10  # Eigenvalues to keep for the report.
MEMBERS_PER_QOI = 3
INFORMATION_SLACK = 0.05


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


def information(qoi: Floats, parameters: Floats) -> float:
    """The share of the parameters' variance that a density estimate on these QoI can resolve, from about 0 to 1.

    Each member's parameter ranks are predicted from the other members', weighted by the kernel that the inversion's
    KDE will use. Heavy tails widen that kernel, so they score badly too.
    """
    if qoi.shape[1] == 0:
        return 0.0
    white = (qoi - qoi.mean(axis=0)) @ whitener(qoi) / scott_factor(*qoi.shape)
    some = at_most(np.arange(len(qoi)), 400)
    distances = squared_distances(white[some], white[some])
    np.fill_diagonal(distances, np.inf)
    weights = np.exp(-0.5 * (distances - distances.min(axis=1, keepdims=True)))
    truth = ranks(parameters[some])
    guess = weights @ truth / weights.sum(axis=1, keepdims=True)
    return float(1.0 - ((truth - guess) ** 2).mean() / max(truth.var(axis=0).mean(), 1e-12))
