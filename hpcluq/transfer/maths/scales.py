"""Learn a prior's scales and the error level from the movie, by MacKay's fixed point for the marginal likelihood.

Its sums over the posterior's covariance are estimated from one member of RML, so no matrix is formed.
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from hpcluq.numerics.arrays import Floats
from hpcluq.transfer.maths.pairs import Pairs
from hpcluq.transfer.maths.posterior import Errors, Posterior
from hpcluq.transfer.maths.priors import Independent
from hpcluq.transfer.maths.residuals import Residuals
from hpcluq.transfer.maths.support import Singles

FEWEST_ROUNDS = 3
MOST_ROUNDS = 8
SETTLED = 0.75  # Rounds go on while each cuts the unresolved share to under this much of the last.
ROUND_ITERATIONS = 100
SCALE_SPREAD = 0.7  # The standard deviation of a scale's logarithm about its start, and its largest step in a round.
SCALE_BOUNDS = {
    "roughness": (0.2, 5.0),  # A Gaussian blob's logits differ by about the least from those of a square that diffuses.
    "variation": (0.1, 0.7),  # With more, wide blobs would hide a wrong drift, which then could not be mended.
}
MARKOV_ROUND = 1
MARKOV_MARGIN = 10.0  # In the log posterior. A movie on a grid is a flow, unless a chain fits it better by this much.


def learn(start: Independent, pairs: Pairs, fixed: Collection[str]) -> tuple[Posterior, Singles]:
    """The posterior under the best scales, of which those in `fixed` stay as they are, and roughly its mode."""
    rng = np.random.default_rng(0)
    free = [name for name in start.AMPLITUDE_NAMES if name not in fixed]
    posterior = Posterior(start, pairs, Errors(counting=1.0, unresolved=start.FIRST_UNRESOLVED))
    mode = posterior.rough_mode()
    posterior = replace(posterior, errors=Residuals.at(posterior, mode).errors(mode))
    for round_number in range(MOST_ROUNDS):
        mode = posterior.mode(mode, ROUND_ITERATIONS)
        if round_number == MARKOV_ROUND and "memory" in start.scales.keys() - fixed:
            posterior, mode = _flow_or_chain(posterior, mode)
        perturbation = posterior.perturbation(rng)
        member = posterior.member(mode, posterior.rough_whitening(mode), perturbation)
        errors = Residuals.at(posterior, mode).errors(member)
        is_settled = errors.unresolved > SETTLED * posterior.errors.unresolved

        # How far the data determine each unknown, from 0 to 1: a member follows its prior mean only where they don't.
        determined = perturbation.prior_mean * (perturbation.prior_mean - (member - mode))
        prior = _rescaled(posterior.prior, start, free, mode, determined)
        prior, mode = prior.recentred(mode * posterior.prior.amplitudes / prior.amplitudes)
        posterior = Posterior(prior, pairs, errors)
        if is_settled and round_number + 1 >= FEWEST_ROUNDS:
            break
    return posterior, posterior.mode(mode, ROUND_ITERATIONS)


def _flow_or_chain(flow: Posterior, mode: Singles) -> tuple[Posterior, Singles]:
    """Whether mass keeps its place within a cell from one frame to the next."""
    chain = replace(flow, prior=flow.prior.with_scales({"memory": 0.0}))
    chain_mode = chain.mode(mode, ROUND_ITERATIONS)
    flow_mode = flow.mode(mode, ROUND_ITERATIONS)  # Both get as many steps.
    if chain.cost(chain_mode) + MARKOV_MARGIN < flow.cost(flow_mode):
        return chain, chain_mode
    return flow, flow_mode


def _rescaled(
    prior: Independent, start: Independent, free: list[str], mode: Singles, determined: Singles
) -> Independent:
    """One step towards scales at which the mode's sum of squares is the number of unknowns that the data determine."""
    if not free:
        return prior
    first = np.log([start.scales[name] for name in free])
    current = np.log([prior.scales[name] for name in free])
    squares = mode.astype(np.float64) ** 2

    def scaled(logarithms: Floats) -> Independent:
        return prior.with_scales(dict(zip(free, np.exp(logarithms).tolist(), strict=True)))

    def cost(logarithms: Floats) -> float:
        growth = (scaled(logarithms).amplitudes / prior.amplitudes.astype(np.float64)) ** 2
        from_first = (logarithms - first) / SCALE_SPREAD
        return float((squares / growth + determined * np.log(growth)).sum() + from_first @ from_first)

    bounds = current[:, None] + [-SCALE_SPREAD, SCALE_SPREAD]
    for name, own_bounds in zip(free, bounds, strict=True):
        if name in SCALE_BOUNDS:
            own_bounds.clip(*np.log(SCALE_BOUNDS[name]), out=own_bounds)
    # The amplitudes are in float32, which needs a long step for differences.
    return scaled(minimize(cost, current, bounds=bounds, options={"eps": 1e-3, "maxiter": 10, "ftol": 1e-5}).x)
