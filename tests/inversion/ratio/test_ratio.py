"""Whole studies: do they find the truth, and do they say so when they can't?"""

import numpy as np
import pytest
from conftest import DATA, burgers_exact, shipped, small, uniform
from oscillators import NARROW, TIMES, WIDE, from_files, oscillators, run
from scipy.stats import gaussian_kde

from hpcluq import InputError, RunError


def papers_distance(tree, column, low, high):
    """Computed with SciPy, apart from the product's own figure."""
    values, truth = (tree[name].parameters.to_numpy()[:, column] for name in ("predicted", "observed"))
    labels, seen = tree["dynamics/predicted"].cluster.to_numpy(), tree["dynamics/observed"].cluster.to_numpy()
    ratio, grid = tree["inversion"].ratio.to_numpy(), np.linspace(low, high, 400)
    updated = sum(
        (seen == k).mean() * gaussian_kde(values[labels == k], weights=ratio[labels == k])(grid) for k in set(seen)
    )
    return np.trapezoid(np.abs(updated - gaussian_kde(truth)(grid)), grid)


def distances(study, out):
    tree = run(study, out)
    found = [papers_distance(tree, i, law["low"], law["high"]) for i, law in enumerate(study["parameters"].values())]
    np.testing.assert_allclose(tree["summary"].l1_distance, found, atol=0.002)
    assert "can't predict" not in tree.attrs["said"]
    return found


@pytest.mark.parametrize(("name", "targets"), [("oscillator", [0.10, 0.11]), ("selkov", [0.24, 0.10])])
def test_the_papers_distance(tmp_path, name, targets):
    found = [distances(shipped(name, seed=seed), tmp_path / str(seed)) for seed in range(10)]
    assert (np.median(found, axis=0) <= targets).all()


def test_wind_drag_from_recorded_adcirc_runs(tmp_path):
    study = {
        "parameters": {"slope": uniform(0.0335, 0.1005), "cap": uniform(0.00125, 0.00375)},
        "predicted": {"file": DATA / "wind_drag_predicted.npz"},
        "observed": {"file": DATA / "wind_drag_observed.npz", "noise": 0.005},
        "filter": {
            "channels": ["bay_east"],
            "window": [3600, 25200],
            "points": 10,
            "tolerance": 0.01,
            "knots": [5, 10],
        },
        "qoi": {"count": 2},
        "inversion": {},
    }
    slope, cap = distances(study, tmp_path)
    assert slope <= 0.26
    assert cap <= 0.16


@pytest.mark.parametrize("noise", [0.0, 0.025])
def test_burgers_columns_that_hold_only_noise_do_not_lead(tmp_path, noise):
    rng, times = np.random.default_rng(0), np.linspace(0, 5, 501)
    a, truth = rng.uniform(0.75, 3, 1000), 0.75 + 2.25 * rng.beta(2, 2, 500)
    predicted, observed = (
        burgers_exact(times, p[:, None], 6.5) + rng.normal(0, s, (len(p), 501)) for p, s in ((a, noise), (truth, 0.025))
    )
    settings = {"points": 500, "tolerance": 0.0125, "knots": [3, 10]}
    tree = from_files(tmp_path, {"a": a}, predicted, observed, times, filter=settings, dynamics={"clusters": 2})
    np.testing.assert_allclose(tree["inversion"].mean_ratio, 1, atol=0.1)
    grid, updated = tree["summary"].grid[0], tree["summary"].updated_density[0]
    assert np.trapezoid(np.abs(updated - gaussian_kde(truth)(grid)), grid) < 0.07


@pytest.mark.parametrize("unit", [1e-9, 1e6])
def test_the_units_of_the_series_do_not_matter(tmp_path, unit):
    observed = oscillators(100, **NARROW)[1]
    plain, scaled = (from_files(tmp_path, WIDE[0], WIDE[1] * u, observed * u, dynamics={}) for u in (1, unit))
    np.testing.assert_allclose(scaled["inversion"].weight, plain["inversion"].weight, atol=1e-9)


