"""From a study's `[predicted]` and `[observed]` sections to ensembles: read the files, and draw the parameters."""

import json
from typing import Any

import numpy as np

from hpcluq.errors import InputError
from hpcluq.models.program import Program
from hpcluq.numerics.arrays import Floats
from hpcluq.numerics.designs import unit_design
from hpcluq.readers.parameters import read_parameters
from hpcluq.readers.series import read_series
from hpcluq.section import file_digest
from hpcluq.stages.block import Recipe
from hpcluq.stages.ensemble import Ensemble, check_noise
from hpcluq.stages.execute import Executed
from hpcluq.stages.ingest import Recorded
from hpcluq.stages.member import ProgramRecipe
from hpcluq.stages.simulate import Simulated
from hpcluq.study.schema import EnsembleSection, ObservedSection, Study

MOST_PARAMETER_VALUES = 200_000_000


def build_ensemble(study: Study, name: str, section: EnsembleSection, names: list[str]) -> Ensemble:
    """`names` are the parameters, if they are known yet."""
    ensemble = (_recorded if section.file else _simulated)(study, name, section, names)
    if name == "predicted" and not section.members:
        _check_support(study, ensemble, section)
    return ensemble


def _recorded(study: Study, name: str, section: EnsembleSection, names: list[str]) -> Recorded:
    assert section.file
    how: dict[str, Any] = section.model_dump(mode="json", include={"variable", "columns", "timezone"})
    found = read_series(section.file, names, **how)
    members, _, channels = found.series.shape
    values = read_parameters(section.table, names) if section.table else found.parameters
    names = names or list(values)
    if name == "predicted" and (not names or values.keys() != set(names)):
        raise InputError(
            f'{section.file} does not give each series\' parameters. Add table = "parameters.csv" to [predicted], '
            "with a column for each parameter, and a row for each series in the same order."
        )
    for column in values.values():
        if column.shape != (members,):
            raise InputError(f"{section.file} has {members} series, but there are parameters for {len(column)}.")
    parameters = np.column_stack([values.get(parameter, np.full(members, np.nan)) for parameter in names])
    digests = [file_digest(path) for path in (section.file, section.table) if path]
    settings = {"files": digests, **how, "parameters": names}
    return Recorded(
        name, found.times, found.channels, channels, names, parameters, settings, found.series, found.labels
    )


def _simulated(study: Study, name: str, section: EnsembleSection, names: list[str]) -> Simulated:
    model = study.model
    assert model
    if section.table:
        values, drawn = read_parameters(section.table, names), {"design": "table"}
    else:
        values, drawn = _draw(study, name, section, names)
    names, parameters = list(values), np.column_stack(list(values.values()))
    model.check(dict(zip(names, parameters[0].tolist(), strict=True)))

    noise = np.asarray(section.noise)
    seed = {"seed": study.seed} if section.members or noise.any() else {}
    settings: dict[str, Any] = {"model": model.fingerprint(), "names": names, "noise": section.noise, **seed, **drawn}
    if isinstance(model, Program):
        seen = {key: value for key, value in settings["model"].items() if key not in model.READING}
        key = file_digest(json.dumps([seen, names], sort_keys=True).encode())
        times = None if model.times is None else model.output_times
        program = ProgramRecipe(
            model=model, names=names, noise=noise, seed=study.seed, ensemble=name, key=key, times=times
        )
        return Executed(name, times, None, 1, names, parameters, settings, program)
    channels = model.output_channels
    check_noise(name, noise, channels)
    recipe = Recipe(model, names, noise, study.seed, name)
    return Simulated(name, model.output_times, channels, len(channels), names, parameters, settings, recipe)


def _draw(
    study: Study, name: str, section: EnsembleSection, names: list[str]
) -> tuple[dict[str, Floats], dict[str, Any]]:
    """The members' parameters, and the settings that decide them. Observations default to the initial distributions."""
    laws = study.parameters | (section.parameters if isinstance(section, ObservedSection) else {})
    if lacking := [parameter for parameter in names if parameter not in laws]:
        raise InputError(f"[{name}] draws members, but no distribution is given for '{lacking[0]}'.")
    members = section.members or 0
    if members * len(names) > MOST_PARAMETER_VALUES:
        raise InputError(f"[{name}] members times parameters is over the limit of {MOST_PARAMETER_VALUES:,}.")
    levels = unit_design(section.design, members, names, study.seed, name)
    values = {parameter: laws[parameter].quantile(column) for parameter, column in zip(names, levels.T, strict=True)}
    design = (
        f"a Latin hypercube of {members}, which can't grow" if section.design == "latin_hypercube" else section.design
    )
    return values, {
        "design": design,
        "parameters": {name: laws[name].model_dump(exclude_defaults=True) for name in names},
    }


def _check_support(study: Study, ensemble: Ensemble, section: EnsembleSection) -> None:
    source = section.table or section.file
    for name, column in zip(ensemble.names, ensemble.parameters.T, strict=True):
        low, high = study.parameters[name].support if study.parameters else (-np.inf, np.inf)
        slack = 1e-6 * np.abs(column)
        if not (inside := (column + slack >= low) & (column - slack <= high)).all():
            raise InputError(
                f"{source}: member {inside.argmin()} has {name} = {column[inside.argmin()]:.6g}, outside its initial "
                f"distribution's range, [{low}, {high}]. Unnamed columns are taken in the order of [parameters]."
            )
