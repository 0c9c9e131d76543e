"""Fill the gaps in members' outputs from their other outputs: low-rank completion by alternating least squares."""

import numpy as np

from hpcluq.emulator.maths.components import leading_axes
from hpcluq.numerics.arrays import Floats, blocks

RANKS = (1, 2, 3, 4, 6, 8, 12, 16)  # The rank rises slowly, as a high one would keep any first guess.
SWEEPS = 5  # at each rank
VALUES_PER_RANK = 3  # A rank is tried only with this many members, and outputs, for each of its components.
STRIP = 20_000  # outputs that are completed together, which bounds the memory


def fill_gaps(outputs: Floats) -> None:
    """In place, in shape (member, output). An output that no member has becomes 0."""
    for columns in blocks(outputs.shape[1], STRIP):
        strip = outputs[:, columns]
        known = np.isfinite(strip)
        strip[~known] = 0.0
        seen = known.any(axis=0)
        if not known[:, seen].all():
            strip[:, seen] = _complete(strip[:, seen], known[:, seen])


def _complete(values: Floats, known: Floats) -> Floats:
    """`values` are 0 where they are not `known`."""
    known = known.astype(float)
    mean = values.sum(axis=0) / known.sum(axis=0)
    centred = (values - mean) * known
    filled = centred
    for rank in RANKS:
        if rank * VALUES_PER_RANK > min(values.shape) or not centred.any():
            break
        filled = np.where(known, centred, _low_rank_fit(centred, known, filled, rank))
    return np.where(known, values, filled + mean)


def _low_rank_fit(centred: Floats, known: Floats, guess: Floats, rank: int) -> Floats:
    """The best fit to the known values. As in probabilistic PCA, it is shrunk as far as it leaves a residual."""
    offsets = guess.mean(axis=0)
    axes = leading_axes(guess - offsets, rank)
    scores = (guess - offsets) @ axes.T
    spreads = scores.std(axis=0)
    scores /= spreads
    loading_variances = np.append(spreads**2 / guess.shape[1], np.inf)  # The last loading is the output's offset.

    fit = offsets + (scores * spreads) @ axes
    for _ in range(SWEEPS):
        noise = ((centred - fit) ** 2 * known).sum() / known.sum() + 1e-12 * loading_variances[0]
        loadings = _ridge_fits(
            np.column_stack([scores, np.ones(len(scores))]), centred.T, known.T, noise / loading_variances
        )
        offsets = loadings[:, -1]
        scores = _ridge_fits(loadings[:, :-1], centred - offsets, known, np.full(len(axes), noise))
        fit = offsets + scores @ loadings[:, :-1].T
    return fit


def _ridge_fits(basis: Floats, rows: Floats, known: Floats, penalties: Floats) -> Floats:
    """The coefficients of each of the `rows` in `basis`, shape (column, term), from its known values alone."""
    terms = basis.shape[1]
    products = (basis[:, :, None] * basis[:, None, :]).reshape(len(basis), -1)
    grams = (known @ products).reshape(-1, terms, terms) + np.diag(penalties)
    products_with_rows = (rows * known) @ basis
    return np.linalg.solve(grams, products_with_rows[..., None])[..., 0].astype(float)
