"""Forecast under one distribution of the parameters: the series first, and then the maps."""

from hpcluq.analysis import Inputs
from hpcluq.emulator.draws import affordable_draws, parameter_draws
from hpcluq.emulator.field import FieldEmulator, emulator_group, fill_with_maps
from hpcluq.emulator.source import PredictorSource
from hpcluq.engine.job import Job
from hpcluq.engine.stage import Stage
from hpcluq.forecast.maps import FieldForecast
from hpcluq.forecast.section import ForecastSection
from hpcluq.forecast.series import forecast_series
from hpcluq.numerics.designs import stream

MOST_DRAWS = 8192  # A 95% quantile is then good to about 2% of a standard deviation, and far better on a Sobol design.


def forecast(section: ForecastSection, inputs: Inputs, distribution: str, job: Job) -> None:
    """There is no updated forecast unless an inversion has given its draws."""
    store = job.store
    source = PredictorSource(inputs)
    names = [field.name for field in inputs.fields]
    needs = [*source.stage_inputs, *map(emulator_group, names)]
    if distribution == "updated":
        if not store["updated"].attributes:
            return
        needs.append("updated")
    settings = {**section.model_dump(), "seed": job.seed, "initial": inputs.initial_settings}
    stage = Stage(f"forecast/{distribution}", settings, needs)
    if stage.is_in(store) and store[stage.name].is_complete():
        return

    predictor = source.load(store)
    parameters = parameter_draws(store, distribution, inputs.initial, MOST_DRAWS, job.seed)
    few = parameters[: affordable_draws(predictor, MOST_DRAWS)]
    rng = stream(job.seed, stage.name)
    layout = job.submit(stage.name, forecast_series, store, predictor, few, section, distribution, rng).result()
    maps = [
        FieldForecast.of(name, FieldEmulator.read(store, name), section, parameters, stream(job.seed, stage.name, name))
        for name in names
    ]
    fill_with_maps(job, stage, layout, maps)
