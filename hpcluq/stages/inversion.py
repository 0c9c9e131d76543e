"""Weigh the predicted members so that their QoI are distributed as the observations' are."""

from functools import partial
from typing import Annotated, Any, Literal

import numpy as np

from hpcluq.errors import RunError
from hpcluq.numerics import ratio
from hpcluq.numerics.arrays import Ints
from hpcluq.numerics.designs import stream
from hpcluq.section import Keyword, Section
from hpcluq.stages.coverage import likely_cause
from hpcluq.stages.filter import per_member
from hpcluq.stages.job import Job, Stage
from hpcluq.store.group import Arrays, Column, Layout
from hpcluq.store.store import Store


class InversionSection(Section):
    method: Annotated[Literal["ratio"], Keyword] = "ratio"
    unpredictable: Annotated[Literal["exclude", "keep"], Keyword] = "exclude"
    events: dict[str, str] = {}


def compute_ratio(job: Job, section: InversionSection) -> None:
    keep = section.unpredictable == "keep"
    stage = Stage("ratio", {"keep": keep}, ["qoi/predicted", "qoi/observed", "coverage"])
    layout = per_member(job.store, "predicted", {"log_ratio": Column()}, most=2048)
    job.by_blocks(stage, layout, partial(_ratio_block, job.store, keep))


def invert(job: Job, section: InversionSection) -> None:
    arguments = job.store, section.unpredictable == "keep", job.seed
    job.whole(
        Stage("inversion", {"seed": job.seed}, ["ratio"]), lambda: job.submit("inversion", _weigh, *arguments).result()
    )


def _observed_clusters(store: Store, keep: bool) -> Ints:
    """Each observation's cluster, or -1 if it is left out."""
    labels = store["dynamics/observed"].read("cluster")
    used = np.isin(labels, store["dynamics/predicted"].read("cluster"))
    return np.where(used & (keep | (store["coverage"].read("misfit") <= 1)), labels, -1)


def _ratio_block(store: Store, keep: bool, rows: slice) -> tuple[Arrays, None]:
    predicted, labels = store["qoi/predicted"].read("qoi"), store["dynamics/predicted"].read("cluster")
    observed, observed_labels = store["qoi/observed"].read("qoi"), _observed_clusters(store, keep)
    out = np.full(rows.stop - rows.start, np.nan)
    for label, about in enumerate(store["qoi"].attributes["maps"]):
        if (here := labels[rows] == label).any():
            sets = predicted[rows][here], predicted[labels == label], observed[observed_labels == label]
            out[here] = ratio.log_ratio(*(qoi[:, : about["count"]] for qoi in sets))
    return {"log_ratio": out}, None


def _weigh(store: Store, keep: bool, seed: int) -> Layout:
    log_ratio, labels = store["ratio"].read("log_ratio"), store["dynamics/predicted"].read("cluster")
    observed, clusters = _observed_clusters(store, keep), range(store["dynamics"].attributes["clusters"])
    counts = np.bincount(observed[observed >= 0], minlength=len(clusters))
    if not counts.any():
        raise RunError(
            f"The ensemble can't predict any of the {len(observed):,} observations. The likely cause: "
            f'{likely_cause(store)}. To invert them regardless, set unpredictable = "keep" in [inversion].'
        )
    weight, ratios = ratio.weights(log_ratio, labels, counts / counts.sum()), np.exp(log_ratio)

    def each_cluster(values: Any) -> tuple[tuple[str], Any]:
        return ("cluster",), values

    return Layout(
        {
            "weight": (("member",), weight),
            "ratio": (("member",), ratios),
            "accepted": (("member",), ratio.accept(weight, stream(seed, "accept"))),
            "observation_cluster": (("observation",), observed),
            "effective_sample_size": ((), ratio.effective_size(weight)),
            "members": each_cluster(np.bincount(labels[labels >= 0], minlength=len(clusters))),
            "observations": each_cluster(counts),
            "mean_ratio": each_cluster([ratios[labels == k].mean() if counts[k] else np.nan for k in clusters]),
            "cluster_sample_size": each_cluster([ratio.effective_size(weight[labels == k]) for k in clusters]),
        }
    )
