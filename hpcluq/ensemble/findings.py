"""What a user must know of members that failed, and of channels that gave nothing."""

from collections import Counter

import numpy as np

from hpcluq.display.finding import Finding
from hpcluq.ensemble.members import FAILED, Members
from hpcluq.numerics.arrays import Ints, Mask, blocks

NAMED = 5  # A sentence names this many members, and counts the rest.
READ_AT_ONCE = 64  # members, which bounds the memory that long series take
FALSE_ALARMS = 0.01  # How often members that are spread at random may be said to cluster.
CLUSTER_QUANTILES = [0.02, 0.98]  # A cluster's range leaves out a few strays.


def failure_findings(members: Members) -> list[Finding]:
    return _failed_members(members) + _empty_channels(members)


def _empty_channels(members: Members) -> list[Finding]:
    """Analyses leave such a channel out, though the user may have observations of it."""
    done = members.done()
    if members.name != "predicted" or len(done) == 0 or len(members.channels) < 2:
        return []
    empty = np.isnan(members.series(done[:1])).all(axis=(0, 1))
    for rows in blocks(len(done), READ_AT_ONCE):
        if not empty.any():  # Nearly always the first member shows this, and no other is read.
            return []
        empty &= np.isnan(members.series(done[rows])).all(axis=(0, 1))
    return [
        Finding(
            f"No predicted member has any value of the channel '{members.channels[index]}', so it informs nothing.",
            "A station may lie outside the mesh, or stay dry.",
        )
        for index in np.flatnonzero(empty)
    ]


def _failed_members(members: Members) -> list[Finding]:
    reasons = members.failures()
    if not reasons:
        return []
    commonest = Counter(reason.partition("\n")[0] for reason in reasons.values()).most_common(1)[0][0]
    sentence = f"{naming(members, np.array(sorted(reasons)))} failed"
    place = clustering(members, members.status() == FAILED)
    if place:
        sentence += f", and they {place}"
    return [Finding(f"{sentence}. A typical reason: {commonest}")]


def naming(members: Members, rows: Ints) -> str:
    """Such as "3 of 100 observed series (4, 17, 52)"."""
    listed = members.labels(rows[:NAMED])
    if len(rows) > NAMED:
        listed.append("...")
    return f"{len(rows):,} of {members.count:,} {members.name} series ({', '.join(listed)})"


def clustering(members: Members, marked: Mask) -> str | None:
    """Where the marked members gather in parameter space, if they do, by a Kolmogorov-Smirnov test on each axis."""
    from scipy.stats import ks_2samp

    parameters = members.group.peek("parameters")
    known = np.isfinite(parameters).all(axis=1)
    inside = parameters[known & marked]
    outside = parameters[known & ~marked]
    if len(inside) == 0 or len(outside) == 0:
        return None
    differs = ks_2samp(inside, outside).pvalue < FALSE_ALARMS / parameters.shape[1]
    lows, highs = np.quantile(inside, CLUSTER_QUANTILES, axis=0, method="nearest")
    names = members.parameter_names
    places = [f"{names[column]} from {lows[column]:.4g} to {highs[column]:.4g}" for column in np.flatnonzero(differs)]
    return f"cluster at {' and '.join(places)}" if places else None
