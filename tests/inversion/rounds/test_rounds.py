"""Whole studies with few runs, against the answer that the model itself gives."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
from conftest import run, uniform
from scipy.stats import qmc

from hpcluq.analysis import Results
from hpcluq.engine.job import Observer
from hpcluq.errors import InputError
from hpcluq.inversion.rounds import figures, tables
from hpcluq.store.store import Store
from hpcluq.study.driver import Options, execute
from hpcluq.study.estimate import estimate
from hpcluq.study.load import load_study
from hpcluq.study.plan import plan_study

TIMES = np.linspace(0, 4, 30)
NOISE = 0.02
PARAMETERS = {"rate": uniform(0.1, 1.5), "pitch": uniform(1, 4)}
MODEL = """
import os
import numpy as np

def wave(times, rate, pitch):
    with open(os.environ["CALLS"], "a") as calls:
        calls.writelines(f"{value}\\n" for value in np.ravel(rate))
    return np.exp(-rate * times) * np.cos(pitch * times) + np.where(rate > 1.3, np.nan, 0)
"""


def wave(parameters):
    return np.exp(-parameters[:, :1] * TIMES) * np.cos(parameters[:, 1:] * TIMES)


def design(count):
    return [0.1, 1] + [1.4, 3] * qmc.Halton(2, rng=0).random(count)


def save(path, parameters, series=None):
    np.savez(path, time=TIMES, series=wave(parameters) if series is None else series, parameters=parameters)
    return path


def record(path, truth, noise=NOISE):
    """The [observed] section, and the exact posterior's mean and standard deviation, from a grid."""
    series = wave(np.array([truth])) + noise * np.random.default_rng(0).normal(size=len(TIMES))
    np.savez(path, time=TIMES, series=series)
    grid = np.stack(np.meshgrid(np.linspace(0.1, 1.5, 300), np.linspace(1, 4, 600)), axis=-1).reshape(-1, 2)
    misfit = ((wave(grid) - series) ** 2).sum(axis=1) / (2 * noise**2)
    weights = np.exp(misfit.min() - misfit)
    mean = np.average(grid, 0, weights)
    return {"file": path, "noise": noise}, mean, np.sqrt(np.average((grid - mean) ** 2, 0, weights))


def assert_exact(tree, mean, std):
    assert tree["summary"].sound, tree.attrs["said"]
    np.testing.assert_array_less(np.abs(tree["summary"]["mean"] - mean) / std, 0.2)
    np.testing.assert_allclose(tree["summary"]["std"], std, rtol=0.15)


def assert_withheld(tree):
    assert not tree["summary"].sound
    assert np.isnan(tree["summary"]["mean"]).all()
    assert "updated" not in tree.children
    assert "more runs would help" in tree.attrs["said"]


@pytest.fixture
def threads():
    with ThreadPoolExecutor(1) as executor:
        yield executor


@pytest.fixture
def costly(tmp_path, write, monkeypatch):
    """A study with a budget, of a model that fails in one corner and logs each of its runs."""
    monkeypatch.setenv("CALLS", str(tmp_path / "calls"))
    model = {"kind": "function", "function": f"{write('wave.py', MODEL)}:wave", "vectorised": True}

    def study(observed, **inversion):
        return {
            "model": model | {"times": TIMES.tolist()},
            "parameters": PARAMETERS,
            "predicted": {"members": 12, "design": "sobol"},
            "observed": observed,
            "inversion": {"discrepancy": "none", "batch": 6, **inversion},
        }

    return study


