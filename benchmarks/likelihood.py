"""Whether the likelihood is right: against exact answers, and by how often its intervals hold a hidden truth.

Usage: python benchmarks/likelihood.py [exact] [coverage] [scaling] [--truths N] [--seed N]

It calls the inference that `hpcluq run` calls, without a store, as a thousand whole runs would take an hour.
"""

import argparse
import time
import tracemalloc
from dataclasses import dataclass

import common  # isort: skip
import numpy as np
from scipy import stats
from scipy.optimize import minimize

from hpcluq.inversion.likelihood.inference import infer
from hpcluq.inversion.likelihood.maths.errors import ERRORS
from hpcluq.inversion.likelihood.maths.observations import Observations
from hpcluq.inversion.likelihood.maths.scores import NormalScores
from hpcluq.inversion.likelihood.problem import Problem
from hpcluq.models.predictor import Prediction


@dataclass
class Formula:
    """A vectorised function as a Predictor, with its initial distribution."""

    function: object
    times: np.ndarray
    laws: list
    channels: tuple = ("y",)
    error = None

    def predict(self, parameters, covariates=None):
        series = np.atleast_3d(self.function(self.times, *parameters.T[:, :, None]))
        return Prediction(series, np.empty((len(parameters), 0)))

    def draw(self, count, rng):
        return np.column_stack([law.rvs(count, random_state=rng) for law in self.laws])

    def infer(self, observed, seed, noise=0.0, errors="normal", discrepancy=True, rough=False):
        initial = NormalScores.of_quantiles([law.ppf for law in self.laws], [law.support() for law in self.laws])
        observations = Observations.on_grid(self.times, observed)
        stated = np.full(len(self.channels), noise)
        problem = Problem(observations, initial, ERRORS[errors], stated, discrepancy, np.zeros(len(initial), bool))
        return infer(self, problem, seed, rough).parameters


def wave(t, a, k):
    return a * np.exp(-k * t) * np.cos(2 * t)


def outbreak(t, size, peak):
    return size * (0.05 + np.exp(-((t - peak) ** 2) / 2))


SLOPE = Formula(lambda t, a: a * t, np.linspace(0, 1, 21), [stats.uniform(0, 2)])
LINE = Formula(lambda t, a, b: a + b * t, np.linspace(0, 1, 21), [stats.norm(0, 1), stats.norm(0, 1)])
WAVE = Formula(wave, np.linspace(0, 5, 60), [stats.uniform(1, 2), stats.uniform(0.1, 1)])
DECAY = Formula(lambda t, a, k: a * np.exp(-k * t), np.linspace(0, 5, 60), [stats.uniform(1, 2), stats.uniform(0.3, 1)])
OUTBREAK = Formula(outbreak, np.linspace(0, 8, 30), [stats.uniform(20, 60), stats.uniform(3, 2)])


def exact(options):
    design = np.column_stack([np.ones(21), LINE.times])
    records = []
    populations = []
    for seed in range(options.seed, options.seed + 10):
        rng = np.random.default_rng(seed)
        observed = design @ rng.normal(size=2) + rng.normal(0, 0.1, 21)
        covariance = np.linalg.inv(np.eye(2) + design.T @ design / 0.01)
        mean = covariance @ design.T @ observed / 0.01
        std = np.sqrt(np.diag(covariance))
        draws = LINE.infer(observed[None, :, None], seed, 0.1, discrepancy=False)
        records.append([np.abs(draws.mean(axis=0) - mean) / std, np.abs(draws.std(axis=0) / std - 1)])

        observed = rng.normal([0.5, -0.3], [0.2, 0.3], (200, 2)) @ design.T + rng.normal(0, 0.3, (200, 21))
        mean, std = mixed_model(design, observed)
        draws = LINE.infer(observed[..., None], seed, discrepancy=False)
        populations.append([np.abs(draws.mean(axis=0) - mean) / std, np.abs(draws.std(axis=0) / std - 1)])
    rows = [
        [name, *(f"{error:.3f}" for error in np.max(errors, axis=(0, 2)))]
        for name, errors in [("One record", records), ("200 series", populations)]
    ]
    common.show(["Linear model, worst of 10 seeds", "Mean's error, in spreads", "Spread's error"], rows)

    rows = []
    for name, model in [("Slope", SLOPE), ("Wave", WAVE), ("Decay", DECAY), ("Line with an intercept", LINE)]:
        ratios = []
        for seed in range(options.seed, options.seed + 20):
            rng = np.random.default_rng(seed)
            clean = model.predict(model.draw(1, rng)).series
            observed = clean + rng.normal(0, 0.1, clean.shape)
            draws = [model.infer(observed, seed, 0.1, discrepancy=auto, rough=True) for auto in (True, False)]
            widths = np.ptp(np.quantile(draws, [0.025, 0.975], axis=1), axis=0)
            ratios.append([*(widths[0] / widths[1]), *(draws[0].std(axis=0) / draws[1].std(axis=0))])
        interval, std = np.median(ratios, axis=0).reshape(2, -1)
        rows.append([name, *(", ".join(f"{ratio:.2f}" for ratio in part) for part in (interval, std))])
    common.show(["White noise: by default, over with no discrepancy; median of 20", "95% interval", "Std"], rows)


