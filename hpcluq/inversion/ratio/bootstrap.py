"""How sure the density ratio is: its weights under resampled data, its bias, and how well it tells members apart.

Each is found by inverting again, on a bounded sample of the members and the observations.
"""

from dataclasses import dataclass

import numpy as np

from hpcluq.analysis import Results
from hpcluq.inversion.initial import initial_weights
from hpcluq.inversion.maths import bootstrap
from hpcluq.inversion.maths.bootstrap import MOST_MEMBERS, MOST_OBSERVATIONS, Replicates
from hpcluq.inversion.maths.resolution import Resolution, guessed
from hpcluq.inversion.maths.weights import effective_size, scott_factor
from hpcluq.inversion.ratio.densities import cluster_bandwidths, cluster_points
from hpcluq.inversion.ratio.filter import in_every_nth_block
from hpcluq.inversion.ratio.maths.kde import Kde
from hpcluq.inversion.ratio.maths.qoi import MEMBERS_PER_QOI, in_bandwidths
from hpcluq.inversion.ratio.qoi import map_records
from hpcluq.inversion.ratio.twins import twin_quantities
from hpcluq.numerics.arrays import Floats, Ints, at_most, ranks
from hpcluq.numerics.designs import stream

AMPLE_MEMBERS = 20_000  # Only as many blocks of series are read as hold about this effective number.


@dataclass(frozen=True)
class Weighted:
    """Some series of one ensemble, under several weightings."""

    labels: Ints  # (series,)
    qoi: Floats  # (series, component)
    weights: Floats  # (series, weighting)


@dataclass(frozen=True)
class Smoothing:
    """One cluster's bandwidths, each (QoI, QoI), for a sample of its members."""

    predicted: Floats
    observed: Floats


def replicate(results: Results, weight: Floats, observed_labels: Ints, seed: int) -> tuple[Replicates, Floats]:
    """The replicates, and the variance (parameter,) that noise adds to the parameters that a series is taken to have.

    `weight` is the members', and `observed_labels` is -1 for an observation that is not used.
    """
    store = results.store
    rng = stream(seed, "bootstrap")
    rows, stands_for = _representative_members(results, weight, rng)
    members = Weighted(
        labels=store["dynamics/predicted"].read("cluster", rows),
        qoi=store["qoi/predicted"].read("qoi", rows),
        weights=initial_weights(results)[rows, None] * bootstrap.gamma_weights(stands_for, rng),
    )
    used = np.flatnonzero(observed_labels >= 0)
    some = at_most(used, MOST_OBSERVATIONS)
    shares = bootstrap.resampled_shares(len(some), len(used), rng)
    observations = Weighted(observed_labels[some], store["qoi/observed"].read("qoi", some), shares)
    smoothings = _smoothings(results, observed_labels, members.labels)
    weights = _invert(members, observations, smoothings)

    twins = Weighted(*twin_quantities(results, rows, observed_labels >= 0, rng), weights[:, :1])
    echo = _invert(Weighted(members.labels, members.qoi, members.weights[:, :1]), twins, smoothings)
    parameters = results.predicted.parameters(rows)
    errors = _guesses(members, parameters, twins, smoothings) - _guesses(members, parameters, members, smoothings)
    return Replicates(rows, weights, echo[:, 0]), weights[:, 0] @ np.nan_to_num(errors) ** 2


def _guesses(
    members: Weighted, parameters: Floats, series: Weighted, smoothings: dict[int, Smoothing | None]
) -> Floats:
    """Each series' parameters, by kernel regression on the members of its cluster. NaN if that is not inverted."""
    guesses = np.full((len(series.labels), parameters.shape[1]), np.nan)
    terms = members.weights[:, :1] * np.column_stack([np.ones(len(parameters)), parameters])
    for label, smoothing in smoothings.items():
        own = members.labels == label
        sums = terms[own].sum(axis=0, keepdims=True)
        if smoothing:
            count = len(smoothing.predicted)
            kde = Kde(members.qoi[own, :count], smoothing.observed)
            sums = kde.sums(series.qoi[series.labels == label, :count], terms[own])
        guesses[series.labels == label] = sums[:, 1:] / sums[:, :1]
    return guesses


def _representative_members(results: Results, weight: Floats, rng: np.random.Generator) -> tuple[Ints, Floats]:
    """Some usable members, and how many each stands for. Half follow the updated weight, and half the initial."""
    usable = results.store["filter/predicted"].read("usable")
    stride = max(int(effective_size(weight)) // AMPLE_MEMBERS, 1)
    pool = usable & in_every_nth_block(results.predicted, np.arange(len(usable)), stride)
    if abs(stride * weight[pool].sum() - 1) > 0.5:  # The members are in some order, so these blocks are not typical.
        pool = usable
    rows, stands_for = bootstrap.thin(pool * (weight + 1 / usable.sum()), MOST_MEMBERS, rng)
    return rows, stands_for * usable.sum() / pool.sum()


def _smoothings(results: Results, observed_labels: Ints, sampled_labels: Ints) -> dict[int, Smoothing | None]:
    """For each cluster that has observations and sampled members. It is None if the cluster has no QoI."""
    records = map_records(results.store)
    smoothings: dict[int, Smoothing | None] = {}
    for label in np.intersect1d(observed_labels, sampled_labels).tolist():
        record = records[label]
        smoothings[label] = None
        if record.count:
            predicted, observed = cluster_bandwidths(*cluster_points(results, observed_labels, label))
            sampled_share = (sampled_labels == label).sum() / record.members
            smoothings[label] = Smoothing(predicted * scott_factor(sampled_share, record.count) ** 2, observed)
    return smoothings


def _invert(members: Weighted, observations: Weighted, smoothings: dict[int, Smoothing | None]) -> Floats:
    """The members' updated weights (member, weighting), each column summing to 1."""
    weights = np.zeros_like(members.weights)
    for label, smoothing in smoothings.items():
        own = members.labels == label
        seen = (observations.labels == label) & (observations.weights[:, 0] > 0)
        updated = members.weights[own]
        if smoothing and seen.any():
            count = len(smoothing.predicted)
            points = members.qoi[own, :count]
            above = Kde(observations.qoi[seen, :count], smoothing.observed).sums(points, observations.weights[seen])
            below = Kde(points, smoothing.predicted).sums(points, members.weights[own])
            updated = updated * above / below
        weights[own] = observations.weights[seen].sum(axis=0) * updated / updated.sum(axis=0)
    return weights / np.maximum(weights.sum(axis=0), np.finfo(float).tiny)


def resolve(results: Results) -> Resolution:
    """How well each member's parameters can be guessed from those of its neighbours in its cluster's QoI."""
    store = results.store
    rows = at_most(np.flatnonzero(store["filter/predicted"].read("usable")), MOST_MEMBERS)
    parameters = results.predicted.parameters(rows)
    labels = store["dynamics/predicted"].read("cluster", rows)
    qoi = store["qoi/predicted"].read("qoi", rows)
    truth = ranks(parameters)
    guesses = np.empty_like(truth)
    records = map_records(store)
    for label in np.unique(labels):
        own = labels == label
        count = records[label].count
        if own.sum() <= MEMBERS_PER_QOI * count:
            count = 0
        guesses[own] = guessed(in_bandwidths(qoi[own, :count]), truth[own])
    return Resolution.of_guesses(parameters, guesses)
