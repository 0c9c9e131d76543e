"""Estimate each cluster's predicted and observed densities, and take their ratio at every member."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add

import numpy as np

from hpcluq.analysis import Results
from hpcluq.engine.job import Job
from hpcluq.engine.stage import Stage
from hpcluq.inversion.initial import initial_weights
from hpcluq.inversion.maths.weights import scott_factor
from hpcluq.inversion.ratio.coverage import used_observations
from hpcluq.inversion.ratio.dynamics import cluster_count
from hpcluq.inversion.ratio.filter import per_member
from hpcluq.inversion.ratio.maths import ratio
from hpcluq.inversion.ratio.maths.kde import BinnedKde, Kde
from hpcluq.inversion.ratio.maths.moments import Moments
from hpcluq.inversion.ratio.qoi import map_records
from hpcluq.numerics.arrays import Floats, Ints, Mask, at_most
from hpcluq.store.group import Arrays, Column, Group
from hpcluq.store.store import Store

MOST_EXACT = 3000  # A density of more points is binned.
MOST_SAMPLED = 10_000  # Where no grid fits, it is made from this many of them.
FITTINGS = ("exact", "binned", "sampled")  # From the most accurate to the least.
# Members in a block. Looking one up in a grid is a thousand times quicker than summing kernels at it.
BINNED_BLOCK = 2**16
SUMMED_BLOCK = 2048


def observed_clusters(results: Results, keep: bool) -> Ints:
    """Each observation's cluster, or -1 if it is left out."""
    labels = results.store["dynamics/observed"].read("cluster")
    populated = np.flatnonzero([record.members for record in map_records(results.store)])
    return np.where(np.isin(labels, populated) & used_observations(results, keep), labels, -1)


@dataclass(frozen=True)
class Densities:
    """One cluster's. Both are None if it has no QoI or no observations."""

    observations: int
    predicted: Kde | BinnedKde | None = None
    observed: Kde | BinnedKde | None = None
    fitting: str = "exact"

    def log_ratio(self, qoi: Floats) -> Floats:
        """Equation 4.4 of the LUQ paper, at points (member, QoI). Without any QoI, members are alike, and it is 1."""
        if not self.observations:
            return np.full(len(qoi), -np.inf)
        if not self.predicted or not self.observed:
            return np.zeros(len(qoi))
        log_predicted = self.predicted.log_density(qoi)
        if self.fitting == "sampled" and isinstance(self.predicted, Kde):
            log_predicted = np.maximum(log_predicted, self.predicted.log_of_one)  # A member is part of its own density.
        return self.observed.log_density(qoi) - log_predicted


@dataclass(frozen=True)
class Points:
    """One cluster's QoI in one ensemble. Iterating reads them a block at a time, shape (member, QoI)."""

    group: Group
    chosen: Mask  # (member,)
    count: int  # of QoI
    weight: Floats  # (member,)

    def __iter__(self) -> Iterator[Floats]:
        for rows in self.group.blocks:
            yield self.group.read("qoi", rows)[self.chosen[rows], : self.count]

    def with_weights(self) -> Iterator[tuple[Floats, Floats]]:
        weights = (self.weight[rows][self.chosen[rows]] for rows in self.group.blocks)
        return zip(self, weights, strict=True)


def cluster_points(results: Results, observed_labels: Ints, label: int) -> tuple[Points, Points]:
    """A cluster's predicted QoI, weighted to the initial distribution, and its observed QoI."""
    store = results.store
    count = map_records(store)[label].count
    in_cluster = store["dynamics/predicted"].read("cluster") == label
    return (
        Points(store["qoi/predicted"], in_cluster, count, initial_weights(results)),
        Points(store["qoi/observed"], observed_labels == label, count, np.ones(len(observed_labels))),
    )


def cluster_bandwidths(predicted: Points, observed: Points) -> tuple[Floats, Floats]:
    return ratio.bandwidths(reduce(add, map(Moments.of, predicted)), reduce(add, map(Moments.of, observed)))


def compute_ratio(job: Job, results: Results, keep: bool) -> None:
    store = job.store
    stage = Stage("ratio", {"keep": keep, "exact": job.exact}, ["initial", "qoi/predicted", "qoi/observed", "coverage"])
    if stage.is_in(store) and store["ratio"].is_complete():
        return
    densities = job.map(
        "ratio", _estimate, [(results, keep, label, job.exact) for label in range(cluster_count(store))]
    )
    fittings = [pair.fitting for pair in densities]
    block = BINNED_BLOCK if set(fittings) == {"binned"} else SUMMED_BLOCK
    layout = per_member(store, results.predicted, {"log_ratio": Column()}, most=block)
    job.by_blocks(stage, replace(layout, attributes={"densities": fittings}), partial(_ratio_block, store, densities))


def _estimate(results: Results, keep: bool, label: int, exact: bool) -> Densities:
    predicted, observed = cluster_points(results, observed_clusters(results, keep), label)
    observations = int(observed.chosen.sum())
    if observed.count == 0 or observations == 0:
        return Densities(observations)
    predicted_bandwidth, observed_bandwidth = cluster_bandwidths(predicted, observed)
    predicted_density, predicted_fitting = _density(predicted, predicted_bandwidth, exact)
    observed_density, observed_fitting = _density(observed, observed_bandwidth, exact)
    fitting = max(predicted_fitting, observed_fitting, key=FITTINGS.index)
    return Densities(observations, predicted_density, observed_density, fitting)


def _density(points: Points, bandwidth: Floats, exact: bool) -> tuple[Kde | BinnedKde, str]:
    """A kernel density estimate whose cost is bounded unless `exact`, and which of FITTINGS it is."""
    total = int(points.chosen.sum())
    if not exact and total > MOST_EXACT:
        grid = BinnedKde.covering(bandwidth, points)
        if grid:
            for block, weight in points.with_weights():
                grid.add(block, weight)
            return grid.smoothed(), "binned"
    if exact or total <= MOST_SAMPLED:
        return Kde(np.concatenate(list(points)), bandwidth, points.weight[points.chosen]), "exact"
    sampled = np.zeros_like(points.chosen)
    sampled[at_most(np.flatnonzero(points.chosen), MOST_SAMPLED)] = True
    centres = np.concatenate(list(replace(points, chosen=sampled)))
    wider = bandwidth * scott_factor(MOST_SAMPLED / total, points.count) ** 2
    return Kde(centres, wider, points.weight[sampled]), "sampled"


def _ratio_block(store: Store, densities: list[Densities], rows: slice) -> tuple[Arrays, None]:
    qoi = store["qoi/predicted"].read("qoi", rows)
    labels = store["dynamics/predicted"].read("cluster", rows)
    log_ratio = np.full(len(qoi), np.nan)
    for label, record in enumerate(map_records(store)):
        own = labels == label
        log_ratio[own] = densities[label].log_ratio(qoi[own, : record.count])
    return {"log_ratio": log_ratio}, None
