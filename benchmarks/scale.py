"""Large studies: a million members, growth in each dimension, the approximations' error, and the binned KDE."""

import sys
import tempfile

import common  # isort: skip
import baseline
import numpy as np
from accuracy import oscillator, shipped
from scipy.stats import gaussian_kde

import hpcluq
from hpcluq.inversion.ratio.maths.kde import BinnedKde


def command(**settings):
    overrides = [f"--set={key.replace('__', '.')}={value}" for key, value in settings.items()]
    with tempfile.TemporaryDirectory() as out:
        return common.cost_of_run(common.ROOT / "configs/oscillator.toml", "--out", out, *overrides)


def growth():
    rows, long = [], {"model__channels": '["y", "v"]'}
    for name, key, small, extra in [
        ("Members", "predicted__members", 100_000, {}),
        ("Observations", "observed__members", 10_000, {}),
        ("Times, in two channels", "model__times__count", 5000, long),
    ]:
        for method in "ratio", "likelihood":
            (first, _), (second, peak) = (
                command(**extra, **{key: n}, inversion__method=method) for n in (small, 10 * small)
            )
            rows.append([f"{name}: {small:,} and ten times that", method, f"{first:.1f}, {second:.1f}", f"{peak:.2f}"])
    common.show(["Oscillator study", "Method", "Seconds", "Peak GiB"], rows)


def peer():
    """The filter alone, which is nine tenths of LUQ's pipeline, on the paper's 2,300 series."""
    rng, times = np.random.default_rng(0), np.linspace(1, 6, 501)
    series = oscillator(times, rng.uniform(0.1, 1, (2300, 1)), rng.uniform(0.5, 1, (2300, 1)))
    series[2000:] += rng.normal(0, 0.25, (300, 501))
    seconds = common.best_time(
        lambda: baseline.filter_series(times, series, points=16, tolerance=0.05, knots=(3, 10)), 1
    )[0]
    print(f"{baseline.NAME} filters 2,300 series in {seconds:.0f} s.")


def approximation():
    for name in "oscillator", "selkov":
        study = shipped(name) | {"predicted": {"members": 10_000}}
        with tempfile.TemporaryDirectory() as out:
            quick, exact = (hpcluq.run(study | {"exact": one}, out)["summary"].load() for one in (False, True))
        distances = np.trapezoid(np.abs(quick.updated_density - exact.updated_density), exact.grid)
        print(f"{name}, 10,000 members: the marginals are {distances.round(4)} from the exact methods'.")


def kde():
    rng = np.random.default_rng(0)
    centres, points = (
        np.column_stack([x := rng.normal(size=100_000), x**2 / 2 + rng.gamma(2, size=100_000)]) for _ in "ab"
    )
    exact = gaussian_kde(centres.T)

    def binned():
        grid = BinnedKde.covering(exact.covariance, [centres])
        grid.add(centres)
        return np.exp(grid.smoothed().log_density(points))

    (ours, values), (theirs, truth) = common.best_time(binned), common.best_time(lambda: exact(points.T), 1)
    error = np.abs(values / truth - 1)[truth > 0.01 * truth.max()].max()
    print(f"KDE: {ours * 1e3:.0f} ms, {theirs / ours:,.0f} times SciPy's {theirs:.0f} s, within {error:.2%}.")
    if common.installed("KDEpy"):
        from KDEpy import FFTKDE

        white = centres @ np.linalg.inv(np.linalg.cholesky(exact.covariance)).T
        seconds = common.best_time(lambda: FFTKDE(bw=1).fit(white).evaluate(512))[0]
        print(f"KDEpy, onto a grid of 512 by 512 and with no look-up: {seconds * 1e3:.0f} ms.")


if __name__ == "__main__":
    for part in sys.argv[1:] or ["growth", "peer", "approximation", "kde"]:
        {"growth": growth, "peer": peer, "approximation": approximation, "kde": kde}[part]()
