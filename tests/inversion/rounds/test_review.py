"""Placing runs and judging an emulator, as plain functions."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import qmc

from hpcluq.emulator.maths.emulation import learn
from hpcluq.inversion.likelihood.maths.observations import Observations
from hpcluq.inversion.rounds.maths.choice import choose_runs
from hpcluq.inversion.rounds.maths.misfit import Misfit, on_grid, slack
from hpcluq.inversion.rounds.review import Review, Trust
from hpcluq.inversion.rounds.verdict import Supply, judge, should_stop

SHARP = Trust(error=1e-4, removable_error=1e-4, variation=0.1, lost_share=0, lost_movement=0, unexplored_share=0)
BLUNT = replace(SHARP, error=0.05, removable_error=0.05)
SUPPLY = Supply(budget=16, spent=16, batch=8, awaited="")


def history(means, trust=SHARP, found=1.0, runs=None):
    """Reviews whose answers have a standard deviation of 1, and whose tests found this multiple of the stated error."""
    return [
        Review(False, count, np.array([mean]), np.ones(1), trust, 6, found * trust.error, trust.error, np.zeros((8, 1)))
        for mean, count in zip(means, runs or range(16, 200, 8), strict=False)
    ]


@pytest.mark.parametrize("offsets", [False, True])
def test_the_misfit_is_the_distance_to_the_nearest_series_where_both_have_values(offsets):
    rng = np.random.default_rng(0)
    runs, observed = rng.normal(size=(5, 9, 2)), rng.normal(size=(3, 9, 2))
    runs[0, :4] = observed[1, 6:, 0] = np.nan
    scale = np.array([1.0, 3.0])
    differences = (runs[:, None] - observed) / scale
    if offsets:
        differences -= np.nanmean(differences, axis=2, keepdims=True)
    expected = np.sqrt(np.nanmean(differences**2, axis=(2, 3))).min(axis=1)
    np.testing.assert_allclose(Misfit(1e6 + observed, scale, offsets)(1e6 + runs), expected, rtol=1e-7)


def test_samples_go_to_their_nearest_times_and_the_best_runs_have_no_slack():
    values = np.array([[1.0], [3.0], [5.0]])
    samples = Observations.of_samples(
        np.array([4, 4, 9]), np.array([0.9, 1.2, 7]), values, np.empty((10, 0)), np.array([1])
    )
    grid = on_grid(samples, np.arange(3.0), channels=2)
    np.testing.assert_array_equal(grid[..., 1], [[np.nan, 2, np.nan], [np.nan, np.nan, 5]])
    assert np.isnan(grid[..., 0]).all()
    np.testing.assert_allclose(slack(np.array([0.5, 1, 2, 3, np.inf])), [0, 0, 3, 8, 8])


def chosen_runs(answer, failed, count=8):
    done = qmc.Halton(2, rng=0).random(20)
    emulator = learn(done, np.abs(done - 0.4))
    promising = [0.7, 0.7] + 0.3 * np.random.default_rng(1).random((100, 2))
    return choose_runs(emulator, answer=answer, around=done, promising=promising, done=done, failed=failed, count=count)


def test_every_fourth_run_explores_and_none_lies_among_failures():
    answer = 0.4 * np.random.default_rng(0).random((200, 2))
    runs = chosen_runs(answer, np.empty((0, 2)))
    assert (runs.min(axis=1) > 0.7).tolist() == [False, False, False, True] * 2
    assert (runs[:, 0] < 0.15).any()

    failed = np.column_stack([np.tile([0.03, 0.1, 0.17], 9), np.linspace(0, 0.4, 27)])
    assert (chosen_runs(answer, failed)[:, 0] > 0.15).all()


def test_an_answer_with_few_distinct_points_gets_no_run_twice():
    runs = chosen_runs(np.tile([[0.1, 0.2], [0.3, 0.2]], (50, 1)), np.empty((0, 2)))
    assert len(np.unique(runs, axis=0)) == len(runs) == 8


@pytest.mark.parametrize(
    ("reviews", "stops"),
    [
        (history([0]), False),
        (history([0, 0.1]), True),
        (history([0, 2]), False),
        (history([0, 0.1], BLUNT), False),
        (history([0, 0.1, 0, 0.1], BLUNT), True),
        (history([0, 0.25, 0.5, 0.75], BLUNT), False),
        (history([0, 0.1], replace(SHARP, unexplored_share=0.9)), False),
        (history([0, 0], runs=[16, 16]), False),
        (history([0, 0, 0], BLUNT, runs=[16, 16, 16]), True),
    ],
    ids=["untested", "settled", "moved", "can sharpen", "stalled", "drifting", "unexplored", "failed", "failed twice"],
)
def test_when_rounds_stop(reviews, stops):
    assert should_stop(reviews) == stops


@pytest.mark.parametrize(
    ("reviews", "doubt"),
    [
        (history([0, 0.1], BLUNT), None),
        (history([0, 2]), None),
        (history([0, 0.1], found=9), None),
        (history([0, 2], BLUNT), "have not settled"),
        (history([0, 2, 2], BLUNT, runs=[16, 24, 24]), "have not settled"),
        (history([0, 0.1], BLUNT, found=9), "9 times what it had stated"),
        (history([0], replace(SHARP, lost_share=0.4, lost_movement=2)), "too sparse"),
        (history([0], replace(SHARP, unexplored_share=0.9)), "far better fit over 90%"),
    ],
)
def test_when_the_answer_is_withheld(reviews, doubt):
    unsound = [str(finding) for finding in judge(reviews[-1].trust, 16, reviews, SUPPLY) if not finding.sound]
    assert len(unsound) == (doubt is not None)
    if doubt:
        assert doubt in unsound[0]
        assert "About 16 more runs would help: set [inversion] budget = 32" in unsound[0]


def test_runs_that_fit_almost_exactly_do_not_blind_the_emulator_to_the_others():
    rates = np.array([[0.15], [0.3995], [0.4], [0.4005], [0.7], [1.0], [1.4]])
    series = np.exp(-rates * np.arange(6))
    misfits = Misfit(series[2, None, :, None], np.array([0.15]), offsets=False)(series[..., None])
    emulator = learn(rates, series, slack=slack(misfits))
    np.testing.assert_allclose(emulator.predict(np.array([[0.85]]))[0][0], np.exp(-0.85 * np.arange(6)), atol=0.02)
