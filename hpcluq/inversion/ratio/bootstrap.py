"""How sure the density ratio is: its weights under resampled data, and how well its QoI tell members apart."""

import numpy as np

from hpcluq.analysis import Results
from hpcluq.inversion.maths.bootstrap import MOST_MEMBERS, MOST_OBSERVATIONS, Replicates, resampled_shares
from hpcluq.inversion.maths.resolution import Resolution, guessed
from hpcluq.inversion.ratio.maths import ratio
from hpcluq.inversion.ratio.maths.kde import Kde, whitener
from hpcluq.inversion.ratio.maths.moments import Moments
from hpcluq.inversion.ratio.maths.qoi import MEMBERS_PER_QOI
from hpcluq.inversion.ratio.qoi import map_records
from hpcluq.numerics.arrays import Ints, at_most, ranks
from hpcluq.numerics.designs import stream


def replicate(results: Results, observed_labels: Ints, seed: int) -> tuple[Replicates, Resolution]:
    """The inversion once more, on a bounded sample of the members and of the observations whose label is not -1."""
    store = results.store
    usable = np.flatnonzero(store["filter/predicted"].read("usable"))
    used = np.flatnonzero(observed_labels >= 0)
    members = at_most(usable, MOST_MEMBERS)
    observations = at_most(used, MOST_OBSERVATIONS)
    rng = stream(seed, "bootstrap")
    member_shares = resampled_shares(len(members), len(usable), rng)
    observed_shares = resampled_shares(len(observations), len(used), rng)

    parameters = results.predicted.parameters(members)
    labels = store["dynamics/predicted"].read("cluster", members)
    predicted_qoi = store["qoi/predicted"].read("qoi", members)
    observed_qoi = store["qoi/observed"].read("qoi", observations)
    truth = ranks(parameters)
    guesses = truth.copy()
    weights = np.zeros_like(member_shares)
    for label, record in enumerate(map_records(store)):
        own = labels == label
        if not own.any():
            continue
        seen = observed_labels[observations] == label
        count = record.count if own.sum() > MEMBERS_PER_QOI * record.count else 0
        points = predicted_qoi[own, :count]
        updated = member_shares[own]
        if count:
            data = observed_qoi[seen, :count]
            predicted_bandwidth, observed_bandwidth = ratio.bandwidths(Moments.of(points), Moments.of(data))
            if seen.any():
                above = Kde(data, observed_bandwidth).sums(points, observed_shares[seen])
                below = Kde(points, predicted_bandwidth).sums(points, member_shares[own])
                updated = updated * above / below
            points = points @ whitener(predicted_bandwidth)
        weights[own] = observed_shares[seen].sum(axis=0) * updated / updated.sum(axis=0)
        guesses[own] = guessed(points, truth[own])
    return Replicates(members, weights), Resolution.of_guesses(parameters, guesses)
