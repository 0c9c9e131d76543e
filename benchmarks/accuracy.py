"""The paper's distance between the updated and the true marginals: medians over ten seeds."""

import tempfile
import tomllib

import common  # isort: skip
import numpy as np

import hpcluq


def burgers(times, a, x):
    """The exact solution of the paper's shock problem, at the point x."""
    left, right = 3.25 - a + 1.5 * times, 3.25 + a + times
    with np.errstate(all="ignore"):
        ramp = np.clip(1.5 - 0.5 * (x - left) / (right - left), 1.0, 1.5)
    return np.where(times < 4 * a, ramp, np.where(x < 3.25 + 1.25 * times, 1.5, 1.0))


def burgers_study(x, window):
    a = {"low": 0.75, "high": 3.0}
    times = {"start": 0, "stop": 10, "count": 1000}
    model = {"kind": "function", "function": f"{__file__}:burgers", "vectorised": True, "constants": {"x": x}}
    return {
        "model": {**model, "times": times},
        "parameters": {"a": {"distribution": "uniform", **a}},
        "predicted": {"members": 1000, "noise": 0.025},
        "observed": {
            "members": 500,
            "noise": 0.025,
            "parameters": {"a": {"distribution": "beta", "a": 2, "b": 2, **a}},
        },
        "filter": {"window": window, "points": 500, "tolerance": 0.0125, "knots": [3, 10]},
        "dynamics": {"clusters": 2},
        "inversion": {},
    }


def main():
    studies = {
        name: tomllib.loads((common.ROOT / f"configs/{name}.toml").read_text()) for name in ("oscillator", "selkov")
    }
    studies |= {"Burgers, x = 6.5": burgers_study(6.5, [0, 5]), "Burgers, x = 9.5": burgers_study(9.5, [2.5, 7.5])}
    rows = []
    for name, study in studies.items():
        distances = []
        for seed in range(100, 110):
            with tempfile.TemporaryDirectory() as out, common.quiet():
                distances.append(hpcluq.run({**study, "seed": seed}, out)["summary"].l1_distance.to_numpy())
        for parameter, column in zip(study["parameters"], np.transpose(distances), strict=True):
            rows.append([name, parameter, f"{np.median(column):.3f}", f"{column.max():.3f}"])
    common.show(["Study", "Parameter", "Median", "Worst"], rows)


if __name__ == "__main__":
    main()
