"""From a study's `[predicted]` and `[observed]` sections to ensembles: read the files, and draw the parameters."""

import json
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hpcluq.ensemble.ensemble import Ensemble, check_noise
from hpcluq.ensemble.execute import Executed
from hpcluq.ensemble.member import ProgramRecipe
from hpcluq.ensemble.recipe import Recipe
from hpcluq.ensemble.recorded import Recorded, read_recorded
from hpcluq.ensemble.section import EnsembleSection, EnsembleSections, ObservedSection
from hpcluq.ensemble.simulate import IDENTITY, Simulated
from hpcluq.ensemble.watch import WatchedFile
from hpcluq.errors import InputError
from hpcluq.models.base import Model
from hpcluq.models.distributions import Integer
from hpcluq.models.programs.program import Program
from hpcluq.numerics.designs import unit_design
from hpcluq.readers.parameters import read_parameters
from hpcluq.section import file_digest

MOST_PARAMETER_VALUES = 200_000_000
IDENTITY_VERSION = 2
LARGEST_EXACT_FLOAT = 2**53
TRIED_MEMBERS = 16  # Templates are rendered for up to this many, to find a parameter that changes nothing.
SUPPORT_SLACK = 1e-6  # A file's parameters may be rounded to just outside their range.


@dataclass(frozen=True)
class Draws:
    """The members' parameters, and the settings that decide them."""

    columns: dict[str, NDArray[Any]]  # by name, shape (member,); of an integer type where they are whole numbers
    settings: dict[str, Any]

    @property
    def names(self) -> list[str]:
        return list(self.columns)

    @property
    def whole(self) -> tuple[str, ...]:
        return tuple(name for name, column in self.columns.items() if column.dtype.kind in "iu")

    @property
    def beyond_floats(self) -> dict[str, NDArray[Any]]:
        """The columns of whole numbers that a float would round."""
        columns = {name: self.columns[name] for name in self.whole}
        return {name: column for name, column in columns.items() if (np.abs(column) > LARGEST_EXACT_FLOAT).any()}

    def member(self, index: int) -> dict[str, float]:
        return {name: column[index].item() for name, column in self.columns.items()}

    def sample(self, count: int) -> list[dict[str, float]]:
        """The first members, and those with each parameter's least and greatest value."""
        extremes = [int(pick(column)) for column in self.columns.values() for pick in (np.argmin, np.argmax)]
        members = len(next(iter(self.columns.values())))
        return [self.member(index) for index in dict.fromkeys([*range(min(count, members)), *extremes[:count]])]


def build_ensembles(study: EnsembleSections) -> tuple[Ensemble | None, Ensemble | None]:
    """The predicted and the observed ensemble, where the study has them."""
    if not study.predicted:
        return None, None
    if study.predicted.is_recorded:
        predicted: Ensemble = read_recorded("predicted", study.predicted, list(study.parameters))
        recorded = _recorded_observations(study, predicted.names, predicted.channels)
    else:
        draws = _parameters(study, "predicted", study.predicted, list(study.parameters))
        recorded = _recorded_observations(study, draws.names, None)
        predicted = _simulated(study, "predicted", study.predicted, draws, _typical_covariates(recorded))
    if not study.predicted.members:
        _check_support(study, predicted, study.predicted)
    if recorded or not study.observed:
        return predicted, recorded
    draws = _parameters(study, "observed", study.observed, predicted.names)
    return predicted, _simulated(study, "observed", study.observed, draws, {})


def _recorded_observations(study: EnsembleSections, names: list[str], channels: list[str] | None) -> Recorded | None:
    """`channels` are those of a file of predictions."""
    if not study.observed or not study.observed.is_recorded:
        return None
    if study.model:
        channels = study.model.output_channels
    return read_recorded("observed", study.observed, names, channels or [])


def _typical_covariates(observed: Recorded | None) -> dict[str, float]:
    if not observed:
        return {}
    return {name: float(np.nanmedian(values)) for name, values in observed.covariates.items()}


def _parameters(study: EnsembleSections, name: str, section: EnsembleSection, names: list[str]) -> Draws:
    """`names` are the study's parameters, if they are known yet."""
    if not section.table:
        return _draw(study, name, section, names)
    columns = dict(read_parameters(section.table, names))
    for parameter, law in study.parameters.items():
        if not isinstance(law, Integer):  # Its values are whole only by chance, and Fortran's F10.3 reads 2 as 0.002.
            columns[parameter] = columns[parameter].astype(float)
    return Draws(columns, {"design": "table"})


def _simulated(
    study: EnsembleSections, name: str, section: EnsembleSection, draws: Draws, covariates: dict[str, float]
) -> Simulated:
    assert study.model
    model = study.model.with_covariates(covariates) if covariates else study.model
    model.check(draws.member(0))
    ensemble = simulated_ensemble(name, model, draws, section.noise, study.seed)
    if not isinstance(ensemble, Executed):
        return ensemble
    program = ensemble.recipe.model
    if name == "predicted":
        ensemble = replace(ensemble, idle_parameters=_idle_parameters(program, draws))
    return ensemble.distrusting_older(program.former_fault(draws.member(0)))


