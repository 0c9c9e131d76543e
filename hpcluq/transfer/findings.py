"""What a user must know before trusting a movie's transport."""

from collections.abc import Iterator

import numpy as np

from hpcluq.display.finding import Finding
from hpcluq.numerics.arrays import Floats
from hpcluq.store.store import Store
from hpcluq.transfer.movie import Movie

# A move is near the limit if it is over this share of it, and longer than two cells.
NEAR_THE_LIMIT = 0.85
SHORT_MOVE = 2.01
CROWDED_LIMIT = 0.1  # If more of the mass moves so far, some would probably have moved further.
WORSE_THAN_BASELINE = 1.05  # A smaller ratio of held-out errors may be chance.
NEGLIGIBLE_ERROR = 0.005  # Where nothing moves, a baseline's error is zero.
LEAST_AGREEMENT = 0.8  # The share of the members that put a cell in its likeliest set, in the mean over the cells.


def unclear_sets(clear: list[int], membership: Floats) -> Finding | None:
    """`clear` has the numbers of sets that the mean matrix supports, best first. `membership` is (set, state)."""
    sets, states = membership.shape
    if sets in (1, states):  # There is only one such division.
        return None
    lack = f"The movie shows no {sets} clear coherent sets"
    ignore = "Don't rely on `membership`; the matrix and the forecasts still hold."
    if sets not in clear:
        remedy = "Nor is another number of sets clear on this grid."
        if clear:
            remedy = f"It supports sets = {clear[0]}."
        return Finding(f"{lack}: its spectrum does not single them out. {ignore}", remedy)
    agreement = membership.max(axis=0).mean()
    if agreement < LEAST_AGREEMENT:
        sentence = f"{lack}: only {agreement:.0%} of the members agree on a typical cell's set. {ignore}"
        return Finding(sentence, "More releases may settle it, above all where the members disagree.")
    return None


def doubts(store: Store, movie: Movie, mean_matrix: Floats) -> Iterator[Finding]:
    """Of the matrix itself."""
    support = movie.support
    visits = movie.pairs.x.mean(axis=1)
    unvisited = int((visits == 0).sum())
    if unvisited:
        yield Finding(f"The data never visit {unvisited:,} of {len(visits):,} cells. Their rows are the prior's alone.")

    lengths = movie.grid.distances(support.sources, support.targets)
    is_long = lengths > np.maximum(NEAR_THE_LIMIT * movie.reach / movie.unit, SHORT_MOVE)
    far = (visits[support.sources] * mean_matrix)[is_long].sum()
    if far > CROWDED_LIMIT:
        yield Finding(f"{far:.0%} of the mass moves nearly max_displacement, so that limit is probably too short.")

    errors = store["prior"].read("held_out_error")
    if errors.size:
        own, *baselines = errors.mean(axis=1)
        if own > WORSE_THAN_BASELINE * min(baselines) + NEGLIGIBLE_ERROR:
            yield Finding("The prior forecasts held-out frames worse than a baseline does. It may not suit this movie.")
