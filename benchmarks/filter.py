"""The spline filter on one core, beside LUQ, on fresh series from the paper's three studies."""

from functools import partial

import common  # isort: skip
import baseline
import numpy as np
from accuracy import burgers

from hpcluq import filter_series
from hpcluq.study.load import load_study

OURS, THEIRS = 2000, 200


def simulated(name, rng):
    study = load_study(common.ROOT / f"configs/{name}.toml")
    parameters = np.column_stack([law.quantile(rng.random(OURS)) for law in study.parameters.values()])
    series = study.model.runner(list(study.parameters))(parameters).series[..., 0]
    noisy = rng.random((OURS, 1)) < study.observed.members / (study.observed.members + study.predicted.members)
    series += noisy * rng.normal(0, study.observed.noise, series.shape)
    times = study.model.output_times
    inside = times >= (study.filter.window or [0])[0] - 1e-9
    return times[inside], series[:, inside], study.filter.model_dump(include={"points", "tolerance", "knots"})


def main():
    rng = np.random.default_rng(1)
    times = np.linspace(0, 5, 501)
    shocks = burgers(times, rng.uniform(0.75, 3, (OURS, 1)), 6.5) + rng.normal(0, 0.025, (OURS, 501))
    studies = {
        "Oscillator": simulated("oscillator", rng),
        "Sel'kov": simulated("selkov", rng),
        "Burgers": (times, shocks, {"points": 500, "tolerance": 0.0125, "knots": (3, 10)}),
    }
    rows = []
    for name, (times, series, settings) in studies.items():
        series = np.ascontiguousarray(series)
        gappy = np.where(rng.random(series.shape) < 0.05, np.nan, series)
        ours, gaps = (common.best_time(partial(filter_series, times, y, **settings))[0] / OURS for y in (series, gappy))
        theirs = common.best_time(partial(baseline.filter_series, times, series[:THEIRS], **settings), 1)[0] / THEIRS
        rows.append([name, f"{theirs * 1e6:,.0f}", f"{ours * 1e6:.1f}", f"{theirs / ours:,.0f}", f"{gaps * 1e6:.1f}"])
    common.show(["Study", f"{baseline.NAME}, µs a series", "hpcluq", "Speed-up", "hpcluq, 5% gaps"], rows)


if __name__ == "__main__":
    main()
