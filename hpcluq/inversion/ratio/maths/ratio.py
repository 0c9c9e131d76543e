"""Observation-consistent inversion by a density ratio: equations 4.3 to 4.5 of the LUQ paper."""

import numpy as np

from hpcluq.inversion.maths.weights import scott_factor
from hpcluq.inversion.ratio.maths.moments import Moments
from hpcluq.numerics.arrays import Floats, Ints

OBSERVATIONS_PER_QOI = 5  # The covariance of fewer is often nearly singular by chance.


def too_few(observations: int, dimension: int) -> bool:
    """Whether a cluster's observations are too few for their own covariance to set a bandwidth."""
    return observations < OBSERVATIONS_PER_QOI * dimension


def bandwidths(predicted: Moments, observed: Moments) -> tuple[Floats, Floats]:
    """The covariances of the kernels for one cluster's predicted and observed densities, by Scott's rule.

    In no direction is the observed bandwidth narrower than the members' spacing or, with too few observations, than
    the predicted bandwidth.
    """
    dimension = len(predicted.mean)
    # Widths are in the members' standard deviations, along axes in which those are uncorrelated.
    root = np.linalg.cholesky(predicted.covariance)
    whiten = np.linalg.inv(root)
    predicted_width = scott_factor(predicted.count, dimension)
    least_width = predicted_width
    if not too_few(observed.count, dimension):
        spacing = predicted.count ** (-1.0 / dimension)
        least_width = min(predicted_width, spacing)
    variances, axes = np.linalg.eigh(whiten @ observed.covariance @ whiten.T)
    variances = np.maximum(variances * scott_factor(max(observed.count, 1), dimension) ** 2, least_width**2)
    directions = root @ axes
    return predicted_width**2 * predicted.covariance, (directions * variances) @ directions.T


def weights(log_ratios: Floats, labels: Ints, shares: Floats) -> Floats:
    """Equation 4.3: each cluster's observed share, spread over its members by their ratios. Label -1 gets zero.

    `shares` is (cluster,); the other arrays and the result are (member,).
    """
    weight = np.zeros(len(labels))
    for label in np.flatnonzero(shares):
        members = labels == label
        ratios = np.exp(log_ratios[members] - log_ratios[members].max())
        weight[members] = shares[label] * ratios / ratios.sum()
    return weight
