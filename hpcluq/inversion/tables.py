"""An inversion's results as tables."""

import numpy as np

from hpcluq.display.table import Table
from hpcluq.store.store import Store


def parameters(store: Store) -> Table:
    keys = (
        "parameter",
        "initial_mean",
        "mean",
        "std",
        "lower",
        "upper",
        "informed",
        "initial_l1_distance",
        "l1_distance",
    )
    header, rows = ["parameter", "initial mean", "updated mean", "std", "95% interval", "informed", "L1 distance"], []
    for name, initial, mean, std, lower, upper, informed, before, after in zip(
        *map(store["summary"].read, keys), strict=True
    ):
        digits = int(np.clip(3 + np.log10(abs(mean) / std), 4, 12)) if std > 0 and mean else 4
        numbers = [f"{value:.{digits}g}" for value in (initial, mean, lower, upper)]
        distance = f"{before:.3f} -> {after:.3f}" if np.isfinite(after) else ""
        rows.append(
            [str(name), *numbers[:2], f"{std:.3g}", " to ".join(numbers[2:]), "yes" if informed else "no", distance]
        )
    if not any(row[-1] for row in rows):
        return Table("Parameters", header[:-1], [row[:-1] for row in rows])
    note = "L1 distance: the integral of |p - q|, from the observations' true parameters, before and after the update."
    return Table("Parameters", header, rows, note)


def events(store: Store) -> Table:
    columns = map(store["summary"].read, ("event", "initial_probability", "probability"))
    rows = [[str(name), f"{before:.3f}", f"{after:.3f}"] for name, before, after in zip(*columns, strict=True)]
    return Table("Events", ["event", "initial probability", "updated probability"], rows)


def sample_size(store: Store) -> str:
    size, accepted = float(store["inversion"].read("effective_sample_size")), store["inversion"].read("accepted").sum()
    return f"Effective sample size {size:,.0f}; {accepted:,} members accepted."
