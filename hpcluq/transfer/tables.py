"""A movie's transport as tables."""

import numpy as np

from hpcluq.display.table import Table
from hpcluq.store.store import Store
from hpcluq.transfer.section import rescaled

SURE = 0.9  # The level of the intervals too.
SPARE_EIGENVALUES = 3  # Shown past the sets' own, so that the gap can be seen.


def has_clear_sets(store: Store) -> bool:
    return bool(store["transfer"].attributes.get("clear_sets", True))


def coherent_sets(store: Store) -> Table:
    transfer = store["transfer"]
    membership = np.nan_to_num(transfer.read("membership"))
    leading = transfer.read("eigenvalue")[: membership.shape[1] + SPARE_EIGENVALUES]
    note = "Leading eigenvalues: " + ", ".join(f"{value:.3f}" for value in leading)
    if not has_clear_sets(store):
        return Table("Coherent sets", [], [], f"No {membership.shape[1]} sets are clear. {note}")
    matrix = np.nan_to_num(transfer.read("matrix"))
    density = np.nan_to_num(transfer.read("stationary"))
    water = membership.any(axis=1)
    rows = []
    for label in range(membership.shape[1]):
        inside = water & (membership.argmax(axis=1) == label)
        unsure = (membership[inside, label] < SURE).sum()
        stays = ""
        if inside.any():
            stays = f"{(matrix @ inside)[inside].mean():.1%}"
        rows.append([str(label), f"{inside.sum():,}", f"{unsure:,}", stays, f"{density[inside].sum():.2f}"])
    header = ["set", "cells", f"under {SURE:.0%} sure", "stays for a frame", "stationary mass"]
    return Table("Coherent sets", header, rows, note)


def forecasts(store: Store) -> Table:
    prior = store["prior"]
    rows = []
    for forecaster, errors in zip(prior.read("forecaster"), prior.read("held_out_error"), strict=True):
        if len(errors):  # A movie of one pair has none to hold out.
            rows.append([str(forecaster), f"{errors.mean():.3f}"])
    scales = rescaled(prior.attributes["scales"], prior.attributes["unit"])
    listed = ", ".join(f"{name} {value:.3g}" for name, value in scales.items())
    return Table("Held-out frames", ["forecast", "Hellinger distance"], rows, f"The prior's scales: {listed}.")
