"""The likelihood as a method of inversion, by reweighting the members."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from hpcluq.analysis import Inputs, Results
from hpcluq.display.finding import Finding
from hpcluq.display.table import Table
from hpcluq.engine.job import Job
from hpcluq.engine.stage import Step
from hpcluq.inversion.estimate import Estimate, Replicates, Resolution, Sample
from hpcluq.inversion.likelihood.maths import reweighting
from hpcluq.inversion.likelihood.stages import BIAS, BIAS_SHARE, assess, learn_frame, project, weigh_by_likelihood
from hpcluq.inversion.maths.bootstrap import MOST_MEMBERS, MOST_OBSERVATIONS, resampled_shares
from hpcluq.inversion.method import Method
from hpcluq.inversion.ratio.coverage import check_coverage, used_observations
from hpcluq.inversion.ratio.findings import series_findings
from hpcluq.inversion.ratio.learning import learning_cost, learning_steps
from hpcluq.inversion.section import InversionSections
from hpcluq.inversion.tables import sample_size
from hpcluq.numerics.arrays import Floats, at_most
from hpcluq.numerics.designs import stream


def _stages(sections: InversionSections, inputs: Inputs) -> Iterator[Step]:
    assert inputs.observed
    yield from learning_steps(sections, inputs)
    yield Step("coverage", lambda job: check_coverage(job, Results.of(job.store)))
    yield Step("likelihood", partial(learn_frame, noise=inputs.observed.noise))
    for ensemble in inputs.ensembles:
        yield Step(f"likelihood/{ensemble.name}", partial(project, ensemble=ensemble.name))


def _estimate(job: Job, sections: InversionSections, inputs: Inputs) -> Estimate:
    assert sections.inversion
    keep = sections.inversion.keep
    weight, noise = weigh_by_likelihood(job, keep)
    return job.submit("inversion", _judge, Results.of(job.store), weight / weight.sum(), noise, keep, job.seed).result()


def _judge(results: Results, weight: Floats, noise: dict[str, Any], keep: bool, seed: int) -> Estimate:
    store = results.store
    usable = store["filter/predicted"].read("usable")
    used = used_observations(results, keep)
    members = at_most(np.flatnonzero(usable), MOST_MEMBERS)
    rng = stream(seed, "bootstrap")
    weights = resampled_shares(len(members), int(usable.sum()), rng)
    shares = resampled_shares(min(int(used.sum()), MOST_OBSERVATIONS), int(used.sum()), rng)
    evidence = assess(store, keep, MOST_OBSERVATIONS)[0]
    z = store["likelihood/predicted"].read("coordinates", members)
    weights = reweighting.reweigh(partial(evidence.sweep, z), weights, lambda totals: shares / totals)
    points = z[:, : evidence.b.shape[1]] / np.sqrt(2 * evidence.variance)
    return Estimate(
        sample=Sample(results.predicted.parameters(), weight, replicates=Replicates(members, weights)),
        findings=[*series_findings(results, used), *_noise_findings(noise)],
        weight=weight,
        used=used,
        resolution=Resolution.of_points(points, results.predicted.parameters(members)),
        variables={"ratio": (("member",), np.where(usable, weight * usable.sum(), np.nan))},
        attributes={"noise": noise},
    )


def _noise_findings(noise: dict[str, Any]) -> Iterator[Finding]:
    factor = noise["noise_factor"]
    level = "stated" if noise["stated"] else "sample-to-sample"
    if factor > 1.5:
        yield Finding(
            f"The residuals act as noise of {factor:.1f} times the {level} level, so that is what the likelihood uses.",
            "The noise may be larger or correlated in time, the predictions noisy, or the members too few.",
        )
    elif factor < 0.7 and noise["stated"]:
        yield Finding(f"The residuals show {factor:.2g} times the stated noise, so that is what the likelihood uses.")
    if noise["bias"] > BIAS:
        sentence = f"The observations share a misfit of {noise['bias']:.1f} times their noise."
        yield Finding(sentence, "Is the model biased?", sound=noise["bias_share"] <= BIAS_SHARE)


def _tables(results: Results) -> Iterator[Table]:
    store = results.store
    noise = store["inversion"].attributes["noise"]
    origin = "stated" if noise["stated"] else "estimated"
    levels = zip(store["filter/observed"].read("channel"), store["likelihood"].read("noise"), strict=True)
    rows = [[str(name), f"{level:.3g}", origin, f"{level * noise['noise_factor']:.3g}"] for name, level in levels]
    yield Table("Diagnostics", ["channel", "noise", "", "as used"], rows, sample_size(store))


LIKELIHOOD = Method(
    name="likelihood",
    stages=_stages,
    estimate=_estimate,
    keys=("errors", "discrepancy", "shared", "budget", "batch", "results"),
    cost=learning_cost,
    tables=_tables,
)
