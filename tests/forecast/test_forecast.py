"""Forecasts against exact quantiles, and maps against the model run thousands of times."""

import netCDF4
import numpy as np
import pytest
from conftest import run
from known_answers import STORM, coast, design, flood, recorded, recorded_flood, surge, uniforms
from scipy import stats

from hpcluq import InputError
from hpcluq.report.export import export
from hpcluq.report.page import write_page
from hpcluq.store.store import Store

TIMES = np.linspace(0, 10, 41)
PULSES = uniforms(height=(1, 3), arrival=(3, 7))


def pulse(times, height, arrival):
    return height * np.exp(-((times - arrival) ** 2))


def test_a_quick_model_gives_the_exact_quantiles_and_chances(tmp_path):
    def line(times, level):
        return 1e8 + level * times

    study = {
        "model": {"kind": "function", "function": line, "vectorised": True, "times": [1, 2]},
        "parameters": {"level": {"distribution": "normal", "mean": 5, "std": 1}},
        "predicted": {"members": 2},
        "forecast": {"quantiles": [0.1, 0.975], "thresholds": [1e8 + 12]},
    }
    tree = run(study, tmp_path)
    result = tree["forecast/initial"]
    assert result.series.dims == ("quantile", "time", "channel")
    np.testing.assert_allclose(
        result.series[..., 0] - 1e8, np.outer(stats.norm(5).ppf([0.1, 0.975]), [1, 2]), atol=0.01
    )
    np.testing.assert_allclose(result.peak, result.series[:, 1], rtol=0, atol=1e-4)
    np.testing.assert_allclose(result.exceedance, stats.norm.sf(1), atol=0.001)
    assert "updated" not in tree["forecast"]


def test_the_peak_of_a_pulse_that_moves_is_not_blunted(tmp_path):
    study = recorded(tmp_path / "runs.npz", pulse, PULSES, 24, seed=0, times=TIMES)
    result = run({**study, "forecast": {"thresholds": [2.5]}}, tmp_path)["forecast/initial"]
    truth = pulse(TIMES, *design(PULSES, 2**14, 1).T[..., None])
    np.testing.assert_allclose(result.peak[:, 0], np.quantile(truth.max(axis=1), [0.05, 0.5, 0.95]), atol=0.02)
    np.testing.assert_allclose(result.exceedance[0, 0], (truth.max(axis=1) > 2.5).mean(), atol=0.01)
    np.testing.assert_allclose(result.series[2, :, 0], np.quantile(truth, 0.95, axis=0), atol=0.15)


def test_what_the_emulator_cannot_learn_is_still_part_of_the_spread(tmp_path):
    def noisy(times, height, arrival):
        return height + np.random.default_rng(0).normal(0, 1, (len(height), len(times)))

    tree = run({**recorded(tmp_path / "runs.npz", noisy, PULSES, 200, 0, TIMES[:4]), "forecast": {}}, tmp_path)
    result = tree["forecast/initial"]
    np.testing.assert_allclose(result.series_error, 1, atol=0.15)
    np.testing.assert_allclose((result.series[2] - result.series[0]).mean(), 2 * 1.645 * np.sqrt(4 / 3), rtol=0.08)
    assert "the emulator's error" in tree.attrs["said"]


def test_too_few_members_cannot_stand_for_the_distribution(tmp_path):
    study = recorded(tmp_path / "runs.npz", pulse, PULSES, 24, seed=0, times=TIMES)
    with pytest.raises(InputError, match=r"needs \[parameters\]"):
        run({"predicted": study["predicted"], "forecast": {}}, tmp_path)


@pytest.fixture(scope="module")
def flooded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("flood")
    study = recorded_flood(folder / "runs.nc", side=30, count=64, seed=3)
    sections = {"forecast": {"thresholds": [1.0, 2.5]}, "sensitivity": {}, "monitoring": {"windows": 2, "noise": 0.1}}
    return folder, run(study | sections, folder)["forecast/initial"]


