"""A member's draws from Python's global generator are its own, however long it takes, on any Dask worker."""

import random
from contextlib import ExitStack

import numpy as np
import pytest
from conftest import run, uniform
from distributed import Client, LocalCluster

SOURCE = """
import random, time

def f(times, k, seed):
    first = random.random()
    time.sleep(1.2)  # two heartbeats
    return [seed, first, random.random()]
"""


@pytest.mark.parametrize("whose", ["ours", "the user's"])
def test_a_slow_members_draws_follow_from_its_seed(write, tmp_path, whose):
    model = {"kind": "function", "function": f"{write('model.py', SOURCE)}:f", "times": [0, 1, 2], "block": 1}
    study = {"model": model, "parameters": {"k": uniform(0, 1)}, "predicted": {"members": 1}}
    with ExitStack() as stack:
        client = None
        if whose != "ours":
            cluster = stack.enter_context(LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"))
            client = stack.enter_context(Client(cluster, set_as_default=False))
        seed, *draws = run(study, tmp_path / "out", client=client, workers=1)["predicted"].series.values[0]
    expected = random.Random(int(seed))
    np.testing.assert_array_equal(draws, [expected.random(), expected.random()])