def test_rounds_continue_stop_early_and_serve_new_observations(tmp_path, costly, threads):
    observed, mean, std = record(tmp_path / "first.npz", [0.4, 2.7])
    out = tmp_path / "out"
    short = run(costly(observed, budget=6), out, client=threads)
    assert_withheld(short)

    tree = run(costly(observed, budget=120), out, client=threads)
    assert_exact(tree, mean, std)
    rounds = tree["rounds"]
    added = rounds.sizes["member"]
    assert 6 < added <= 36
    assert tree["emulator/rounds"].thorough[-1]
    np.testing.assert_allclose(tree["emulator/rounds"]["mean"][-1], tree["summary"]["mean"])
    np.testing.assert_array_equal(rounds["round"], np.arange(added) // 6 + 1)
    np.testing.assert_array_equal(rounds.parameters[:6], short["rounds"].parameters)
    assert np.mean(np.abs(rounds.parameters - mean).max("parameter") < 0.3) > 0.5
    assert tree["likelihood"].attrs["predictions"] == "emulator"

    results = Results.of(Store.open(out))
    (table,) = tables.tables(results)
    assert len(table.rows) == added // 6
    assert "has settled" in table.note
    assert len(list(figures.charts(results))) == 3

    observed, mean, std = record(tmp_path / "second.npz", [0.42, 2.68])
    assert_exact(run(costly(observed, budget=added), out, client=threads), mean, std)
    calls = (tmp_path / "calls").read_text().split()
    assert len(calls) == len(set(calls)) == 12 + added

    changed = costly(observed, budget=added)
    changed["model"]["times"] = (TIMES * 1.01).tolist()
    with pytest.raises(InputError, match="would discard"):
        run(changed, out, client=threads)


def test_a_study_stopped_within_a_round_ends_as_if_it_had_not_been(tmp_path, costly, threads):
    study = costly(record(tmp_path / "record.npz", [0.8, 1.9])[0], budget=12)
    whole = run(study, tmp_path / "whole", client=threads)

    def stop(stage, done, total):
        if stage == "rounds" and done == 8:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        execute(plan_study(load_study(study)), Options(tmp_path / "stopped", threads), Observer(stop))
    resumed = run(study, tmp_path / "stopped", client=threads)
    np.testing.assert_array_equal(resumed["rounds"].series, whole["rounds"].series)
    np.testing.assert_array_equal(resumed["likelihood"].draws, whole["likelihood"].draws)


def test_rounds_run_elsewhere_go_out_as_tables_and_come_back_as_files(tmp_path, threads):
    observed, mean, std = record(tmp_path / "record.npz", [0.4, 2.7])
    results = []
    inversion = {"discrepancy": "none", "budget": 20, "batch": 10, "results": results}
    predicted = {"file": save(tmp_path / "runs.npz", design(24))}
    study = {"parameters": PARAMETERS, "predicted": predicted, "observed": observed, "inversion": inversion}
    out = tmp_path / "out"
    assert "round_1.csv" in run(study, out, client=threads).attrs["said"]

    for number in 1, 2:
        table = out / f"round_{number}.csv"
        parameters = pd.read_csv(table)[["rate", "pitch"]].to_numpy()
        series = wave(parameters)
        series[-1] = np.nan
        np.savez(tmp_path / f"{number}.npz", time=TIMES, series=series)
        results.append(tmp_path / f"{number}.npz")
        with pytest.raises(InputError, match=f"name the round's table too.*round_{number}.csv"):
            run(study, out, client=threads)
        results[-1] = {"file": results[-1], "table": table}
        tree = run(study, out, client=threads)

    assert_exact(tree, mean, std)
    assert tree["rounds"]["round"].values.tolist() == [1] * 10 + [2] * 10
    assert not (out / "round_3.csv").exists()

    np.savez(tmp_path / "2.npz", time=TIMES[:-1], series=series[:, :-1])
    with pytest.raises(InputError, match="no values at time 4"):
        run(study, out, client=threads)


@pytest.mark.parametrize("slip", ["columns swapped", "other units", "one mistyped", None])
def test_a_round_whose_parameters_lie_far_outside_the_initial_range_is_refused(tmp_path, slip):
    parameters = design(8)
    parameters[0, 0] = 1.1 * PARAMETERS["rate"]["high"]  # Just outside, which does no harm.
    given = {
        "columns swapped": parameters[:, ::-1],
        "other units": parameters * [0.01, 1],
        "one mistyped": np.vstack([10 * parameters[:1], parameters[1:]]),
    }.get(slip, parameters)
    np.savez(tmp_path / "1.npz", time=TIMES, series=wave(parameters), parameters=given, parameter=[*PARAMETERS])
    study = {
        "parameters": PARAMETERS,
        "predicted": {"file": save(tmp_path / "runs.npz", design(24))},
        "observed": record(tmp_path / "record.npz", [0.4, 2.7])[0],
        "inversion": {"results": [tmp_path / "1.npz"]},
    }
    with pytest.raises(InputError, match=r"1.npz has rate = .* outside the initial range") if slip else nullcontext():
        plan_study(load_study(study))


@pytest.mark.parametrize(
    ("members", "noise", "predictions"), [(3000, 1.0, "members"), (60, NOISE, "emulator"), (5, NOISE, None)]
)
def test_a_file_of_runs_is_emulated_if_it_is_sparse_and_withheld_if_too_sparse(
    tmp_path, threads, members, noise, predictions
):
    observed, mean, std = record(tmp_path / "record.npz", [0.6, 2.2], noise)
    predicted = {"file": save(tmp_path / "runs.npz", design(members))}
    study = {"parameters": PARAMETERS, "predicted": predicted, "observed": observed}
    tree = run(study | {"inversion": {"discrepancy": "none"}}, tmp_path / "out", client=threads)
    if predictions is None:
        assert_withheld(tree)
        return
    assert_exact(tree, mean, std)
    assert tree["emulator/choice"].attrs["predictions"] == tree["likelihood"].attrs["predictions"] == predictions


def test_check_counts_the_rounds_and_what_cannot_work_is_refused(tmp_path, costly):
    observed = record(tmp_path / "record.npz", [0.4, 2.7])[0]
    cost = estimate(plan_study(load_study(costly(observed, budget=20))))
    assert cost.runs == 32
    assert cost.notes == ("Rounds: at most 4 of 6 runs, and 20 runs in all.",)

    runs = save(tmp_path / "runs.npz", design(9))
    other_times = costly(observed, budget=6) | {"predicted": {"file": runs}}
    other_times["model"]["times"] = TIMES[:-1].tolist()
    for study, cause in [
        (costly(observed, budget=6) | {"predicted": {"members": 2}}, "at least 3 predicted members"),
        (costly(observed, results=[runs]), r"leave out the \[model\]"),
        (other_times, "need the same times"),
        (costly(observed, budget=10**6), "budget"),
    ]:
        with pytest.raises(InputError, match=cause):
            plan_study(load_study(study))
