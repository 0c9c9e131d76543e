"""A Gaussian process's kernel, and its fit by maximum marginal likelihood (Rasmussen and Williams, chapters 4 and 5).

One kernel serves all the outputs, which share its amplitude too. So the fit attends to each output in proportion to
its error, and does not change when the outputs are rotated.
"""

from dataclasses import dataclass, replace

import numpy as np

from hpcluq.numerics.arrays import Floats
from hpcluq.numerics.pairwise import squared_distances

SMOOTHNESSES = (np.inf, 2.5, 1.5)  # of Matérn kernels: Gaussian for smooth models, down to 3/2 for those with kinks
STARTING_LENGTHS = (1.0, 4.0)  # times the root of the dimension. From a single start, a fit may end at "all is noise".
LENGTH_LIMITS = (0.02, 300.0)  # in standard deviations of the points
NUGGET_LIMITS = (1e-9, 10.0)  # as a share of the amplitude; the least keeps the matrix positive definite
STARTING_NUGGET = 1e-4
LENGTH_PRIOR_WIDTH = 3.0  # of a log length, about the mean of them all
SHEAR_PRIOR_WIDTH = 1.0
POINTS_PER_SHEAR = 4  # A full metric is tried only with this many points for each of its entries.
MOST_ITERATIONS = 60


@dataclass(frozen=True)
class Kernel:
    """A Matérn correlation of the distance |(x - y) @ metric|, and the share of a point's variance that is its own."""

    smoothness: float
    metric: Floats  # (dimension, dimension)
    nugget: float
    slack_nugget: float  # what a unit of slack adds to a point's nugget

    def __call__(self, x: Floats, y: Floats) -> Floats:
        """The correlations, shape (len(x), len(y)), without the nugget."""
        return _correlation(squared_distances(x @ self.metric, y @ self.metric), self.smoothness)

    def nuggets(self, slack: Floats) -> Floats:
        return self.nugget + self.slack_nugget * slack


def fit_kernels(points: Floats, values: Floats, slack: Floats) -> list[Kernel]:
    """The likeliest kernel of each smoothness, with a length for each dimension.

    `points` has shape (point, dimension), and is standardised. `values` has shape (point, output), and is centred.
    `slack`, shape (point,), marks points that may be fitted loosely; the fit finds out how loosely.
    """
    dimensions = points.shape[1]
    likelihood = _Likelihood(points, values, slack, sheared=False)
    starts = [
        Kernel(SMOOTHNESSES[0], np.eye(dimensions) / (length * np.sqrt(dimensions)), STARTING_NUGGET, STARTING_NUGGET)
        for length in STARTING_LENGTHS
    ]
    kernels: list[Kernel] = []
    for smoothness in SMOOTHNESSES:
        fits = [likelihood.maximise(replace(start, smoothness=smoothness)) for start in starts]
        kernels.append(min(fits, key=lambda fit: fit[0])[1])
        starts = [starts[0], kernels[-1]]
    return kernels


def can_shear(points: Floats) -> bool:
    count, dimensions = points.shape
    return dimensions > 1 and count >= POINTS_PER_SHEAR * dimensions * (dimensions + 1) // 2


def shear_kernel(kernel: Kernel, points: Floats, values: Floats, slack: Floats) -> Kernel:
    """Refit with a full metric, for outputs that depend on combinations of the parameters."""
    return _Likelihood(points, values, slack, sheared=True).maximise(kernel)[1]


def _correlation(squares: Floats, smoothness: float) -> Floats:
    """From squared distances, which it overwrites: predictions spend most of their time here."""
    if smoothness == np.inf:
        squares *= -0.5
        return np.exp(squares, out=squares)
    np.abs(squares, out=squares)  # Rounding can leave a zero just negative.
    squares *= 2 * smoothness
    distances = np.sqrt(squares)
    polynomial = 1 + distances
    if smoothness == 2.5:
        squares /= 3
        polynomial += squares
    np.negative(distances, out=distances)
    polynomial *= np.exp(distances, out=distances)
    return polynomial


def _correlation_slope(squares: Floats, smoothness: float) -> Floats:
    """The correlation's derivative by the squared distance."""
    if smoothness == np.inf:
        return -0.5 * np.exp(-0.5 * squares)
    distances = np.sqrt(2 * smoothness * np.abs(squares))
    if smoothness == 2.5:
        return -5 / 6 * (1 + distances) * np.exp(-distances)
    return -1.5 * np.exp(-distances)


