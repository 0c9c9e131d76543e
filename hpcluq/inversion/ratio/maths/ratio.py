"""Observation-consistent inversion by a density ratio: equations 4.3 to 4.5 of the LUQ paper."""

import numpy as np

from hpcluq.inversion.maths.weights import scott_factor
from hpcluq.inversion.ratio.maths.moments import Moments
from hpcluq.numerics.arrays import Floats, Ints


def too_few(observations: int, dimension: int) -> bool:
    """Whether a cluster's observations are too few for their own covariance to set a bandwidth."""
    return observations < 5 * dimension


def bandwidths(predicted: Moments, observed: Moments) -> tuple[Floats, Floats]:
    """The covariances of the kernels for one cluster's predicted and observed densities, by Scott's rule.

    In no direction is the observed bandwidth narrower than the members' spacing or, with too few observations, than
    the predicted bandwidth.
    """
    dimension, root = len(predicted.mean), np.linalg.cholesky(predicted.covariance)
    width, whiten = scott_factor(predicted.count, dimension), np.linalg.inv(root)
    floor = width if too_few(observed.count, dimension) else min(width, predicted.count ** (-1.0 / dimension))
    variances, axes = np.linalg.eigh(whiten @ observed.covariance @ whiten.T)
    variances = np.maximum(variances * scott_factor(max(observed.count, 1), dimension) ** 2, floor**2)
    return width**2 * predicted.covariance, root @ axes * variances @ (root @ axes).T


def weights(log_ratios: Floats, labels: Ints, shares: Floats) -> Floats:
    """Equation 4.3: each cluster's observed share, spread over its members by their ratios. Label -1 gets zero."""
    out = np.zeros(len(labels))
    for label in np.flatnonzero(shares):
        members = labels == label
        ratios = np.exp(log_ratios[members] - log_ratios[members].max())
        out[members] = shares[label] * ratios / ratios.sum()
    return out
