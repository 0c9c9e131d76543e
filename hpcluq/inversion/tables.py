"""An inversion's summary, as tables."""

import numpy as np

from hpcluq.display.table import Table
from hpcluq.inversion.summary import is_withheld
from hpcluq.store.group import Group
from hpcluq.store.store import Store

FEWEST_DIGITS = 4
MOST_DIGITS = 12


def parameters(store: Store) -> Table:
    summary = store["summary"]
    names = summary.read("parameter").tolist()
    header = ["parameter", "initial mean", "updated mean", "std", "95% interval", "informed"]
    estimates = np.column_stack([summary.read(key) for key in ("initial_mean", "mean", "std", "lower", "upper")])
    rows = [
        [name, *_estimate_cells(*numbers), "yes" if informed else "no"]
        for name, numbers, informed in zip(names, estimates, summary.read("informed"), strict=True)
    ]
    if is_withheld(store):
        return Table("Parameters", header[:3], [[*row[:2], "withheld"] for row in rows])
    distances = _distance_cells(summary)
    if not any(distances):
        return Table("Parameters", header, rows)
    rows = [[*row, distance] for row, distance in zip(rows, distances, strict=True)]
    note = "L1 distance: the integral of |p - q|, from the observations' true parameters, before and after the update."
    return Table("Parameters", [*header, "L1 distance"], rows, note)


def _estimate_cells(initial_mean: float, mean: float, std: float, lower: float, upper: float) -> list[str]:
    """With enough digits to show a hundredth of the standard deviation."""
    digits = FEWEST_DIGITS
    if std > 0 and mean:
        digits = int(np.clip(3 + np.log10(abs(mean) / std), FEWEST_DIGITS, MOST_DIGITS))
    return [
        f"{initial_mean:.{digits}g}",
        f"{mean:.{digits}g}",
        f"{std:.3g}",
        f"{lower:.{digits}g} to {upper:.{digits}g}",
    ]


def _distance_cells(summary: Group) -> list[str]:
    pairs = zip(summary.read("initial_l1_distance"), summary.read("l1_distance"), strict=True)
    return [f"{before:.3f} -> {after:.3f}" if np.isfinite(after) else "" for before, after in pairs]


def events(store: Store) -> Table:
    columns = map(store["summary"].read, ("event", "initial_probability", "probability"))
    rows = [
        [str(name), f"{before:.3f}", f"{after:.3f}" if np.isfinite(after) else "withheld"]
        for name, before, after in zip(*columns, strict=True)
    ]
    return Table("Events", ["event", "initial probability", "updated probability"], rows)


def sample_size(store: Store) -> str:
    """A sentence for a method's table of diagnostics."""
    size = float(store["inversion"].read("effective_sample_size"))
    accepted = store["inversion"].read("accepted").sum()
    return f"Effective sample size {size:,.0f}; {accepted:,} members accepted."