def simulated_ensemble(name: str, model: Model, draws: Draws, noise: float | list[float], seed: int) -> Simulated:
    """The members that a model gives at these parameters."""
    names = draws.names
    parameters = np.column_stack(list(draws.columns.values())).astype(float, copy=False)
    settings, former_settings = _settings(model, draws, noise, seed)
    read_by_members = model.watched_files() if isinstance(model, Program) else model.depends
    recipe = Recipe(
        model=model,
        names=names,
        noise=np.asarray(noise),
        seed=seed,
        ensemble=name,
        key=_digest(settings),
        whole=draws.whole,
        beyond_floats=draws.beyond_floats,
        watched=tuple(WatchedFile.of(path) for path in read_by_members),
    )
    if not isinstance(model, Program):
        channels = model.output_channels
        check_noise(name, recipe.noise, channels)
        times = model.output_times
        return Simulated(
            name, times, channels, len(channels), names, parameters, settings, noise, recipe, former_settings
        )

    def as_run(fingerprint: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in fingerprint.items() if key not in model.READING}

    used_seed = seed if _is_seeded(model, names) else None
    key = _digest([IDENTITY_VERSION, as_run(settings["model"]), used_seed, sorted(draws.whole)])
    former_key = _digest([as_run(former_settings["model"]), names])
    stated_times = None if model.times is None else model.output_times
    program = replace(ProgramRecipe(**vars(recipe), former_key=former_key, times=stated_times), key=key)
    return Executed(name, stated_times, None, 1, names, parameters, settings, noise, program, former_settings)


def _settings(
    model: Model, draws: Draws, noise: float | list[float], seed: int
) -> tuple[dict[str, Any], dict[str, Any]]:
    """All that decides the members, as a group states it today and as older groups do."""
    common = {"noise": noise, **draws.settings}
    if draws.settings["design"] != "table" or np.any(noise):
        common["seed"] = seed
    former = {"model": model.former_fingerprint(), "names": draws.names, **common}
    settings = {IDENTITY: IDENTITY_VERSION, "model": model.fingerprint(), "names": sorted(draws.names), **common}
    if draws.settings["design"] == "sobol":  # Each place in the order has its own sequence.
        settings["order"] = draws.names
    if _is_seeded(model, draws.names):
        settings["seed"] = seed
    if draws.whole and isinstance(model, Program):  # A program may read 2 and 2.0 differently.
        settings["whole_numbers"] = sorted(draws.whole)
    if draws.beyond_floats:  # The stored parameters can't show that these have changed.
        settings["large_numbers"] = _digest({name: column.tolist() for name, column in draws.beyond_floats.items()})
    return settings, former


def _is_seeded(model: Model, names: list[str]) -> bool:
    """Whether the members' own seeds may alter them. In a template, a parameter called seed takes their place."""
    return model.uses_seed and not (isinstance(model, Program) and "seed" in names)


def _digest(content: Any) -> str:
    return file_digest(json.dumps(content, sort_keys=True).encode())


def _idle_parameters(model: Program, draws: Draws) -> tuple[str, ...]:
    """Those that change no file. That is an error, unless a template names them or tells members apart without them."""
    idle = model.idle_parameters(draws.sample(TRIED_MEMBERS))
    unnamed = sorted(set(idle) - model.template_names)
    if unnamed and "member" not in model.template_names and not _is_seeded(model, draws.names):
        raise InputError(f"No template uses the parameter '{unnamed[0]}', so it could change nothing.")
    return tuple(idle)


def _draw(study: EnsembleSections, name: str, section: EnsembleSection, names: list[str]) -> Draws:
    """Observations default to the initial distributions."""
    laws = dict(study.parameters)
    if isinstance(section, ObservedSection):
        laws |= section.parameters
    for parameter in names:
        if parameter not in laws:
            raise InputError(f"[{name}] draws members, but no distribution is given for '{parameter}'.")
    members = section.members or 0
    if members * len(names) > MOST_PARAMETER_VALUES:
        raise InputError(f"[{name}] members times parameters is over the limit of {MOST_PARAMETER_VALUES:,}.")
    levels = unit_design(section.design, members, names, study.seed, name)
    columns = {parameter: laws[parameter].quantile(column) for parameter, column in zip(names, levels.T, strict=True)}
    design: str = section.design
    if design == "latin_hypercube":
        design = f"a Latin hypercube of {members}, which can't grow"
    distributions = {parameter: laws[parameter].model_dump(exclude_defaults=True) for parameter in names}
    return Draws(columns, {"design": design, "parameters": distributions})


def _check_support(study: EnsembleSections, ensemble: Ensemble, section: EnsembleSection) -> None:
    """Parameters that a file gives must lie where their initial distributions do."""
    source = section.table or section.file
    for name, column in zip(ensemble.names, ensemble.parameters.T, strict=True):
        if name not in study.parameters:
            continue
        low, high = study.parameters[name].support
        slack = SUPPORT_SLACK * np.abs(column)
        inside = (column + slack >= low) & (column - slack <= high)
        if not inside.all():
            member = inside.argmin()
            raise InputError(
                f"{source}: member {member} has {name} = {column[member]:.6g}, outside its initial "
                f"distribution's range, [{low}, {high}]. Unnamed columns are taken in the order of [parameters]."
            )
