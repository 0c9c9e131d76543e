import numpy as np
import pytest

from hpcluq.design.maths import mocu
from hpcluq.design.maths.locking.cost import LockedCost
from hpcluq.design.maths.search import outcome_worst, worst_case


def wide_class(seed, n, links):
    """Bounds so wide that a cost may fall and then rise along one coupling, which its gradient alone would miss."""
    rng = np.random.default_rng(seed)
    omega = rng.normal(0, 2, n)
    i, j = np.triu_indices(n, 1)
    thresholds = np.abs(omega[i] - omega[j]) / 2
    present = rng.random(len(i)) < links
    box = mocu.Box(present * thresholds * rng.uniform(0.3, 1.7, len(i)) / n, present * 1.15 * thresholds)
    experiments = [mocu.Experiment("", pair, thresholds[pair]) for pair in np.flatnonzero(present)]
    return LockedCost.of(omega, omega.mean(), box.lower[None]), box, experiments


@pytest.mark.parametrize("seed", range(6))
def test_the_forecast_is_right_to_second_order(seed):
    cost, box, _ = wide_class(seed, 8, links=1)
    errors = []
    for change in 0.01, 0.001:
        changes = np.full(len(box.lower), change)
        gains = cost(box.lower + np.diag(changes)) - cost(box.lower[None])
        errors.append(np.abs(cost.forecast(box.lower, np.arange(len(changes)), changes).gains - gains).max())
    assert errors[0] < 1e-5
    assert errors[1] < errors[0] / 500 + 1e-10  # A tenth of the change leaves a thousandth of the error.


@pytest.mark.parametrize(("seed", "n", "links"), [(0, 8, 1), (1, 8, 1), (2, 8, 1), (3, 12, 0.4)])
def test_a_search_by_forecast_finds_what_trying_every_move_does(seed, n, links):
    cost, box, experiments = wide_class(seed, n, links)
    worst = worst_case(cost, box, [box.lower], 1e-8, thorough=True)
    for experiment in experiments:
        foreseen, tried = (
            [side.cost for side in outcome_worst(function, box, worst, experiment, 1e-8, [box.lower])]
            for function in (cost, cost.__call__)
        )
        assert foreseen == pytest.approx(tried, abs=1e-6)


def test_a_fold_that_two_twins_share_is_searched_too():
    """Their null vectors are two, so there is no one gradient."""
    cost = LockedCost.of(np.array([1.0, 1.0, 0.0, -0.5, -0.5, -0.5, -0.5]), 0.0, np.zeros((1, 21)))
    box = mocu.Box(np.zeros(21), np.full(21, 0.05))
    assert worst_case(cost, box, [box.upper], 1e-8).cost == pytest.approx(1.0, abs=1e-6)
