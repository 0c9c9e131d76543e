"""A population of parameters, fitted to draws from each series' posterior.

In normal scores it is a Gaussian mixture along the directions that the data see, and the initial distribution along
the rest. It maximises the marginal likelihood, the product over series of their likelihood's mean under it, which is
estimated by importance sampling. So noise is taken out of the spread, as in a mixed model.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import null_space
from scipy.special import stdtrit

from hpcluq.inversion.likelihood.maths.discrepancy import log_sum_exp
from hpcluq.inversion.likelihood.maths.mixture import Mixture, moments, normalised
from hpcluq.inversion.likelihood.maths.scores import log_standard_normal
from hpcluq.numerics.arrays import Floats, Mask

SEEN = 1 / 3  # A direction is seen if one series removes this share of its variance,
FALSE_ALARM = 1e-4  # or if all together show a mean or a variance there that is this unlikely by chance.
MOST_COMPONENTS = 6
SERIES_PER_COMPONENT = 5  # The fewest, beyond the number of directions.
MOST_PASSES = 80
TRIAL_PASSES = 4  # for each way to split a component
SETTLED = 0.005  # A gain in log likelihood that is not worth another pass,
PROMISING = 0.05  # and one that is not, while a further component is only being tried.
FEW_SERIES = 10
MANY_DRAWS = 16_000  # Of more, every second is fitted, as a chain's next draw says little that is new.
LEAST_VARIANCE = 1e-14  # along any direction. The initial distribution's is 1.
MOST_VARIANCE = 9.0


@dataclass(frozen=True)
class Population:
    basis: Floats  # (parameter, direction): orthonormal
    seen: Mixture  # along those directions

    @classmethod
    def initial(cls, parameters: int) -> "Population":
        return cls(np.empty((parameters, 0)), Mixture.standard(0))

    @property
    def mixture(self) -> Mixture:
        """Over all the parameters' scores."""
        blind = np.eye(len(self.basis)) - self.basis @ self.basis.T
        covariances = self.basis @ self.seen.covariances @ self.basis.T + blind
        return Mixture(self.seen.weights, self.seen.means @ self.basis.T, covariances)

    def shifted(self, shift: Floats) -> "Population":
        """By a vector (direction,)."""
        return Population(self.basis, self.seen.shifted(shift))

    def log_ratio(self, scores: Floats) -> Floats:
        """Its density over the initial one, at points (..., parameter)."""
        points = scores.reshape(-1, len(self.basis)) @ self.basis
        return (self.seen.log_density(points) - log_standard_normal(points)).reshape(scores.shape[:-1])


@dataclass(frozen=True)
class Posteriors:
    """Weighted draws from each series' posterior, under `population`."""

    scores: Floats  # (series, draw, parameter)
    log_weights: Floats  # (series, draw)
    population: Population
    in_chains: bool = False  # Whether they are equally weighted, and each is close to the one before.

    @property
    def weights(self) -> Floats:
        return normalised(self.log_weights)

    def gain(self, population: Population) -> float:
        """How much higher the log marginal likelihood would be under another population."""
        change = population.log_ratio(self.scores) - self.population.log_ratio(self.scores)
        return float((log_sum_exp((self.log_weights + change).T) - log_sum_exp(self.log_weights.T)).sum())

    def parted(self) -> tuple["Posteriors", "Posteriors"]:
        """The first third of each chain, and the rest. Weighted members can't be parted, so both are the whole."""
        if not self.in_chains:
            return self, self
        third = self.scores.shape[1] // 3
        return self.of_draws(slice(third)), self.of_draws(slice(third, None))

    def of_draws(self, draws: slice) -> "Posteriors":
        return replace(self, scores=self.scores[:, draws], log_weights=self.log_weights[:, draws])

    def means(self) -> Floats:
        """Shape (series, parameter)."""
        return np.einsum("sd,sdp->sp", self.weights, self.scores)

    def own_covariance(self) -> Floats:
        """A series' posterior covariance, averaged over the series."""
        if self.in_chains:  # A short chain's own variance would be too small, so draws far apart are compared.
            half = self.scores.shape[1] // 2
            jumps = (self.scores[:, -half:] - self.scores[:, :half]).reshape(-1, self.scores.shape[2])
            return jumps.T @ jumps / (2 * len(jumps))
        centred = (self.scores - self.means()[:, None]).reshape(-1, self.scores.shape[2])
        return (centred.T * self.weights.ravel()) @ centred / len(self.scores)


