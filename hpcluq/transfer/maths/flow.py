"""Whether any transition matrix on a support can carry one frame to the next, as a maximum-flow problem."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import maximum_flow

from hpcluq.numerics.arrays import Floats

WHOLE_MASS = 2**24  # SciPy's capacities are 32-bit integers.
SUPPLY, DEMAND = range(2)  # The network's first two nodes.


def stranded_share(allowed: sparse.csr_array, before: Floats, after: Floats) -> float:
    """The share of the mass that no flow along the allowed moves can carry. The frames have shape (state,).

    The network runs from one supply to each state that is filled before, along the moves to each that is filled
    after, and on to one demand.
    """
    sources = np.flatnonzero(before)
    targets = np.flatnonzero(after)
    moves = allowed[sources][:, targets].tocoo()
    source_nodes = 2 + np.arange(len(sources))
    target_nodes = 2 + len(sources) + np.arange(len(targets))
    nodes = 2 + len(sources) + len(targets)

    tails = np.concatenate([np.full(len(sources), SUPPLY), source_nodes[moves.row], target_nodes], dtype=np.int32)
    heads = np.concatenate([source_nodes, target_nodes[moves.col], np.full(len(targets), DEMAND)], dtype=np.int32)
    shares = np.concatenate([before[sources], np.ones(moves.nnz), after[targets]])
    capacities = np.ceil(WHOLE_MASS * shares).astype(np.int32)
    network = sparse.csr_array((capacities, (tails, heads)), shape=(nodes, nodes))
    return max(0.0, 1 - maximum_flow(network, SUPPLY, DEMAND).flow_value / WHOLE_MASS)
