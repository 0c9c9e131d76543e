"""Observation-consistent inversion by a density ratio: equations 4.3 to 4.5 of the LUQ paper."""

import numpy as np

from hpcluq.numerics.arrays import Floats, Ints, Mask
from hpcluq.numerics.kde import Kde, covariance, scott_factor, whitener


def too_few(observations: int, dimension: int) -> bool:
    """Whether a cluster's observations are too few for their own covariance to set a bandwidth."""
    return observations < 5 * dimension


def log_ratio(points: Floats, predicted: Floats, observed: Floats) -> Floats:
    """Equation 4.4 in one cluster: log(observed density / predicted density) at `points`. All are (member, QoI).

    Both densities are Scott's-rule KDEs. In no direction is the observed bandwidth narrower than the members' spacing
    or, with too few observations, than the predicted bandwidth. Without any QoI, the members are alike: the ratio is 1.
    """
    members, dimension = predicted.shape
    if len(observed) == 0 or dimension == 0:
        return np.full(len(points), 0.0 if len(observed) else -np.inf)
    whiten = whitener(predicted)
    width = scott_factor(members, dimension)
    floor = width if too_few(len(observed), dimension) else min(width, members ** (-1.0 / dimension))
    variances, axes = np.linalg.eigh(covariance(observed @ whiten) * scott_factor(len(observed), dimension) ** 2)
    above = Kde(observed @ whiten, axes * np.maximum(variances, floor**2) @ axes.T)
    below = Kde(predicted @ whiten, width**2 * np.eye(dimension))
    return above.log_density(points @ whiten) - below.log_density(points @ whiten)


def weights(log_ratios: Floats, labels: Ints, shares: Floats) -> Floats:
    """Equation 4.3: each cluster's observed share, spread over its members by their ratios. Label -1 gets zero."""
    out = np.zeros(len(labels))
    for label in np.flatnonzero(shares):
        members = labels == label
        ratios = np.exp(log_ratios[members] - log_ratios[members].max())
        out[members] = shares[label] * ratios / ratios.sum()
    return out


def effective_size(weight: Floats) -> float:
    """Kish's effective sample size: as many equal members would estimate a mean as precisely."""
    return float(weight.sum() ** 2 / (weight @ weight)) if weight.any() else 0.0


def accept(weight: Floats, rng: np.random.Generator) -> Mask:
    """Accept-reject over all clusters at once, so that the accepted members are draws from the updated density."""
    return rng.random(len(weight)) * weight.max() < weight
