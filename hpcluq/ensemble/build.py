"""From a study's `[predicted]` and `[observed]` sections to ensembles: read the files, and draw the parameters."""

import json
from typing import Any

import numpy as np

from hpcluq.ensemble.block import Recipe
from hpcluq.ensemble.ensemble import Ensemble, check_noise
from hpcluq.ensemble.execute import Executed
from hpcluq.ensemble.member import ProgramRecipe
from hpcluq.ensemble.recorded import read_recorded
from hpcluq.ensemble.section import EnsembleSection, EnsembleSections, ObservedSection
from hpcluq.ensemble.simulate import Simulated
from hpcluq.errors import InputError
from hpcluq.models.programs.program import Program
from hpcluq.numerics.arrays import Floats
from hpcluq.numerics.designs import unit_design
from hpcluq.readers.parameters import read_parameters
from hpcluq.section import file_digest

MOST_PARAMETER_VALUES = 200_000_000


def build_ensembles(study: EnsembleSections) -> tuple[Ensemble | None, Ensemble | None]:
    """The predicted and the observed ensemble, where the study has them."""
    if not study.predicted:
        return None, None
    predicted = _build(study, "predicted", study.predicted, list(study.parameters), [])
    if not study.predicted.members:
        _check_support(study, predicted, study.predicted)
    if not study.observed:
        return predicted, None
    channels = study.model.output_channels if study.model else predicted.channels
    return predicted, _build(study, "observed", study.observed, predicted.names, channels or [])


def _build(
    study: EnsembleSections, name: str, section: EnsembleSection, names: list[str], channels: list[str]
) -> Ensemble:
    """`names` are the parameters, and `channels` those that are predicted, if they are known yet."""
    if section.is_recorded:
        return read_recorded(name, section, names, channels)
    return _simulated(study, name, section, names)


def _simulated(study: EnsembleSections, name: str, section: EnsembleSection, names: list[str]) -> Simulated:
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
        return Executed(name, times, None, 1, names, parameters, settings, section.noise, program)
    channels = model.output_channels
    check_noise(name, noise, channels)
    recipe = Recipe(model, names, noise, study.seed, name)
    return Simulated(
        name, model.output_times, channels, len(channels), names, parameters, settings, section.noise, recipe
    )


def _draw(
    study: EnsembleSections, name: str, section: EnsembleSection, names: list[str]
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


def _check_support(study: EnsembleSections, ensemble: Ensemble, section: EnsembleSection) -> None:
    source = section.table or section.file
    for name, column in zip(ensemble.names, ensemble.parameters.T, strict=True):
        low, high = study.parameters[name].support if study.parameters else (-np.inf, np.inf)
        slack = 1e-6 * np.abs(column)
        if not (inside := (column + slack >= low) & (column - slack <= high)).all():
            raise InputError(
                f"{source}: member {inside.argmin()} has {name} = {column[inside.argmin()]:.6g}, outside its initial "
                f"distribution's range, [{low}, {high}]. Unnamed columns are taken in the order of [parameters]."
            )
