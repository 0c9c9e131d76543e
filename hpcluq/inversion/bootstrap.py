"""How sure an inversion is: its weights under resampled data, and how well its method can tell members apart.

Both come from a bounded sample of the members and the observations. Resampling is by random Gamma weights, whose
variance is scaled to that of the whole ensembles.
"""

from dataclasses import dataclass

import numpy as np

from hpcluq.inversion.likelihood.maths import reweighting as likelihood
from hpcluq.inversion.likelihood.stages import assess
from hpcluq.inversion.maths.kde import Kde, whitener
from hpcluq.inversion.maths.moments import Moments
from hpcluq.inversion.maths.resolution import guessed
from hpcluq.inversion.ratio.maths import ratio
from hpcluq.inversion.ratio.maths.qoi import MEMBERS_PER_QOI
from hpcluq.numerics.arrays import Floats, Ints, at_most, ranks
from hpcluq.numerics.designs import stream
from hpcluq.store.store import Store

MEMBERS, OBSERVATIONS, REPLICATES = 3000, 1000, 60


@dataclass(frozen=True)
class Replicates:
    members: Ints
    weights: Floats  # (member, 1 + replicate); the first column is not resampled
    ranks: Floats  # (member, parameter)
    guesses: Floats  # those ranks, as the method would infer them from each member's series


def replicate(store: Store, seed: int) -> Replicates:
    settings, rng = store["inversion"].attributes["settings"], stream(seed, "bootstrap")
    usable, clusters = (
        np.flatnonzero(store["filter/predicted"].read("usable")),
        store["inversion"].read("observation_cluster"),
    )
    members, rows = at_most(usable, MEMBERS), at_most(np.flatnonzero(clusters >= 0), OBSERVATIONS)
    truth = ranks(store["predicted"].read("parameters", members))

    def resampled(count: int, whole: int) -> Floats:
        draws = np.column_stack([np.ones(count), rng.gamma(whole / count, size=(count, REPLICATES))])
        return draws / draws.sum(axis=0)

    initial, shares = resampled(len(members), len(usable)), resampled(len(rows), int((clusters >= 0).sum()))
    if settings["method"] == "likelihood":
        evidence, z = (
            assess(store, settings["keep"], OBSERVATIONS)[0],
            store["likelihood/predicted"].read("coordinates", members),
        )
        weights, gains = initial, None
        for _ in range(likelihood.PASSES + 1):
            weights, totals = evidence.sweep(z, weights, gains)
            gains = shares / totals
        return Replicates(
            members, weights, truth, guessed(z[:, : evidence.b.shape[1]] / np.sqrt(2 * evidence.variance), truth)
        )

    labels, weights, guesses = (
        store["dynamics/predicted"].read("cluster", members),
        np.zeros_like(initial),
        truth.copy(),
    )
    predicted, observed = store["qoi/predicted"].read("qoi", members), store["qoi/observed"].read("qoi", rows)
    for label, about in enumerate(store["qoi"].attributes["maps"]):
        if not (own := labels == label).any():
            continue
        seen, count = clusters[rows] == label, about["count"] * (own.sum() > MEMBERS_PER_QOI * about["count"])
        points, data, updated = predicted[own, :count], observed[seen, :count], initial[own]
        if count:
            below, above = map(Kde, (points, data), ratio.bandwidths(Moments.of(points), Moments.of(data)))
            if seen.any():
                updated = updated * above.sums(points, shares[seen]) / below.sums(points, initial[own])
            points = points @ whitener(below.bandwidth)
        weights[own] = shares[seen].sum(axis=0) * updated / updated.sum(axis=0)
        guesses[own] = guessed(points, truth[own])
    return Replicates(members, weights, truth, guesses)
