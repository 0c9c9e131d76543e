"""Inversion by a density ratio: estimate each cluster's two densities, and evaluate them at every member."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np

from hpcluq.engine.job import Job
from hpcluq.engine.stage import Stage
from hpcluq.inversion.coverage import used_observations
from hpcluq.inversion.filter import per_member
from hpcluq.inversion.maths.kde import BinnedKde, Kde, scott_factor
from hpcluq.inversion.maths.moments import Moments
from hpcluq.inversion.ratio.maths import ratio
from hpcluq.numerics.arrays import Floats, Ints, at_most
from hpcluq.store.group import Arrays, Column
from hpcluq.store.store import Store

EXACT = 3000  # A density of more points is binned.
SAMPLED = 10_000  # Where no grid fits, it is made from this many of them.


def observed_clusters(store: Store, keep: bool) -> Ints:
    """Each observation's cluster, or -1 if it is left out."""
    labels = store["dynamics/observed"].read("cluster")
    populated = np.flatnonzero([about["members"] for about in store["qoi"].attributes["maps"]])
    return np.where(np.isin(labels, populated) & used_observations(store, keep), labels, -1)


@dataclass(frozen=True)
class Densities:
    """One cluster's. Both are None if it has no QoI or no observations."""

    observations: int
    predicted: Kde | BinnedKde | None = None
    observed: Kde | BinnedKde | None = None
    method: str = "exact"

    def log_ratio(self, qoi: Floats) -> Floats:
        """Equation 4.4. Without any QoI, the members are alike, and the ratio is 1."""
        if not (self.predicted and self.observed):
            return np.full(len(qoi), 0.0 if self.observations else -np.inf)
        below = self.predicted.log_density(qoi)
        if self.method == "sampled" and isinstance(self.predicted, Kde):
            below = np.maximum(below, self.predicted.log_of_one)  # A member is part of its own density.
        return self.observed.log_density(qoi) - below


def compute_ratio(job: Job, keep: bool) -> None:
    store = job.store
    stage = Stage("ratio", {"keep": keep, "exact": job.exact}, ["qoi/predicted", "qoi/observed", "coverage"])
    if stage.is_in(store) and store["ratio"].is_complete():
        return
    labels = range(store["dynamics"].attributes["clusters"])
    densities = job.map("ratio", _estimate, [(store, keep, label, job.exact) for label in labels])
    methods = [one.method for one in densities]
    layout = per_member(store, "predicted", {"log_ratio": Column()}, most=2**16 if set(methods) == {"binned"} else 2048)
    job.by_blocks(stage, replace(layout, attributes={"densities": methods}), partial(_ratio_block, store, densities))


def _estimate(store: Store, keep: bool, label: int, exact: bool) -> Densities:
    count, chosen = store["qoi"].attributes["maps"][label]["count"], observed_clusters(store, keep) == label
    if count == 0 or not chosen.any():
        return Densities(int(chosen.sum()))

    def points(ensemble: str) -> Iterator[Floats]:
        group = store[f"qoi/{ensemble}"]
        for rows in group.blocks:
            own = chosen[rows] if ensemble == "observed" else store["dynamics/predicted"].read("cluster", rows) == label
            yield group.read("qoi", rows)[own, :count]

    moments = [reduce(add, map(Moments.of, points(name))) for name in ("predicted", "observed")]
    found: list[Any] = []
    methods = {"exact"}
    for name, own, bandwidth in zip(("predicted", "observed"), moments, ratio.bandwidths(*moments), strict=True):
        if exact or own.count <= EXACT:
            found.append(Kde(np.concatenate(list(points(name))), bandwidth))
        elif grid := BinnedKde.covering(bandwidth, points(name)):
            for block in points(name):
                grid.add(block)
            found.append(grid.smoothed())
            methods.add("binned")
        else:
            share = min(1.0, SAMPLED / own.count)
            centres = np.concatenate(
                [one[at_most(np.arange(len(one)), round(share * len(one)))] for one in points(name)]
            )
            found.append(Kde(centres, bandwidth * scott_factor(share, count) ** 2))
            methods.add("sampled" if share < 1 else "exact")
    return Densities(moments[1].count, found[0], found[1], max(methods, key=["exact", "binned", "sampled"].index))


def _ratio_block(store: Store, densities: list[Densities], rows: slice) -> tuple[Arrays, None]:
    qoi, labels = store["qoi/predicted"].read("qoi", rows), store["dynamics/predicted"].read("cluster", rows)
    out = np.full(len(qoi), np.nan)
    for label, (about, pair) in enumerate(zip(store["qoi"].attributes["maps"], densities, strict=True)):
        out[labels == label] = pair.log_ratio(qoi[labels == label, : about["count"]])
    return {"log_ratio": out}, None
