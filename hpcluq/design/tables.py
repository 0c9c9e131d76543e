"""An experimental design's results as tables."""

import numpy as np

from hpcluq.display.table import Table
from hpcluq.store.store import Store

MOST_EXPERIMENTS = 8  # The store and the export have them all.
SHOWN_UPDATES = (1, 2, 3, 5, 9, 18)  # Most is gained early, so the columns thin out.


def uncertainty(store: Store) -> Table:
    design = store["design"]
    robust_cost = float(design.read("robust_cost"))
    mocu = float(design.read("mocu"))
    error = float(design.read("mocu_standard_error"))
    row = [f"{robust_cost:.6g}", f"{robust_cost - mocu:.4g}", f"{mocu:.4g} ± {error:.1g}"]
    return Table("Cost of uncertainty", ["robust cost", "mean cost", "MOCU"], [row])


def experiments(store: Store) -> Table:
    """The best of those whose outcome is still open."""
    design = store["design"]
    names = design.read("experiment")
    reductions = design.read("expected_reduction")
    remaining = design.read("expected_mocu")
    chances = design.read("probability")
    undecided = [index for index in np.argsort(-reductions, kind="stable") if 0 < chances[index] < 1]
    rows = [
        [str(names[index]), f"{reductions[index]:.3g}", f"{remaining[index]:.4g}", f"{chances[index]:.2f}"]
        for index in undecided[:MOST_EXPERIMENTS]
    ]
    chosen = design.attributes["next_experiment"]
    note = "No experiment can help: none is expected to lower MOCU."
    if chosen:
        note = f"Next experiment: {chosen}"
    return Table("Experiments", ["experiment", "expected reduction", "expected MOCU", "chance of true"], rows, note)


def campaigns(store: Store) -> Table:
    group = store["campaign"]
    curves = group.read("mocu").mean(axis=0)  # (strategy, update)
    start = curves[0, 0]
    floor = group.read("floor").mean()
    shown = [count for count in SHOWN_UPDATES if count < curves.shape[1]]
    rows = []
    for strategy, curve in zip(group.read("strategy"), curves, strict=True):
        shares = [_share(curve[0] - curve[count], start - floor) for count in shown]
        rows.append([str(strategy), *shares])
    note = f"The share of the way from MOCU {start:.5g} to its floor, {floor:.5g}, on average over true systems."
    return Table("Campaigns", ["order", *(f"after {count}" for count in shown)], rows, note)


def _share(gained: float, possible: float) -> str:
    if possible <= 0:
        return ""
    return f"{gained / possible:.1%}"
