"""Studies unlike the LUQ paper's: idle parameters, long tides, sparse samples, and members drawn otherwise."""

import json
from dataclasses import astuple

import numpy as np
import pytest
from conftest import shipped, uniform
from oscillators import NARROW, WIDE, from_files, oscillators
from scipy.signal import lfilter

from hpcluq import InputError
from hpcluq.inversion.ratio.maths.noise import SampleNoise
from hpcluq.study.load import load_study

LINE_TIMES = np.linspace(0, 1, 21)


def damped_wave(times, values):
    """Three parameters matter. Each of the others adds a wave that is a tenth of the noise."""
    a, k, w = values[:, :3].T[..., None]
    idle = 0.005 * values[:, 3:] @ np.sin(np.outer(np.arange(1, values.shape[1] - 2), times))
    return a * np.exp(-k * times) * np.cos(w * times) + idle


def with_idle_parameters(folder, members, draw_active):
    rng = np.random.default_rng(3)
    times = np.linspace(0, 5, 51)
    values = np.hstack([rng.uniform([1, 0.1, 1], [3, 1.1, 3], (members, 3)), rng.uniform(-1, 1, (members, 9))])
    truth = np.hstack([draw_active(rng), rng.uniform(-1, 1, (300, 9))])
    observed = damped_wave(times, truth) + rng.normal(0, 0.05, (300, 51))
    by_name = dict(zip(["a", "k", "w", *(f"n{index}" for index in range(9))], values.T, strict=True))
    return truth, from_files(folder, by_name, damped_wave(times, values), observed, times)


def test_idle_parameters_do_not_decide_the_kernel_or_the_count(tmp_path):
    truth, tree = with_idle_parameters(
        tmp_path, 20_000, lambda rng: rng.normal([2.2, 0.4, 1.7], [0.08, 0.04, 0.08], (300, 3))
    )
    summary = tree["summary"]
    assert json.loads(tree["qoi"].attrs["maps"])[0]["count"] == 3
    assert summary.informed.to_numpy().tolist() == [True] * 3 + [False] * 9
    assert (np.abs(summary["mean"][:3] - truth[:, :3].mean(axis=0)) < 0.4 * truth[:, :3].std(axis=0)).all()
    np.testing.assert_allclose(summary["std"], truth.std(axis=0), rtol=0.35)


def test_two_modes_keep_their_shares(tmp_path):
    def draw(rng):
        k = np.where(np.arange(300) < 85, 0.35, 0.65) + rng.normal(0, 0.03, 300)
        return np.column_stack([rng.normal(2.2, 0.2, 300), k, rng.normal(1.8, 0.2, 300)])

    tree = with_idle_parameters(tmp_path, 4096, draw)[1]
    assert (tree["updated"].parameters.sel(parameter="k") < 0.48).mean() == pytest.approx(85 / 300, abs=0.05)


def tides(folder, **sections):
    """Ten cycles, which friction damps and delays a little."""
    rng = np.random.default_rng(0)
    times = np.linspace(0, 124.2, 501)
    friction = rng.uniform(1, 5, (500, 1))
    truth = rng.normal(3.1, 0.2, (80, 1))
    predicted, observed = (
        (0.6 - 0.03 * values) * np.cos(2 * np.pi * times / 12.42 - 0.06 * values) for values in (friction, truth)
    )
    observed += rng.normal(0, 0.02, observed.shape)
    return truth, from_files(folder, {"friction": friction[:, 0]}, predicted, observed, times, **sections)


def test_the_filter_takes_as_many_knots_as_a_tide_needs(tmp_path):
    truth, tree = tides(tmp_path)
    assert tree["summary"]["mean"].item() == pytest.approx(truth.mean(), abs=0.04)
    assert tree["summary"]["std"].item() == pytest.approx(truth.std(), rel=0.25)
    assert tree["summary"].sound


def test_stated_knots_that_cannot_follow_are_not_sound(tmp_path):
    tree = tides(tmp_path, filter={"knots": [3, 12]})[1]
    assert not tree["summary"].sound
    assert "can't follow the series" in tree.attrs["said"]


def test_a_large_offset_does_not_stop_the_knots_early(tmp_path):
    truth, observed = oscillators(200, **NARROW)
    tree = from_files(tmp_path, WIDE[0], WIDE[1] + 1e5, observed + 1e5)
    np.testing.assert_allclose(tree["summary"]["std"], np.std([*truth.values()], axis=1), rtol=0.25)