def mixed_model(design, observed):
    """The mean and the spread of the maximum-likelihood fit."""

    def cost(x):
        factor = np.array([[x[2], 0], [x[3], x[4]]])
        covariance = design @ factor @ factor.T @ design.T + x[5] ** 2 * np.eye(len(design))
        return -stats.multivariate_normal(design @ x[:2], covariance).logpdf(observed).sum()

    x = minimize(cost, [0.5, -0.3, 0.2, 0, 0.3, 0.3], method="L-BFGS-B", bounds=[(-2, 2)] * 5 + [(0.1, 1)]).x
    return x[:2], np.array([abs(x[2]), np.hypot(x[3], x[4])])


def slow(rng, shape, memory):
    """Noise of variance 1 whose correlation falls by `memory` at each step."""
    noise = rng.normal(size=shape)
    for step in range(1, shape[1]):
        noise[:, step] = memory * noise[:, step - 1] + np.sqrt(1 - memory**2) * noise[:, step]
    return noise


def white(rng, clean):
    return clean + rng.normal(0, 0.1, clean.shape)


def offset(rng, clean):
    return white(rng, clean) + rng.normal(0, 0.15)


def correlated(rng, clean):
    return clean + 0.1 * slow(rng, clean.shape, 0.85)


def both(rng, clean):
    return offset(rng, clean) + 0.1 * slow(rng, clean.shape, 0.85)


CASES = {
    "White": (WAVE, white, {}),
    "White, stated": (DECAY, white, {"noise": 0.1}),
    "Offset": (DECAY, offset, {}),
    "Offset, 21 values": (SLOPE, offset, {"noise": 0.1}),
    "Correlated": (WAVE, correlated, {}),
    "Correlated, stated": (DECAY, correlated, {"noise": 0.1}),
    "Offset and correlated": (WAVE, both, {}),
    "Offset and correlated, stated": (DECAY, both, {"noise": 0.1}),
    "Offset and correlated, 21 values": (SLOPE, both, {}),
    "Lognormal": (DECAY, lambda rng, clean: clean * rng.lognormal(0, 0.3, clean.shape), {"errors": "lognormal"}),
    "Proportional": (DECAY, lambda rng, clean: clean * rng.normal(1, 0.2, clean.shape), {"errors": "proportional"}),
    "Poisson counts": (OUTBREAK, lambda rng, clean: rng.poisson(clean), {"errors": "counts"}),
    "Dispersed counts": (OUTBREAK, lambda rng, clean: rng.negative_binomial(5, 5 / (5 + clean)), {"errors": "counts"}),
}


def coverage(options):
    rows = []
    for name, (model, observe, keys) in CASES.items():
        if options.only and options.only not in name:
            continue
        held = []
        for seed in range(options.seed, options.seed + options.truths):
            rng = np.random.default_rng(seed)
            truth = model.draw(1, rng)
            observed = observe(rng, model.predict(truth).series).astype(float)
            lower, upper = np.quantile(model.infer(observed, seed, rough=options.rough, **keys), [0.025, 0.975], axis=0)
            held.append((lower <= truth[0]) & (truth[0] <= upper))
        rows.append([name, ", ".join(f"{share:.1%}" for share in np.mean(held, axis=0))])
    common.show([f"Errors, {options.truths} truths", "Each parameter's 95% interval holds it"], rows)


def scaling(options):
    def measure(series, times, channels):
        phases = np.linspace(0, 1, channels)
        model = Formula(
            lambda t, a, k: wave(t, a, k)[..., None] * (1 + phases), np.linspace(0, 5, times), WAVE.laws, phases
        )
        rng = np.random.default_rng(options.seed)
        observed = white(rng, model.predict(model.draw(series, rng)).series)
        began = time.process_time()
        model.infer(observed, options.seed)
        seconds = time.process_time() - began
        tracemalloc.start()
        model.infer(observed, options.seed, rough=True)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return np.array([seconds, peak / 2**20])

    measure(1, 20, 1)  # To load the compiled filter.
    rows = []
    for name, small, large in [
        ("One record: 300, 3,000 times", (1, 300, 1), (1, 3000, 1)),
        ("One record: 2, 20 channels", (1, 50, 2), (1, 50, 20)),
        ("One record: 100, 1,000 channels", (1, 50, 100), (1, 50, 1000)),
        ("100, 1,000 series", (100, 50, 1), (1000, 50, 1)),
        ("100 series: 100, 1,000 times", (100, 100, 1), (100, 1000, 1)),
        ("100 series: 2, 20 channels", (100, 50, 2), (100, 50, 20)),
    ]:
        pairs = zip(measure(*small), measure(*large), strict=True)
        rows.append([name, *(f"{before:.1f}, {after:.1f} ({after / before:.1f}x)" for before, after in pairs)])
    common.show(["Size", "CPU seconds", "MiB"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", default=["exact", "coverage", "scaling"])
    parser.add_argument("--truths", type=int, default=200)
    parser.add_argument("--seed", type=int, default=5000, help="The prior was tuned on seeds below 1,000.")
    parser.add_argument("--only", help="Coverage for the cases whose names hold this.")
    parser.add_argument("--rough", action="store_true", help="Coverage from an eighth of the draws.")
    arguments = parser.parse_args()
    for part in arguments.parts:
        {"exact": exact, "coverage": coverage, "scaling": scaling}[part](arguments)
