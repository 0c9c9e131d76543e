"""What makes a Kuramoto network valid."""

import numpy as np

from hpcluq.errors import InputError
from hpcluq.numerics.arrays import Floats

MOST_OSCILLATORS = 200


def check_network(omega: Floats, couplings: Floats, name: str = "couplings") -> None:
    if omega.ndim != 1 or not 1 <= len(omega) <= MOST_OSCILLATORS or not np.isfinite(omega).all():
        raise InputError(f"frequencies must be a list of 1 to {MOST_OSCILLATORS} finite numbers.")
    if couplings.ndim != 3 or couplings.shape[1:] != (len(omega),) * 2:
        raise InputError(f"{name} must hold {len(omega)} by {len(omega)} matrices, but has shape {couplings.shape}.")
    for problem, wrong in [
        ("finite and not negative", ~(couplings >= 0) | np.isinf(couplings)),
        ("symmetric", np.abs(couplings - couplings.mT) > 1e-6 * np.abs(couplings)),
    ]:
        if wrong.any():
            _, i, j = np.argwhere(wrong)[0]
            raise InputError(f"{name} must be {problem}, but is not at the pair {i + 1}-{j + 1}.")