def test_series_of_the_model_itself_are_all_used(tmp_path):
    rng = np.random.default_rng(1)
    slope = rng.uniform(0, 2, 4096)
    observed = rng.uniform(0.3, 1.7, (1000, 1)) * LINE_TIMES + rng.normal(0, 0.1, (1000, 21))
    observed[:300, 15:] = np.nan
    observed[-1] += 0.6 * np.sin(9 * LINE_TIMES)
    tree = from_files(tmp_path, {"slope": slope}, slope[:, None] * LINE_TIMES, observed, LINE_TIMES)
    assert np.flatnonzero(tree["inversion"].observation_cluster < 0).tolist() == [999]


@pytest.mark.parametrize(
    ("spread", "noise", "memory", "is_withheld"),
    [(0.03, 0.3, 0, True), (0.2, 4, 0, True), (0.2, 0.25, 0, False), (0.2, 0.25, 0.95, True)],
)
def test_an_estimate_whose_spread_would_be_noise_is_withheld(tmp_path, spread, noise, memory, is_withheld):
    rng = np.random.default_rng(0)
    times = np.linspace(0, 1, 201)
    slope = rng.uniform(0, 2, 1000)
    truth = rng.normal(1, spread, (200, 1))
    errors = lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(0, noise, (200, 401)))[:, 200:]
    observed = truth * times + errors
    tree = from_files(tmp_path, {"slope": slope}, slope[:, None] * times, observed, times, qoi={"kernels": ["linear"]})
    assert ("much of the spread of slope would be noise" in tree.attrs["said"]) == is_withheld
    assert ("updated" not in tree.children) == is_withheld
    assert tree["summary"].sound != is_withheld
    weight = tree["inversion"].weight.to_numpy()
    width = np.sqrt(weight @ (slope - weight @ slope) ** 2) / truth.std()
    assert (width > 1.25) == is_withheld


def test_a_spread_that_smoothing_widens_much_is_not_sound(tmp_path):
    truth, observed = oscillators(100, (0.5, 0.75), (0.7, 0.95))
    tree = from_files(tmp_path, *WIDE, observed)
    assert tree["summary"]["std"][0] > 1.3 * truth["c"].std()
    assert "spread of c is the density ratio's own smoothing" in tree.attrs["said"]
    assert not tree["summary"].sound


def test_the_twins_noise_has_the_size_and_the_memory_of_the_residuals():
    rng = np.random.default_rng(1)
    stated = SampleNoise(np.array([0.04, 1.0]), np.array([0.09, 0.0]), np.array([0.8, 0.0]))
    residuals = stated.draw((200, 300, 2), rng)
    residuals[rng.random(residuals.shape) < 0.2] = np.nan
    found = SampleNoise.of(residuals, white_variance=np.array([0.05, 1.0]))
    np.testing.assert_allclose(astuple(found), astuple(stated), rtol=0.15)


def drawn_otherwise(folder, idle):
    rng = np.random.default_rng(0)
    slope = 2 * rng.beta(1, 1.6, len(idle))
    observed = rng.normal(1, 0.2, (300, 1)) * LINE_TIMES + rng.normal(0, 0.02, (300, 21))
    stated = {"slope": uniform(0, 2), "idle": uniform(0, 1)}
    values = {"slope": slope, "idle": idle}
    return from_files(folder, values, slope[:, None] * LINE_TIMES, observed, LINE_TIMES, parameters=stated)


@pytest.mark.parametrize("members", [2500, 6000])
def test_members_drawn_otherwise_are_weighted_to_the_stated_distribution(tmp_path, members):
    tree = drawn_otherwise(tmp_path, np.random.default_rng(1).beta(1.8, 1, members))
    np.testing.assert_allclose(tree["summary"]["mean"], [1, 0.5], atol=0.03)
    np.testing.assert_allclose(tree["inversion"].mean_ratio, 1, atol=0.05)
    assert "slope, idle were not drawn as [parameters] states" in tree.attrs["said"]


def test_members_that_miss_much_of_the_stated_range_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"none has idle below 0.[23]"):
        drawn_otherwise(tmp_path, np.random.default_rng(1).beta(8, 2, 2000))


@pytest.mark.parametrize(("points", "limit"), [(1, "2"), (10_001, "10000")])
def test_points_are_refused_with_the_studys_own_limit(points, limit):
    with pytest.raises(InputError, match=rf"filter.points: .* {limit}, not {points}"):
        load_study(shipped("oscillator", filter={"points": points}))