def fit_population(posteriors: Posteriors, members: float = np.inf) -> Population:
    """Components are added while the Bayesian information criterion improves.

    If the draws are taken from so many `members`, no component is narrower than the gaps between those.
    """
    basis = _seen_directions(posteriors)
    series_count = len(posteriors.scores)
    directions = basis.shape[1]
    if not directions:
        return posteriors.population
    if posteriors.in_chains and posteriors.log_weights.size > MANY_DRAWS:
        posteriors = posteriors.of_draws(slice(None, None, 2))
    points = posteriors.scores @ basis
    log_drawn = posteriors.population.log_ratio(posteriors.scores) + log_standard_normal(points)
    least_variance = max(LEAST_VARIANCE, 2 * np.pi * members ** (-2 / directions))
    evidence = _Evidence(points.reshape(-1, directions), posteriors.log_weights - log_drawn, least_variance)

    best, best_score = evidence.fit(posteriors.weights.reshape(1, -1), MOST_PASSES)
    cost = 0.5 * np.log(series_count) * (directions + 1) * (directions + 2) / 2
    most = min(MOST_COMPONENTS, series_count // (directions + SERIES_PER_COMPONENT))
    while len(best) < most:
        trials = [evidence.fit(shares, TRIAL_PASSES) for shares in _splits(evidence, best)]
        start, _ = max(trials, key=lambda trial: trial[1])
        larger, score = evidence.fit(evidence.shares(start)[0], MOST_PASSES, PROMISING)
        if len(larger) <= len(best) or score - cost < best_score:
            break
        best, best_score = evidence.fit(evidence.shares(larger)[0], MOST_PASSES)
    return Population(basis, best)


def _seen_directions(posteriors: Posteriors) -> Floats:
    """Those that were seen before, and any more that these draws show."""
    basis = posteriors.population.basis
    blind = np.eye(len(basis))
    if basis.size:
        blind = null_space(basis.T)
    variances, directions = _axes(posteriors, blind)
    is_resolved = variances < 1 - SEEN

    # Draws are narrow by chance along an axis that they chose themselves, so other draws must test it.
    choosing, testing = posteriors.parted()
    _, faint = _axes(choosing, directions[:, ~is_resolved])
    along = testing.scores @ faint
    weights = testing.weights[:, :, None]
    differs = _is_nonzero((weights * along).sum(axis=1)) | _is_nonzero((weights * (along**2 - 1)).sum(axis=1))
    return np.hstack([basis, directions[:, is_resolved], faint[:, differs]])


def _axes(posteriors: Posteriors, span: Floats) -> tuple[Floats, Floats]:
    """The variances and the principal axes of a series' posterior, within a `span` (parameter, direction)."""
    variances, axes = np.linalg.eigh(span.T @ posteriors.own_covariance() @ span)
    return variances, span @ axes


def _is_nonzero(terms: Floats) -> Mask:
    """Student's test of each column's mean, with Bonferroni's correction for their number."""
    count = len(terms)
    if count < 2:
        return np.zeros(terms.shape[1], bool)
    limit = -stdtrit(count - 1, FALSE_ALARM / (2 * max(terms.shape[1], 1)))
    return np.abs(terms.mean(axis=0)) * np.sqrt(count) > limit * terms.std(axis=0, ddof=1)


@dataclass(frozen=True)
class _Evidence:
    """A series' marginal likelihood is the sum over its draws of weight times the population's density."""

    points: Floats  # (series · draw, direction)
    log_weights: Floats  # (series, draw)
    least_variance: float

    def shares(self, mixture: Mixture) -> tuple[Floats, float]:
        """Each component's share of each point, which sum to 1 for each series; and the log marginal likelihood."""
        terms = mixture.log_components(self.points).reshape(len(mixture), *self.log_weights.shape) + self.log_weights
        log_marginals = log_sum_exp(terms.transpose(0, 2, 1).reshape(-1, len(self.log_weights)))
        shares = np.exp(np.maximum(terms - log_marginals[:, None], -700))
        return shares.reshape(len(mixture), -1), float(log_marginals.sum())

    def fit(self, shares: Floats, passes: int, settled: float = SETTLED) -> tuple[Mixture, float]:
        """Expectation-maximisation from these shares. Returns the mixture, and its log marginal likelihood."""
        last_score = -np.inf
        for _ in range(passes):
            mixture = _mixture_of(self.points, shares, self.least_variance)
            shares, score = self.shares(mixture)
            if score - last_score < settled:
                break
            last_score = score
        return mixture, score


def _mixture_of(points: Floats, shares: Floats, least_variance: float) -> Mixture:
    counts, means, scatters = moments(points, shares)
    directions = points.shape[1]
    kept = counts >= min(directions + 1, counts.max())
    counts = counts[kept]

    # One series is taken off for the mean, as in REML. If they are few, one more keeps a variance off zero.
    freedom = np.maximum(counts - 1 - np.minimum(FEW_SERIES / counts, 1), counts / 2)
    covariances = scatters[kept] / freedom[:, None, None]
    trust = (counts / (counts + directions))[:, None, None]  # Few series can't show many correlations.
    covariances *= trust + (1 - trust) * np.eye(directions)
    variances, axes = np.linalg.eigh(covariances)
    variances = np.clip(variances, least_variance, MOST_VARIANCE)
    return Mixture(counts / counts.sum(), means[kept], (axes * variances[:, None]) @ axes.transpose(0, 2, 1))


def _splits(evidence: _Evidence, mixture: Mixture) -> list[Floats]:
    """Shares with one component cut in two: across its longest axis, or the axes of least and most kurtosis."""
    shares, _ = evidence.shares(mixture)
    splits = []
    for index, own in enumerate(shares):
        centred = evidence.points - mixture.means[index]
        standard = np.linalg.solve(mixture.factors[index], centred.T).T
        _, axes = np.linalg.eigh((standard.T * (own * np.square(standard).sum(axis=1))) @ standard)
        sides = [standard @ axes[:, 0]]
        if len(axes) > 1:
            longest = np.linalg.eigh(mixture.covariances[index])[1][:, -1]
            sides += [standard @ axes[:, -1], centred @ longest]
        others = np.delete(shares, index, axis=0)
        splits += [np.vstack([others, own * (side > 0), own * (side <= 0)]) for side in sides]
    return splits
