import random

import numpy as np
import pytest

IMPORTS = "import random, numpy as np\n"
SOURCES = {
    "numpy's global": "def f(times, k): return k * times + np.random.normal()",
    "python's global": "def f(times, k): return k * times + random.gauss(0, 1)",
    "made unseeded": "def f(times, k): return k * times + np.random.default_rng().normal()",
    "seed": "def f(times, k, seed): return k * times + np.random.default_rng(seed).normal()",
    "rng": "def f(times, k, rng=None): return k * times + rng.normal()",
    "a module's": "RNG = np.random.default_rng(42)\ndef f(times, k): return k * times + RNG.normal()",
    "a default": "def f(times, k, r=np.random.RandomState(1)): return k * times + r.normal()",
    "an object's": """
class Noise:
    def __init__(self): self.source = random.Random(3)
    def draw(self): return self.source.gauss(0, 1)
noise = Noise()
def f(times, k): return k * times + noise.draw()""",
    "numba's": """
import numba
@numba.njit
def draw(): return np.random.normal()
def f(times, k): return k * times + draw()""",
}


@pytest.mark.parametrize("vectorised", [False, True])
@pytest.mark.parametrize("generator", SOURCES)
def test_members_repeat_and_are_independent_in_any_batches(model_of, generator, vectorised):
    model = model_of(IMPORTS + SOURCES[generator], vectorised=vectorised)
    assert model.uses_seed
    run = model.runner(["k"])
    parameters = np.zeros((400, 1))
    seeds = np.arange(1, 401)
    draws = run(parameters, seeds).series[:, 0, 0]
    np.testing.assert_array_equal(
        run(parameters[:7], seeds[[9, 3, 300, 4, 5, 6, 0]]).series[:, 0, 0], draws[[9, 3, 300, 4, 5, 6, 0]]
    )
    assert len(set(draws)) == 400
    assert (draws.mean(), draws.std()) == pytest.approx((0, 1), abs=0.17)
    assert abs(np.corrcoef(draws[1:], draws[:-1])[0, 1]) < 0.17


def test_a_members_generators_differ_from_each_other(model_of):
    source = """
A = np.random.default_rng(1)
B = np.random.default_rng(1)
def f(times, k, seed, rng):
    made = [np.random.default_rng(), np.random.default_rng(), np.random.default_rng(seed)]
    return [generator.random() for generator in (A, B, rng, random, np.random, *made)]"""
    series = model_of(IMPORTS + source, times=list(range(8))).runner(["k"])(np.zeros((2, 1)), np.array([1, 2])).series
    assert len(np.unique(series)) == 16


def test_the_callers_own_random_numbers_are_left_alone(model_of):
    run = model_of(IMPORTS + "def f(times, k): return [np.random.random(), random.random()]").runner(["k"])
    np.random.seed(5)
    random.seed(5)
    series = run(np.array([[1.0], [2.0], [1.0]])).series[..., 0]
    assert (np.random.random(), random.random()) == (np.random.RandomState(5).random(), random.Random(5).random())
    assert np.random.default_rng().random() != np.random.default_rng().random()
    assert (series[0] == series[2]).all()
    assert (series[0] != series[1]).all()


@pytest.mark.parametrize(("argument", "constants"), [("seed=12", {}), ("seed", {"seed": 12})])
def test_a_seed_that_has_a_value_keeps_it(model_of, argument, constants):
    model = model_of(f"def f(times, k, {argument}): return seed + times", constants=constants)
    assert not model.uses_seed
    assert model.runner(["k"])(np.ones((1, 1)), np.array([99])).series[0, 0, 0] == 12


def test_a_member_that_replaces_the_global_generator_leaves_the_next_its_own_numbers(model_of):
    source = """
def f(times, k):
    numbers = np.random.random(2)
    np.random.set_bit_generator(np.random.PCG64(0))
    return numbers
"""
    run = model_of(IMPORTS + source).runner(["k"])
    together = run(np.zeros((2, 1)), np.array([1, 2])).series
    np.testing.assert_array_equal(together[1:], run(np.zeros((1, 1)), np.array([2])).series)
