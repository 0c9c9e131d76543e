"""From a method's estimate to the groups that all methods share."""

import numpy as np

from hpcluq.analysis import Inputs, Results
from hpcluq.engine.job import Job
from hpcluq.engine.stage import Stage
from hpcluq.inversion.estimate import Estimate
from hpcluq.inversion.maths.weights import accept, effective_size
from hpcluq.inversion.method import Method
from hpcluq.inversion.section import InversionSections
from hpcluq.inversion.summary import summarise
from hpcluq.numerics.designs import stream
from hpcluq.store.group import Layout


def conclude(method: Method, sections: InversionSections, inputs: Inputs, job: Job) -> None:
    """Bring `inversion` and `summary` up to date."""
    section = sections.inversion
    assert section
    inversion = Stage("inversion", {"seed": job.seed, "method": method.name, "keep": section.keep}, method.sources)
    initial = {name: str(law) for name, law in inputs.initial.items()}
    summary = Stage("summary", {"events": section.events, "initial": initial}, ["inversion"])
    if all(stage.is_in(job.store) and job.store[stage.name].is_complete() for stage in (inversion, summary)):
        return
    estimate = method.estimate(job, sections, inputs)
    job.whole(inversion, lambda: _weights(estimate, job.seed))
    arguments = Results.of(job.store), estimate, inputs.initial, section.events
    job.whole(summary, lambda: job.submit("summary", summarise, *arguments).result())


def _weights(estimate: Estimate, seed: int) -> Layout:
    variables = {
        "weight": (("member",), estimate.weight),
        "accepted": (("member",), accept(estimate.weight, stream(seed, "accept"))),
        "observation_cluster": (("observation",), estimate.used - np.int16(1)),
        "effective_sample_size": ((), effective_size(estimate.weight)),
    }
    return Layout({**variables, **estimate.variables}, estimate.attributes)
