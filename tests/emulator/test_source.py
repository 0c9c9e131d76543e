"""The study's Predictor, as another analysis gets it."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
from conftest import oscillator_exact, shipped

from hpcluq.emulator.source import PredictorSource
from hpcluq.engine.job import Observer
from hpcluq.study.driver import Options, execute
from hpcluq.study.load import load_study
from hpcluq.study.plan import plan_study

TIMES = np.linspace(1, 6, 51)
UNSEEN = np.array([[0.3, 0.8], [0.6, 0.65]])


def predictor_of(study, out):
    plan = plan_study(load_study(study))
    source = PredictorSource(plan.inputs)
    plan = replace(plan, steps=[*plan.steps, *source.steps()])
    with ThreadPoolExecutor(1) as executor:
        store = execute(plan, Options(out, executor), Observer())
    return pickle.loads(pickle.dumps(source.load(store))), store


def test_a_file_of_runs_is_emulated_and_a_quick_model_is_not(tmp_path):
    parameters = np.random.default_rng(0).uniform([0.1, 0.5], [1, 1], (40, 2))
    series = oscillator_exact(TIMES, *parameters.T[..., None])
    series[5] = np.nan
    np.savez(tmp_path / "runs.npz", time=TIMES, series=series, parameters=parameters)
    oscillator = shipped("oscillator")
    truth = oscillator_exact(TIMES, *UNSEEN.T[..., None])[..., None]

    recorded = {"parameters": oscillator["parameters"], "predicted": {"file": tmp_path / "runs.npz"}}
    emulated, store = predictor_of(recorded, tmp_path / "recorded")
    np.testing.assert_allclose(emulated.predict(UNSEEN).series, truth, atol=2e-3)
    assert len(emulated.channels) == 1
    assert emulated.error.modes.shape[1:] == (51, 1)
    assert store.tree()["emulator/series"].attrs["held_out_share"] < 0.02

    quick = recorded | {"model": {"kind": "oscillator", "times": TIMES.tolist()}, "predicted": {"members": 4}}
    model, store = predictor_of(quick, tmp_path / "quick")
    np.testing.assert_allclose(model.predict(UNSEEN).series, truth, atol=1e-2)
    assert model.error is None
    assert "emulator" not in store.tree().children
