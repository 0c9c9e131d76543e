"""A movie's transport as tables."""

import numpy as np

from hpcluq.display.table import Table
from hpcluq.store.store import Store
from hpcluq.transfer.movie import rescaled


def coherent_sets(store: Store) -> Table:
    transfer = store["transfer"]
    membership, matrix, density = (np.nan_to_num(transfer.read(key)) for key in ("membership", "matrix", "stationary"))
    rows = []
    for label in range(membership.shape[1]):
        own = (membership.argmax(axis=1) == label) & membership.any(axis=1)
        stays = f"{(matrix @ own)[own].mean():.1%}" if own.any() else ""
        rows.append(
            [
                str(label),
                f"{own.sum():,}",
                f"{(membership[own, label] < 0.9).sum():,}",
                stays,
                f"{density[own].sum():.2f}",
            ]
        )
    note = "Leading eigenvalues: " + ", ".join(f"{value:.3f}" for value in transfer.read("eigenvalue")[: len(rows) + 3])
    return Table(
        "Coherent sets", ["set", "cells", "under 90% sure", "stays for a frame", "stationary mass"], rows, note
    )


def forecasts(store: Store) -> Table:
    prior = store["prior"]
    errors, about = prior.read("held_out_error"), prior.attributes
    rows = [
        [str(name), f"{one.mean():.3f}"] for name, one in zip(prior.read("forecaster"), errors, strict=True) if len(one)
    ]
    scales = (f"{name} {value:.3g}" for name, value in rescaled(about["scales"], about["unit"]).items())
    return Table(
        "Held-out frames", ["forecast", "Hellinger distance"], rows, f"The prior's scales: {', '.join(scales)}."
    )