def test_observations_at_their_own_times_with_gaps(tmp_path):
    rng = np.random.default_rng(0)
    times = np.sort(rng.uniform(1.5, 7, 90))
    observed = oscillators(200, **NARROW, times=times)[1]
    observed[rng.random(observed.shape) < 0.2] = observed[5, 10:] = np.nan
    tree = from_files(tmp_path, *WIDE, observed, observed_times=times)
    np.testing.assert_allclose(tree["summary"]["mean"], [0.4, 0.8], atol=0.015)
    assert "1 of 200 observed series (5) are left out" in tree.attrs["said"]
    assert "can't predict" not in tree.attrs["said"]


def test_a_cluster_without_observations_gets_no_weight(tmp_path):
    tree = from_files(tmp_path, *WIDE, oscillators(100, (0.15, 0.2), (0.9, 0.95), 0.05)[1], dynamics={"clusters": 3})
    labels, weight = tree["dynamics/predicted"].cluster, tree["inversion"].weight
    assert weight[labels == tree["dynamics/observed"].cluster[0]].sum() == pytest.approx(1)
    assert tree.attrs["said"].count("No observation falls in") == 2


@pytest.mark.parametrize("count", [1, 9])
def test_fewer_than_ten_series_are_refused_for_the_likelihood(tmp_path, count):
    with pytest.raises(InputError, match=rf'at least 10 observed series .* has {count}. Set method = "likelihood"'):
        from_files(tmp_path, *WIDE, oscillators(count, **NARROW)[1])


def test_series_of_rank_one_leave_the_other_parameter_as_it_was(tmp_path):
    rng = np.random.default_rng(0)
    a, idle = rng.random((2, 2000))
    tree = from_files(
        tmp_path, {"a": a, "idle": idle}, a[:, None] * TIMES, rng.uniform(0.2, 0.4, (200, 1)) * TIMES, qoi={"count": 2}
    )
    np.testing.assert_allclose(tree["summary"]["mean"], [0.3, 0.5], atol=0.03)
    assert "only 1 of the 2 QoI" in tree.attrs["said"]


def test_members_that_are_all_alike_keep_equal_weights(tmp_path):
    observed = np.sin(TIMES) + np.random.default_rng(0).normal(0, 0.1, (30, 201))
    tree = from_files(tmp_path, {"a": np.linspace(0, 1, 100)}, np.tile(np.sin(TIMES), (100, 1)), observed, dynamics={})
    np.testing.assert_allclose(tree["inversion"].weight, 0.01)
    assert "all alike" in tree.attrs["said"]


def test_observations_beyond_the_initial_range_are_named_with_their_cause(tmp_path):
    inside, outside = oscillators(90, **NARROW)[1], oscillators(10, (0.3, 0.5), (1.2, 1.3), 0.05)[1]
    tree = from_files(tmp_path, *WIDE, np.vstack([inside, outside]))
    assert "can't predict 10 of 100 observed series (90, 91," in tree.attrs["said"]
    assert (
        "cause: the initial distribution is too narrow, as their nearest members lie at the upper end of omega0"
        in tree.attrs["said"]
    )
    np.testing.assert_allclose(tree["summary"]["mean"], [0.4, 0.8], atol=0.015)
    kept = from_files(
        tmp_path, *WIDE, np.vstack([inside, outside]), inversion={"method": "ratio", "unpredictable": "keep"}
    )
    assert "They are kept" in kept.attrs["said"]
    assert kept["inversion"].observations.sum() == 100


@pytest.mark.parametrize(
    ("distort", "cause"),
    [
        (lambda y: 100 * y, r"cause: they are about (99|10)[\d.]* times the predictions, so check their units"),
        (lambda y: y + 5, r"cause: they differ from the predictions by a constant of about \+(5|4.9)"),
        (lambda y: y + 2 * np.sin(5 * TIMES), "no member has their shape|too narrow"),
    ],
)
def test_wholly_unpredictable_observations_are_refused_with_their_cause(tmp_path, distort, cause):
    with pytest.raises(RunError, match=cause):
        from_files(tmp_path, *WIDE, distort(oscillators(50, **NARROW)[1]))


