"""Weigh the predicted members so that they explain the observations."""

from functools import partial
from typing import Annotated, Any, Literal

import numpy as np

from hpcluq.engine.job import Job
from hpcluq.engine.stage import Stage
from hpcluq.inversion.coverage import used_observations
from hpcluq.inversion.likelihood.stages import weigh_by_likelihood
from hpcluq.inversion.ratio.densities import observed_clusters
from hpcluq.inversion.ratio.maths import ratio
from hpcluq.numerics.arrays import Floats
from hpcluq.numerics.designs import stream
from hpcluq.section import Keyword, Section
from hpcluq.store.group import Layout
from hpcluq.store.store import Store


class InversionSection(Section):
    method: Annotated[Literal["ratio", "likelihood"], Keyword] = "ratio"
    unpredictable: Annotated[Literal["exclude", "keep"], Keyword] = "exclude"
    events: dict[str, str] = {}

    @property
    def keep(self) -> bool:
        return self.unpredictable == "keep"


def invert(job: Job, section: InversionSection) -> None:
    settings = {"seed": job.seed, "method": section.method, "keep": section.keep}
    if section.method == "ratio":
        stage = Stage("inversion", settings, ["ratio"])
        job.whole(stage, lambda: job.submit(stage.name, _by_ratio, job.store, section.keep, job.seed).result())
    else:
        stage = Stage("inversion", settings, ["likelihood/predicted", "likelihood/observed", "coverage"])
        job.whole(stage, partial(_by_likelihood, job, section.keep))


def _weighted(weight: Floats, ratios: Floats, observed: Any, seed: int) -> dict[str, Any]:
    return {
        "weight": (("member",), weight),
        "ratio": (("member",), ratios),
        "accepted": (("member",), ratio.accept(weight, stream(seed, "accept"))),
        "observation_cluster": (("observation",), observed),
        "effective_sample_size": ((), ratio.effective_size(weight)),
    }


def _by_ratio(store: Store, keep: bool, seed: int) -> Layout:
    log_ratio, labels = store["ratio"].read("log_ratio"), store["dynamics/predicted"].read("cluster")
    observed, clusters = observed_clusters(store, keep), range(store["dynamics"].attributes["clusters"])
    counts = np.bincount(observed[observed >= 0], minlength=len(clusters))
    weight, ratios = ratio.weights(log_ratio, labels, counts / counts.sum()), np.exp(log_ratio)
    by_cluster = {
        "members": np.bincount(labels[labels >= 0], minlength=len(clusters)),
        "observations": counts,
        "mean_ratio": [ratios[labels == k].mean() if counts[k] else np.nan for k in clusters],
    }
    return Layout(
        _weighted(weight, ratios, observed, seed) | {key: (("cluster",), one) for key, one in by_cluster.items()}
    )


def _by_likelihood(job: Job, keep: bool) -> Layout:
    weight, found = weigh_by_likelihood(job, keep)
    weight, usable = weight / weight.sum(), job.store["filter/predicted"].read("usable")
    ratios, observed = np.where(usable, weight * usable.sum(), np.nan), used_observations(job.store, keep) - np.int16(1)
    return Layout(_weighted(weight, ratios, observed, job.seed), {"noise": found})
