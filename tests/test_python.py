"""hpcluq from a script or a notebook."""

import numpy as np
import pytest
from conftest import DATA, ROOT, oscillator_exact, run, uniform

from hpcluq import LUQ, InputError


def study(**model):
    return {
        "model": {"times": np.linspace(0, 2, 5), **model},
        "parameters": {"k": uniform(0, 1)},
        "predicted": {"members": 20},
    }


def test_functions_are_passed_directly_and_what_they_use_counts(tmp_path):
    scale = np.array([2.0])

    def decay(times, k):
        return scale * np.exp(-k * times)

    def slope(t, y, k):
        return [-k * y[0]]

    direct = run(study(kind="function", function=decay), tmp_path / "f")["predicted"].series
    solved = run(study(kind="ode", rhs=slope, initial=[2]), tmp_path / "ode")["predicted"].series
    lambda_solved = run(study(kind="ode", rhs=lambda t, y, k: -k * y, initial=[2]), tmp_path / "lambda")[
        "predicted"
    ].series
    np.testing.assert_allclose(solved, direct, rtol=1e-7)
    np.testing.assert_allclose(lambda_solved, direct, rtol=1e-7)
    np.testing.assert_array_equal(
        run(study(kind="function", function=decay), tmp_path / "f")["predicted"].series, direct
    )
    scale[0] = 3
    with pytest.raises(InputError, match="code differs"):
        run(study(kind="function", function=decay), tmp_path / "f")


def test_the_papers_listings(capsys):
    luq, times = np.load(DATA / "luq_oscillator_reference.npz"), np.linspace(1, 6, 501)
    predicted, observed = (
        oscillator_exact(times, *luq[f"{name}_parameters"].T[..., None]) for name in ("predicted", "observed")
    )
    learn = LUQ(predicted, observed + np.random.default_rng(0).normal(0, 0.25, observed.shape), times)
    learn.filter_data(time_start_idx=0, time_end_idx=500, num_filter_obs=16, tol=5.0e-2, min_knots=3, max_knots=10)
    kernels = [{"kernel": name} for name in ("linear", "rbf", "poly", "sigmoid")]
    learn.dynamics(cluster_method="kmeans", kwargs={"n_clusters": 3, "n_init": 10}, proposals=tuple(kernels), k=10)
    assert [
        len(one[0]) for one in learn.learn_qois_and_transform(variance_rate=0.9, proposals=({"kernel": "cosine"},))[0]
    ] == learn.num_pcs
    predict_map, obs_map = learn.learn_qois_and_transform(num_qoi=2)
    learn.generate_kdes()

    assert np.median(np.abs(learn.filtered_predictions - luq["predicted_filtered"])) < 1e-3
    assert sorted(np.bincount(learn.predict_labels)) == pytest.approx(
        sorted(np.bincount(luq["predicted_labels"])), abs=20
    )
    assert [r.mean() for r in learn.compute_r()] == pytest.approx([1] * 3, abs=0.2)
    assert (sum(map(len, predict_map)), sum(map(len, obs_map)), learn.kpcas[0].lambdas_.shape) == (2000, 300, (10,))
    count = len(knots := learn.obs_knots[0]) // 2 + 1
    np.testing.assert_allclose(
        np.interp(learn.filtered_times, [1, *knots[count:], 6], knots[:count]), learn.filtered_obs[0]
    )
    assert "Best classifier is linear" in capsys.readouterr().out


def test_from_luqs_filtered_values_and_labels_it_gives_luqs_ratios():
    luq = np.load(DATA / "luq_oscillator_reference.npz")
    learn = LUQ(luq["predicted_filtered"], luq["observed_filtered"], np.arange(16))
    learn.filtered_predictions, learn.filtered_obs = luq["predicted_filtered"], luq["observed_filtered"]
    learn.num_clusters, learn.predict_labels, learn.obs_labels = 3, luq["predicted_labels"], luq["observed_labels"]
    learn.learn_qois_and_transform(num_qoi=2)
    for label, ratios in enumerate(learn.compute_r()):
        np.testing.assert_allclose(ratios, luq["ratio"][luq["predicted_labels"] == label], rtol=1e-9)


def test_luq_without_clustering_has_one_cluster():
    times, rates = np.linspace(0, 3, 50), np.linspace(0.5, 2, 60)[:, None]
    learn = LUQ(np.exp(-rates * times), np.exp(-rates[::3] * times), times)
    learn.filter_data(0, 49)
    learn.dynamics(cluster_method="none")
    assert (learn.num_clusters, learn.predict_labels.any()) == (1, False)


def test_a_folders_name_is_not_taken_for_a_url(tmp_path):
    first = run(ROOT / "configs/oscillator.toml", tmp_path / "run #2?")
    recorded = {"file": tmp_path / "run #2?/store.zarr/predicted"}
    second = run({"predicted": recorded}, tmp_path / "copy")
    np.testing.assert_array_equal(second["predicted"].series, first["predicted"].series)