def test_events_intervals_and_accepted_members_follow_the_truth(tmp_path):
    tree = run(shipped("oscillator", observed={"members": 1000, "noise": 0.05}), tmp_path)
    truth, summary = tree["observed"].parameters, tree["summary"]
    underdamped = (truth.sel(parameter="c") < truth.sel(parameter="omega0")).mean()
    assert summary.probability.sel(event="underdamped").item() == pytest.approx(underdamped.item(), abs=0.04)
    covered = ((truth >= summary.lower) & (truth <= summary.upper)).mean("member")
    assert ((covered > 0.93) & (covered < 0.99)).all()
    accepted = tree["predicted"].parameters[tree["inversion"].accepted.to_numpy()]
    np.testing.assert_allclose(accepted.std(axis=0), truth.std(axis=0), rtol=0.1)
    weight = tree["inversion"].weight.to_numpy()
    assert weight.sum() == pytest.approx(1)
    assert tree["inversion"].effective_sample_size.item() == pytest.approx(1 / (weight**2).sum())


@pytest.mark.parametrize(
    "change",
    [
        {"dynamics": {"method": "gmm", "clusters": 2}},
        {"dynamics": {"method": "spectral", "clusters": 2, "proposals": [{"kernel": "rbf", "C": 10}, "linear"]}},
        {"dynamics": {"method": "none"}, "qoi": {"count": None, "variance": 0.99}},
        {"qoi": {"kernels": ["rbf"]}, "model": {"channels": ["y", "v"]}},
    ],
)
def test_each_method_moves_toward_the_truth(tmp_path, change):
    summary = run(small(predicted={"members": 1000}, observed={"members": 300}, **change), tmp_path)["summary"]
    assert (summary.l1_distance < 0.7 * summary.initial_l1_distance).all()


def test_a_logarithmic_parameter(tmp_path):
    laws = {"c": {"distribution": "log_normal", "mu": -2, "sigma": 0.3}, "omega0": uniform(0.6, 0.9)}
    initial = {"c": {"distribution": "log_uniform", "low": 0.01, "high": 1}}
    study = shipped("oscillator", parameters=initial, observed={"parameters": laws, "noise": 0.02})
    c = run(study, tmp_path)["summary"].sel(parameter="c")
    assert c["median"].item() == pytest.approx(np.exp(-2), rel=0.1)
    assert np.trapezoid(c.updated_density, c.grid) == pytest.approx(1, abs=0.02)


def test_what_the_data_cannot_identify_is_said(tmp_path):
    rng = np.random.default_rng(0)
    times = np.linspace(2.5, 7.5, 501)
    values = {"a": rng.uniform(0.75, 3, 1500), "idle": rng.random(1500)}
    predicted = burgers_exact(times, values["a"][:, None], 9.5)
    observed = burgers_exact(times, 0.75 + 2.25 * rng.beta(2, 2, (400, 1)), 9.5) + rng.normal(0, 0.025, (400, 501))
    sections = {"filter": {"points": 200, "tolerance": 0.0125}, "dynamics": {"clusters": 2}}
    tree = from_files(tmp_path, values, predicted, observed, times, **sections)
    summary = tree["summary"]
    assert summary.informed.to_numpy().tolist() == [True, False]
    assert (summary.blind_from[0], summary.blind_to[0]) == (pytest.approx(0.75, abs=0.05), pytest.approx(1.3, abs=0.2))
    assert "do not inform idle" in tree.attrs["said"]
    assert "can't tell a apart" in tree.attrs["said"]


def test_bands_hold_the_true_density_and_are_not_needlessly_wide(tmp_path):
    study = shipped("oscillator", dynamics=None, predicted={"members": 1000}, qoi={"kernels": ["linear"]})
    runs = [run(study | {"seed": seed}, tmp_path / str(seed))["summary"] for seed in range(12)]
    lower, middle, upper = (
        np.array([summary[f"updated_density{end}"] for summary in runs]) for end in ("_lower", "", "_upper")
    )
    unit = np.linspace(0, 1, 201)
    truth = 6 * unit * (1 - unit) / np.array([[0.9], [0.5]])  # Beta(2, 2), over each parameter's range.
    assert ((lower <= truth) & (truth <= upper)).mean() > 0.9
    assert 1 < (upper - lower).mean() / (2 * 1.96 * middle.std(axis=0, ddof=1).mean()) < 2
