"""What makes a Kuramoto network valid."""

import numpy as np

from hpcluq.errors import InputError
from hpcluq.numerics.arrays import Floats, Mask

MOST_OSCILLATORS = 200  # Couplings are dense matrices, so memory grows with the square of this.
ASYMMETRY = 1e-6  # The share by which a coupling may differ from its mirror image, as after rounding in a spreadsheet.


def check_network(omega: Floats, couplings: Floats, name: str = "couplings") -> None:
    """`omega` must have shape (n,), and `couplings` (sample, n, n). Errors call the couplings `name`."""
    if omega.ndim != 1 or not 1 <= len(omega) <= MOST_OSCILLATORS or not np.isfinite(omega).all():
        raise InputError(f"frequencies must be a list of 1 to {MOST_OSCILLATORS} finite numbers.")
    if couplings.ndim != 3 or couplings.shape[1:] != (len(omega), len(omega)):
        raise InputError(f"{name} must hold {len(omega)} by {len(omega)} matrices, but has shape {couplings.shape}.")
    _refuse_pairs(~np.isfinite(couplings) | (couplings < 0), f"{name} must be finite and not negative")
    _refuse_pairs(np.abs(couplings - couplings.mT) > ASYMMETRY * np.abs(couplings), f"{name} must be symmetric")


def _refuse_pairs(wrong: Mask, rule: str) -> None:
    if wrong.any():
        _, i, j = np.argwhere(wrong)[0]
        raise InputError(f"{rule}, but is not at the pair {i + 1}-{j + 1}.")
