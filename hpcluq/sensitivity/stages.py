"""Estimate Sobol indices on several independent designs, side by side, and store them with their intervals."""

from dataclasses import replace

import numpy as np

from hpcluq.analysis import Inputs
from hpcluq.emulator.field import FOLDS, FieldEmulator, emulator_group, fill_with_maps
from hpcluq.emulator.source import PredictorSource
from hpcluq.engine.job import Job
from hpcluq.engine.stage import Stage
from hpcluq.sensitivity.maps import FieldIndices, field_replicate
from hpcluq.sensitivity.series import MOST_UNEXPLAINED, run_replicate, series_indices, withheld_finding

NAME = "sensitivity"


def estimate_indices(inputs: Inputs, job: Job) -> None:
    """There is a design for each fold of the emulator's jackknife."""
    store = job.store
    source = PredictorSource(inputs)
    needs = [*source.stage_inputs, *(emulator_group(field.name) for field in inputs.fields)]
    stage = Stage(NAME, {"seed": job.seed, "initial": inputs.initial_settings}, needs)
    if stage.is_in(store) and store[NAME].is_complete():
        return

    predictor = source.load(store)
    replicates = job.map(NAME, run_replicate, [(store, predictor, inputs.initial, job.seed, n) for n in range(FOLDS)])
    layout = series_indices(replicates, predictor, list(inputs.initial))
    findings = list(layout.attributes["findings"])
    maps = []
    for field in inputs.fields:
        emulator = FieldEmulator.read(store, field.name)
        covariances = job.map(NAME, field_replicate, [(emulator, inputs.initial, job.seed, n) for n in range(FOLDS)])
        maps.append(FieldIndices(field.name, emulator, np.array(covariances)))
        if maps[-1].unexplained > MOST_UNEXPLAINED:
            findings.append(str(withheld_finding(field.name, min(maps[-1].unexplained, 1.0))))
    fill_with_maps(job, stage, replace(layout, attributes={"findings": findings}), maps)
