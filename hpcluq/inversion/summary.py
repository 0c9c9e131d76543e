"""What the weights say of each parameter and each event."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hpcluq.analysis import Results
from hpcluq.inversion.estimate import Estimate, Replicates, Resolution
from hpcluq.inversion.findings import small_sample, uninformed
from hpcluq.inversion.maths import marginals
from hpcluq.inversion.maths.events import holds
from hpcluq.inversion.maths.weights import effective_size
from hpcluq.models.distributions import Distribution
from hpcluq.numerics.arrays import Floats, Ints
from hpcluq.store.group import Layout

GRID = 201
INFORMED = 0.2  # The share of a parameter's variance that must be resolved.
LEVELS = {"lower": 0.025, "median": 0.5, "upper": 0.975}


def summarise(
    results: Results, estimate: Estimate, initial: Mapping[str, Distribution], events: Mapping[str, str]
) -> Layout:
    names = results.predicted.parameter_names
    sample = estimate.sample
    values = sample.parameters.T
    truths = results.observed.parameters().T
    weight = sample.weight
    labels = np.zeros(len(weight), int) if sample.cluster is None else sample.cluster
    again = sample.replicates
    rows = [
        _marginal(values[i], truths[i], weight, labels, initial.get(name), again)
        | _resolution(values[i], weight, estimate.resolution, i)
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
    findings = [*estimate.findings, *small_sample(effective_size(weight)), *uninformed(names, rows)]
    variables["sound"] = (), all(finding.sound for finding in findings)
    return Layout(variables, {"findings": [str(finding) for finding in findings]})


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
    others = marginals.with_sharpened(grid, axis(values[again.rows]), again.weights, labels[again.rows])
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


def _resolution(values: Floats, weight: Floats, resolution: Resolution, column: int) -> dict[str, Any]:
    share = resolution.information[column]
    start, stop = resolution.blind[column]
    stretch = {
        "blind_from": start,
        "blind_to": stop,
        "blind_probability": weight @ ((start <= values) & (values <= stop)),
    }
    return {"information": share, "informed": share >= INFORMED, **stretch}