def test_maps_are_right_where_the_land_is_sometimes_dry(flooded):
    result = flooded[1]
    truth = flood(*coast(30), design(STORM, 2**13, 9))
    wet = np.isfinite(truth).mean(axis=0)
    shore = (wet > 0) & (wet < 1)
    assert shore.sum() > 100
    assert np.abs(result.zeta_max_wet - wet)[shore].mean() < 0.015
    for threshold, chances in zip([1.0, 2.5], result.zeta_max_exceedance.values, strict=True):
        assert np.abs(chances - (truth > threshold).mean(axis=0)).mean() < 0.003
    expected = np.quantile(truth, [0.05, 0.5, 0.95], axis=0, method="inverted_cdf")
    quantiles = result.zeta_max.to_numpy()
    assert (np.isneginf(quantiles) == np.isneginf(expected)).mean() > 0.99
    both_wet = np.isfinite(quantiles) & np.isfinite(expected)
    assert np.sqrt(((quantiles[both_wet] - expected[both_wet]) ** 2).mean()) < 0.01


@pytest.mark.parametrize("form", ["csv", "netcdf"])
def test_maps_are_exported_as_ugrid(flooded, form):
    folder, result = flooded
    (path,) = [path for path in export(Store.open(folder), None, form, False) if path.name.endswith("maps.nc")]
    with netCDF4.Dataset(path) as file:
        assert file["mesh"].cf_role == "mesh_topology"
        median = file["forecast_initial_zeta_max_quantile_0_5"]
        assert (median.mesh, median.location, median.units) == ("mesh", "node", "m")
        np.testing.assert_array_equal(median[:].filled(-np.inf), result.zeta_max[1])
        assert "sensitivity_zeta_max_total_parameter_wind" in file.variables


def test_the_report_shows_all_three_analyses(flooded):
    page = write_page(Store.open(flooded[0])).read_text()
    for title in "Peaks under the initial", "Maps of zeta_max", "Sensitivity of zeta_max", "Where to measure":
        assert title in page


def test_the_updated_forecast_covers_what_was_not_observed(tmp_path):
    """A costly model, in rounds: the record is one channel's first half."""
    x, y = coast(6)

    def storm(times, wind, track, friction):
        gauges = [surge(0.2 * times - 1, place, wind, track, friction) for place in (0.2, 0.9)]
        peak = surge(x, y, wind, track, friction)
        return np.transpose(gauges), {"level": peak, "x": x, "y": y}

    truth = storm(TIMES, 1.2, 0.1, 0.5)
    seen = truth[0][:25, 1] + np.random.default_rng(0).normal(0, 0.02, 25)
    np.savetxt(tmp_path / "gauge.csv", np.c_[TIMES[:25], seen], delimiter=",", header="time,shore", comments="")
    model = {"kind": "function", "function": storm, "times": TIMES, "channels": ["sea", "shore"], "fields": ["level"]}
    study = {
        "model": model,
        "parameters": STORM,
        "predicted": {"members": 24, "design": "sobol"},
        "observed": {"file": tmp_path / "gauge.csv", "noise": 0.02},
        "filter": {"channels": ["shore"]},
        "inversion": {"budget": 33, "discrepancy": "none"},
        "forecast": {"quantiles": [0.001, 0.999]},
    }
    tree = run(study, tmp_path / "out")
    assert tree["fields/rounds/level"].sizes["member"] == tree["rounds"].sizes["member"]
    for name, expected in ("series", truth[0]), ("level", truth[1]["level"]):
        lower, upper = tree["forecast/updated"][name].to_numpy()
        assert ((lower <= expected) & (expected <= upper)).all()
        assert (upper - lower).mean() < 0.25 * tree["forecast/initial"][name].diff("quantile").mean()
    del study["inversion"], study["filter"]
    assert "updated" not in run(study, tmp_path / "out")["forecast"]


def test_a_covariate_takes_its_typical_value(tmp_path, write):
    def response(times, gain, dose):
        return gain * dose * times

    rows = "".join(f"{subject},{time},{dose},1\n" for subject, dose in enumerate([1, 4, 9]) for time in (1, 2))
    observed = {"file": write("trial.csv", f"subject,time,dose,y\n{rows}"), "series": "subject", "covariates": ["dose"]}
    study = {
        "model": {"kind": "function", "function": response, "vectorised": True, "times": [1, 2]},
        "parameters": uniforms(gain=(0, 1)),
        "predicted": {"members": 2},
        "observed": observed,
        "forecast": {"quantiles": [0.5]},
    }
    assert run(study, tmp_path / "out")["forecast/initial"].peak.item() == pytest.approx(0.5 * 4 * 2, abs=0.01)
