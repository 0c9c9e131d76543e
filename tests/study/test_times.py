import tomllib

import pytest

from hpcluq import InputError
from hpcluq.study.load import load_study

MARCH = 1709251200  # 2024-03-01 00:00 UTC


def model_with(times):
    model = {"kind": "function", "function": lambda times, k: k * times, **tomllib.loads(f"times = {times}")}
    parameters = {"k": {"distribution": "normal", "mean": 0, "std": 1}}
    return load_study({"model": model, "parameters": parameters, "predicted": {"members": 1}}).model


@pytest.mark.parametrize(
    "times", ["{ start = 2024-03-01, stop = 2024-03-02, count = 2 }", "[2024-03-01, 2024-03-01T19:00:00-05:00]"]
)
def test_times_may_be_dates(times):
    assert model_with(times).output_times.tolist() == [MARCH, MARCH + 86400]


def test_a_fault_is_told_at_its_own_key():
    with pytest.raises(InputError, match=r"model\.times: the times must strictly increase"):
        model_with("[2, 1]")
