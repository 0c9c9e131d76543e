"""What the updated distribution says of each parameter and each event."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from hpcluq.analysis import Results
from hpcluq.inversion import findings
from hpcluq.inversion.densities import Densities, densities_of
from hpcluq.inversion.estimate import Estimate, Resolution, Sample
from hpcluq.inversion.maths.bootstrap import resample_points, resample_sources
from hpcluq.inversion.maths.events import holds
from hpcluq.inversion.maths.weights import effective_size
from hpcluq.models.distributions import Distribution
from hpcluq.numerics.arrays import Floats
from hpcluq.numerics.designs import stream, unit_design
from hpcluq.store.group import Layout, Variables
from hpcluq.store.store import Store

INFORMED = 0.2  # The share of a parameter's variance that must be resolved.
INITIAL_DRAWS = 10_000
NORMAL_SCORES = np.linspace(-8, 8, 161)  # Nodes for a distribution's mean; they reach far into a log-normal's tail.


@dataclass(frozen=True)
class Statistics:
    """One parameter's. The fields are the summary's variables; their defaults are those of a withheld estimate."""

    initial_mean: float
    mean: float = np.nan
    std: float = np.nan
    lower: float = np.nan
    median: float = np.nan
    upper: float = np.nan
    information: float = np.nan
    informed: bool = False
    blind_from: float = np.nan
    blind_to: float = np.nan
    blind_probability: float = np.nan


def summarise(
    results: Results,
    estimate: Estimate,
    draws: Floats | None,
    initial: Mapping[str, Distribution],
    events: Mapping[str, str],
    seed: int,
) -> Layout:
    """The group `summary`. `draws`, shape (draw, parameter), are those of `updated`, or None if it is withheld."""
    names = results.predicted.parameter_names
    members = results.predicted.parameters()
    truth = results.observed.parameters()
    laws = [initial.get(name) for name in names]
    sample = _with_replicates(estimate.sample, seed) if estimate.sample else None
    densities = [
        densities_of(law, members[:, column], sample, column, truth[:, column]) for column, law in enumerate(laws)
    ]
    statistics = [Statistics(_initial_mean(law, members[:, column])) for column, law in enumerate(laws)]
    said = list(estimate.findings)

    if draws is not None:
        resolution = estimate.resolution or Resolution.of_narrowing(
            _initial_draws(initial, names, members, seed), draws
        )
        for column, name in enumerate(names):
            row = _with_estimates(statistics[column], draws[:, column], resolution, column)
            statistics[column] = row
            if not row.informed:
                said.append(findings.uninformed(name))
            elif row.blind_probability > findings.BLIND_PROBABILITY:
                said.append(findings.blind(name, row.blind_from, row.blind_to))

    variables = {"parameter": (("parameter",), names), **_by_parameter(statistics), **_by_parameter(densities)}
    if events:
        variables |= _events(events, names, _initial_draws(initial, names, members, seed), draws)
    variables["sound"] = ((), draws is not None and all(finding.sound for finding in said))
    return Layout(variables, {"findings": [str(finding) for finding in said]})


def is_withheld(store: Store) -> bool:
    """Of a store whose summary is finished."""
    return bool(np.isnan(store["summary"].read("mean")).all())


def _with_replicates(sample: Sample, seed: int) -> Sample:
    if sample.replicates:
        return sample
    rng = stream(seed, "bootstrap")
    if sample.source is not None:
        return replace(sample, replicates=resample_sources(sample.shares, sample.source, rng))
    independence = sample.worth / effective_size(sample.shares)
    return replace(sample, replicates=resample_points(sample.shares, independence, rng))


def _initial_mean(law: Distribution | None, members: Floats) -> float:
    from scipy.special import ndtr

    if law is None:
        return members.mean()
    return np.average(law.quantile(ndtr(NORMAL_SCORES)), weights=np.exp(-0.5 * NORMAL_SCORES**2))


def _initial_draws(initial: Mapping[str, Distribution], names: list[str], members: Floats, seed: int) -> Floats:
    """Shape (draw, parameter). The members may be few, or drawn otherwise, so they serve only if nothing is stated."""
    if not initial:
        return members
    levels = unit_design("latin_hypercube", INITIAL_DRAWS, names, seed, "initial")
    return np.column_stack([initial[name].quantile(column) for name, column in zip(names, levels.T, strict=True)])


def _with_estimates(row: Statistics, draws: Floats, resolution: Resolution, column: int) -> Statistics:
    lower, upper = np.quantile(draws, findings.INTERVAL)
    blind_from, blind_to = resolution.blind_stretch(column)
    return Statistics(
        initial_mean=row.initial_mean,
        mean=draws.mean(),
        std=draws.std(),
        lower=lower,
        median=float(np.median(draws)),
        upper=upper,
        information=resolution.information[column],
        informed=resolution.information[column] >= INFORMED,
        blind_from=blind_from,
        blind_to=blind_to,
        blind_probability=((blind_from <= draws) & (draws <= blind_to)).mean(),
    )


def _by_parameter(rows: Sequence[Statistics] | Sequence[Densities]) -> Variables:
    """A variable for each field."""
    variables = {}
    for field in fields(rows[0]):
        values = np.array([getattr(row, field.name) for row in rows])
        variables[field.name] = (("parameter", "point")[: values.ndim], values)
    return variables


def _events(events: Mapping[str, str], names: list[str], initial: Floats, draws: Floats | None) -> Variables:
    def probabilities(parameters: Floats | None) -> list[float]:
        if parameters is None:
            return [np.nan] * len(events)
        by_name = dict(zip(names, parameters.T, strict=True))
        return [holds(condition, by_name).mean() for condition in events.values()]

    return {
        "event": (("event",), list(events)),
        "probability": (("event",), probabilities(draws)),
        "initial_probability": (("event",), probabilities(initial)),
    }