@dataclass(frozen=True)
class _Likelihood:
    """The marginal likelihood, with the amplitude profiled out, as a function of a vector.

    The vector holds the logarithms of the two nuggets and of the inverse lengths, and then the shears. The metric is
    diag(inverse lengths) @ (I + shears), where the shears lie below the diagonal.
    """

    points: Floats
    values: Floats
    slack: Floats
    sheared: bool

    @property
    def dimensions(self) -> int:
        return self.points.shape[1]

    @property
    def shear_places(self) -> tuple[np.ndarray, ...]:
        return np.tril_indices(self.dimensions if self.sheared else 0, -1)

    def maximise(self, start: Kernel) -> tuple[float, Kernel]:
        """The least negative log likelihood that L-BFGS finds from a kernel without shears, and its kernel."""
        from scipy.optimize import minimize

        shears = len(self.shear_places[0])
        nuggets = np.maximum([start.nugget, start.slack_nugget], STARTING_NUGGET**1.5)  # At its limit, it has no slope.
        vector = np.concatenate([np.log(nuggets), np.log(np.diag(start.metric)), np.zeros(shears)])
        bounds = [np.log(NUGGET_LIMITS)] * 2 + [-np.log(LENGTH_LIMITS)[::-1]] * self.dimensions + [(-30, 30)] * shears
        options = {"maxiter": MOST_ITERATIONS, "maxfun": 2 * MOST_ITERATIONS, "ftol": 1e-5}
        best = minimize(self.cost, vector, (start.smoothness,), "L-BFGS-B", jac=True, bounds=bounds, options=options)
        return best.fun, self.kernel(best.x, start.smoothness)

    def kernel(self, vector: Floats, smoothness: float) -> Kernel:
        nugget, slack_nugget = np.exp(vector[:2])
        log_scales, shears = np.split(vector[2:], [self.dimensions])
        shear = np.eye(self.dimensions)
        shear[self.shear_places] = shears
        return Kernel(smoothness, np.exp(log_scales)[:, None] * shear, nugget, slack_nugget)

    def cost(self, vector: Floats, smoothness: float) -> tuple[float, Floats]:
        """The negative log of the likelihood times the prior, for each point, and its gradient."""
        from scipy.linalg import lapack

        count = len(self.points)
        kernel = self.kernel(vector, smoothness)
        mapped = self.points @ kernel.metric
        squares = squared_distances(mapped, mapped)
        np.fill_diagonal(squares, 0.0)
        covariance = _correlation(squares.copy(), smoothness)
        covariance[np.diag_indices(count)] += kernel.nuggets(self.slack)

        factor, failed = lapack.dpotrf(covariance, lower=True)
        if failed:
            return 1e6, np.zeros_like(vector)
        inverse_factor = lapack.dtrtri(factor, lower=True)[0]
        whitened = inverse_factor @ self.values
        solved = inverse_factor.T @ whitened
        misfit = (whitened**2).sum() + np.finfo(float).tiny
        cost = 0.5 * count * np.log(misfit) + np.log(np.diag(factor)).sum()

        by_covariance = 0.5 * (inverse_factor.T @ inverse_factor - count * (solved @ solved.T) / misfit)
        by_squares = by_covariance * _correlation_slope(squares, smoothness)
        by_mapped = 4 * (by_squares.sum(axis=1)[:, None] * mapped - by_squares @ mapped)
        by_metric = self.points.T @ by_mapped
        by_nuggets = np.diag(by_covariance)
        gradient = np.concatenate(
            [
                [kernel.nugget * by_nuggets.sum(), kernel.slack_nugget * by_nuggets @ self.slack],
                (by_metric * kernel.metric).sum(axis=1),
                (by_metric * np.diag(kernel.metric)[:, None])[self.shear_places],
            ]
        )

        log_scales, shears = np.split(vector[2:], [self.dimensions])
        departures = np.concatenate([[0, 0], log_scales - log_scales.mean(), shears])
        widths = np.where(np.arange(len(vector)) < 2 + self.dimensions, LENGTH_PRIOR_WIDTH, SHEAR_PRIOR_WIDTH)
        cost += 0.5 * ((departures / widths) ** 2).sum()
        gradient += departures / widths**2
        return cost / count, gradient / count
