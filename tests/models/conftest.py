import sys

import pytest

from hpcluq.study.load import load_study


@pytest.fixture
def model_of(write, monkeypatch):
    """Makes a checked model with one parameter, k, of a function `f`: its source, or the function itself."""
    monkeypatch.setattr(sys, "path", list(sys.path))

    def model_of(code, kind="function", parameters=("k",), **keys):
        if isinstance(code, str):
            code = f"{write('model.py', code)}:f"
        key = {"function": "function", "ode": "rhs", "pyclaw": "setup"}[kind]
        study = {
            "model": {"kind": kind, key: code, "times": [0, 1], **keys},
            "parameters": {name: {"distribution": "uniform", "low": 0, "high": 1} for name in parameters},
            "predicted": {"members": 1},
        }
        model = load_study(study).model
        model.check(dict.fromkeys(parameters, 0.5))
        return model

    return model_of
