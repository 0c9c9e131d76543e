"""The expected gain from a gauge, against exact posteriors."""

import numpy as np
import pytest
from conftest import DATA, run, uniform
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from hpcluq import InputError
from hpcluq.monitoring.maths.choice import choose
from hpcluq.monitoring.maths.information import Measurement, Samples, variance_removed

NORMAL = {"distribution": "normal", "mean": 0, "std": 1}


@settings(max_examples=10)
@given(st.integers(0, 2**32), st.integers(1, 15), st.integers(1, 20))
def test_a_linear_gaussian_model_gives_the_exact_share(seed, parameters, times):
    rng = np.random.default_rng(seed)
    slopes = rng.normal(0, 0.5, (parameters, times))
    values = rng.standard_normal((4096, parameters))
    exact = 1 - np.linalg.inv(np.eye(parameters) + slopes @ slopes.T).diagonal()
    np.testing.assert_allclose(
        variance_removed(Measurement.of(values @ slopes, rng), Samples.of(values)), exact, atol=0.05
    )


def test_an_even_response_tells_the_size_and_not_the_sign():
    rng = np.random.default_rng(0)
    values = rng.uniform(-1, 1, (4096, 1))
    values = np.hstack([values, np.abs(values), rng.random((4096, 1))])
    shares = variance_removed(Measurement.of(1000 * values[:, :1] ** 2, rng), Samples.of(values))
    np.testing.assert_allclose(shares, [0, 1, 0], atol=0.03)


def test_copies_of_a_draw_do_not_give_it_away():
    rng = np.random.default_rng(0)
    values = np.repeat(rng.random((200, 2)), 20, axis=0)[rng.permutation(4000)]
    assert variance_removed(Measurement.of(1e5 * values[:, :1], rng), Samples.of(values))[1] < 0.05


@pytest.mark.parametrize("seed", range(3))
def test_among_many_candidates_each_choice_is_as_good_as_the_exact_one(seed):
    rng = np.random.default_rng(seed)
    slopes = rng.normal(0, 1, (120, 5, 1))
    values = rng.standard_normal((2048, 5))
    choice = choose([Measurement.of(values @ slope, rng) for slope in slopes], Samples.of(values), 4)
    precision = np.eye(5)
    for index in choice.chosen:
        shares = [1 - np.linalg.inv(precision + slope @ slope.T).diagonal().mean() for slope in slopes]
        assert shares[index] > max(shares) - 0.015
        precision += slopes[index] @ slopes[index].T


def gauges(**monitoring):
    def levels(times, a, b):
        return np.stack([3 * a + 0 * times, 2.9 * a + 0 * times, b * (times > 1.5)], axis=-1)

    model = {"kind": "function", "function": levels, "vectorised": True, "times": [0, 1, 2, 3]}
    return {
        "model": {**model, "channels": ["near", "twin", "late"]},
        "parameters": {"a": NORMAL, "b": NORMAL},
        "predicted": {"members": 4},
        "monitoring": monitoring,
    }


def test_the_second_choice_allows_for_the_first(tmp_path):
    result = run(gauges(windows=2, choose=2, noise=1.0), tmp_path)["monitoring"]
    assert result.information.dims == ("channel", "window", "parameter")
    np.testing.assert_allclose(result.information.sel(channel="late"), [[0, 0], [0, 2 / 3]], atol=0.03)
    np.testing.assert_allclose(result.information.sel(channel="near", parameter="a"), 18 / 19, atol=0.01)
    assert result.chosen_channel.to_numpy().tolist() == ["near", "late"]
    assert result.chosen_window[1] == 1


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ({}, "needs noise"),
        ({"noise": [1, 2]}, "one for each of the 3 channels"),
        ({"noise": 1, "windows": [[0, 2], [1, 3]]}, "must not overlap"),
        ({"noise": 1, "windows": [[5, 6]]}, "holds none of the model's times"),
    ],
)
def test_a_bad_section_is_refused_before_any_run(tmp_path, section, message):
    with pytest.raises(InputError, match=message):
        run(gauges(**section), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_it_foresees_the_error_made_on_real_adcirc_runs(tmp_path):
    """Each run, with noise, is inverted by weighing the other 999."""
    runs = np.load(DATA / "wind_drag_predicted.npz")
    study = {
        "parameters": {"slope": uniform(0.0335, 0.1005), "cap": uniform(0.00125, 0.00375)},
        "predicted": {"file": DATA / "wind_drag_predicted.npz"},
        "monitoring": {"windows": 7, "choose": 1, "noise": 0.005},
    }
    result = run(study, tmp_path)["monitoring"]
    truths = runs["parameters"]
    for window, (start, stop) in enumerate(zip(result.window_start.values, result.window_stop.values, strict=True)):
        members = np.atleast_3d(runs["series"])[:, (start < runs["time"]) & (runs["time"] <= stop), 0] / 0.005
        seen = members + np.random.default_rng(window).standard_normal(members.shape)
        misfit = cdist(seen, members, "sqeuclidean") / 2 + np.diag(np.full(len(seen), np.inf))
        weights = np.exp(misfit.min(axis=1, keepdims=True) - misfit)
        errors = weights @ truths / weights.sum(axis=1, keepdims=True) - truths
        removed = 1 - (errors**2).mean(axis=0) / truths.var(axis=0)
        np.testing.assert_allclose(result.information[0, window], removed, atol=0.06)
