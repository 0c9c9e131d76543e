"""What the weights say of each parameter and each event."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hpcluq.display.finding import UNSOUND
from hpcluq.engine.job import Job
from hpcluq.engine.stage import Stage
from hpcluq.inversion.bootstrap import Replicates, replicate
from hpcluq.inversion.findings import inversion_findings, uninformed
from hpcluq.inversion.maths import marginals
from hpcluq.inversion.maths.events import holds
from hpcluq.inversion.maths.resolution import blind_stretch, explained
from hpcluq.models.distributions import Distribution
from hpcluq.numerics.arrays import Floats, Ints
from hpcluq.store.group import Layout
from hpcluq.store.store import Store

GRID = 201
INFORMED = 0.2  # The share of a parameter's variance that must be resolved.
LEVELS = {"lower": 0.025, "median": 0.5, "upper": 0.975}


def summarise(job: Job, initial: Mapping[str, Distribution], events: Mapping[str, str]) -> None:
    settings = {"events": events, "initial": {name: str(law) for name, law in initial.items()}}
    stage = Stage("summary", settings, ["inversion"])
    job.whole(stage, lambda: job.submit("summary", _summarise, job.store, initial, events, job.seed).result())


def _summarise(store: Store, initial: Mapping[str, Distribution], events: Mapping[str, str], seed: int) -> Layout:
    names = store["predicted"].read("parameter").tolist()
    values, truths = (store[ensemble].read("parameters").T for ensemble in ("predicted", "observed"))
    weight, by_ratio = store["inversion"].read("weight"), "mean_ratio" in store["inversion"]
    labels = store["dynamics/predicted"].read("cluster") if by_ratio else np.zeros(len(weight), int)
    again = replicate(store, seed)
    rows = [
        _marginal(values[i], truths[i], weight, labels, initial.get(name), again)
        | _resolution(values[i], weight, again, i)
        for i, name in enumerate(names)
    ]
    variables: dict[str, Any] = {"parameter": (("parameter",), names)}
    for key, value in rows[0].items():
        variables[key] = ("parameter", "point")[: 1 + np.ndim(value)], [row[key] for row in rows]
    if events:
        happened = np.array([holds(event, dict(zip(names, values, strict=True))) for event in events.values()])
        variables["event"] = ("event",), list(events)
        variables["probability"] = ("event",), happened @ weight
        variables["initial_probability"] = ("event",), happened.mean(axis=1)
    findings = inversion_findings(store) + uninformed(names, rows)
    variables["sound"] = (), not any(finding.startswith(UNSOUND) for finding in findings)
    return Layout(variables, {"findings": findings})


def _marginal(
    values: Floats, truth: Floats, weight: Floats, labels: Ints, law: Distribution | None, again: Replicates
) -> dict[str, Any]:
    """Densities are per unit of the parameter, though a logarithmic one's are estimated on its logarithm."""
    logarithmic = bool(law and law.logarithmic)
    axis, back = (np.log, np.exp) if logarithmic else (np.asarray, np.asarray)
    low, high = law.support if law else (-np.inf, np.inf)
    low = low if low > (0 if logarithmic else -np.inf) else values.min()
    high = high if high < np.inf else values.max()
    room = 0.0 if high > low else 0.01 * abs(low) or 1.0
    grid = np.linspace(axis(low - room), axis(high + room), GRID)
    per_unit = np.exp(-grid) if logarithmic else 1.0

    before = law.density(back(grid)) / per_unit if law else marginals.density(grid, values)
    estimates = marginals.with_sharpened(grid, axis(values), weight, labels)
    others = marginals.with_sharpened(grid, axis(values[again.members]), again.weights, labels[again.members])
    after, (lower, upper) = estimates[0], marginals.band(estimates, others[..., 1:])
    known = len(truth) > 1 and np.isfinite(truth).all() and not (logarithmic and truth.min() <= 0)
    actual = marginals.density(grid, axis(truth)) if known else np.full(GRID, np.nan)
    mean = weight @ values
    return {
        "mean": mean,
        "std": np.sqrt(weight @ (values - mean) ** 2),
        **dict(zip(LEVELS, marginals.quantiles(values, weight, list(LEVELS.values())), strict=True)),
        "initial_mean": values.mean(),
        "logarithmic": logarithmic,
        "grid": back(grid),
        "initial_density": before * per_unit,
        "updated_density": after * per_unit,
        "updated_density_lower": lower * per_unit,
        "updated_density_upper": upper * per_unit,
        "true_density": actual * per_unit,
        "initial_l1_distance": marginals.l1_distance(grid, before, actual),
        "l1_distance": marginals.l1_distance(grid, after, actual),
    }


def _resolution(values: Floats, weight: Floats, again: Replicates, column: int) -> dict[str, Any]:
    rank, guess = again.ranks[:, column], again.guesses[:, column]
    share, blind = float(np.clip(explained(rank, guess), 0, 1)), blind_stretch(rank, guess)
    start, stop = np.quantile(values[again.members], blind) if blind else (np.nan, np.nan)
    stretch = {
        "blind_from": start,
        "blind_to": stop,
        "blind_probability": weight @ ((start <= values) & (values <= stop)),
    }
    return {"information": share, "informed": share >= INFORMED, **stretch}
