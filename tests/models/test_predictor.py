"""A quick model as a Predictor."""

import pickle

import numpy as np

from hpcluq.models.function import FunctionModel
from hpcluq.models.ode.model import Oscillator
from hpcluq.models.predictor import ModelPredictor, is_quick


def powers(times, order, dose):
    return dose * np.array([1.0, 10.0, 100.0])[order] * times


def test_covariates_and_whole_numbers_reach_the_model_on_a_worker():
    model = FunctionModel(kind="function", function=powers, vectorised=True, times=[1.0, 2.0])
    predictor = ModelPredictor(model, ["order"], ["dose"], ["order"])
    arguments = np.array([[0.0], [2.0]]), np.array([[3.0], [5.0]])
    predictor.predict(*arguments)
    prediction = pickle.loads(pickle.dumps(predictor)).predict(*arguments)
    np.testing.assert_array_equal(prediction.series[..., 0], [[3, 6], [500, 1000]])


def test_only_compiled_and_vectorised_models_are_quick():
    assert is_quick(Oscillator(kind="oscillator", times=[1.0]))
    assert not is_quick(Oscillator(kind="oscillator", times=[1.0], solver="stiff"))
    assert not is_quick(FunctionModel(kind="function", function=powers, times=[1.0]))
    assert not is_quick(None)
