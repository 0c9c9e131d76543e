"""Refuse, before any work starts, a movie that is too large or that the allowed moves can't explain."""

import numpy as np

from hpcluq.errors import InputError
from hpcluq.numerics.arrays import at_most
from hpcluq.transfer.maths.flow import stranded_share
from hpcluq.transfer.movie import Movie
from hpcluq.transfer.section import TransferSection

ANY_MOVE = 256  # Up to this many states, every move may be allowed.
# Members times allowed moves. The summary holds them all in float32, and a Kalman pass several copies in float64.
MOST_ENTRIES = 300_000_000
MOST_KALMAN_ENTRIES = 50_000_000
# A maximum flow is found for a sample of the pairs, up to this many moves in all. That takes about a second.
FLOW_MOVES = 3_000_000
FEWEST_FLOWS = 4
STRAY_SHARE = 0.005  # This much mass may be stranded, beyond three standard errors of counting.


def check_feasible(movie: Movie, section: TransferSection) -> None:
    states = len(movie.grid.water)
    if not section.max_displacement and states > ANY_MOVE:
        raise InputError(f"With over {ANY_MOVE} cells, [transfer] needs max_displacement: the longest move in a frame.")
    if states < max(section.sets, 2):
        raise InputError(f"The movie has {states} cells, too few for {section.sets} sets.")
    limit = MOST_ENTRIES
    if section.method != "rml":
        limit = MOST_KALMAN_ENTRIES
    if movie.support.size * section.member_count > limit:
        raise InputError(f"Members times allowed moves is over {limit:,}. Lower members, grid or max_displacement.")
    if movie.support.size < states**2:
        _check_reach(movie)


def _check_reach(movie: Movie) -> None:
    pairs = movie.pairs
    allowed = movie.support.sparse(np.ones(movie.support.size))
    flows = max(FEWEST_FLOWS, FLOW_MOVES // movie.support.size)
    for pair in at_most(np.arange(pairs.count), flows):
        share = stranded_share(allowed, pairs.x[:, pair], pairs.y[:, pair])
        if share > STRAY_SHARE + 3 / np.sqrt(pairs.particles[pair]):
            raise InputError(
                f"The data contradict max_displacement = {movie.reach:g}: in pair {pair} of frames, at "
                f"least {share:.0%} of the mass moves further. A cell is {movie.unit:.3g} wide, in the same units."
            )
