"""An experimental design's results as tables."""

import numpy as np

from hpcluq.display.table import Table
from hpcluq.store.store import Store


def uncertainty(store: Store) -> Table:
    robust, mocu, error = (float(store["design"].read(key)) for key in ("robust_cost", "mocu", "mocu_standard_error"))
    row = [f"{robust:.6g}", f"{robust - mocu:.4g}", f"{mocu:.4g} ± {error:.1g}"]
    return Table("Cost of uncertainty", ["robust cost", "mean cost", "MOCU"], [row])


def experiments(store: Store) -> Table:
    design = store["design"]
    names, gains, left, chances = map(design.read, ("experiment", "expected_reduction", "expected_mocu", "probability"))
    best = [index for index in np.argsort(-gains, kind="stable") if 0 < chances[index] < 1][:8]
    rows = [[str(names[i]), f"{gains[i]:.3g}", f"{left[i]:.4g}", f"{chances[i]:.2f}"] for i in best]
    chosen = design.attributes["next_experiment"]
    note = f"Next experiment: {chosen}" if chosen else "No experiment can help: none is expected to lower MOCU."
    return Table("Experiments", ["experiment", "expected reduction", "expected MOCU", "chance of true"], rows, note)


def campaigns(store: Store) -> Table:
    group = store["campaign"]
    means, floor = group.read("mocu").mean(axis=0), group.read("floor").mean()
    shown = [count for count in (1, 2, 3, 5, 9, 18) if count < means.shape[1]]
    possible = means[0, 0] - floor
    rows = [
        [str(name), *(f"{(curve[0] - curve[count]) / possible:.1%}" if possible > 0 else "" for count in shown)]
        for name, curve in zip(group.read("strategy"), means, strict=True)
    ]
    note = f"The share of the way from MOCU {means[0, 0]:.5g} to its floor, {floor:.5g}, on average over true systems."
    return Table("Campaigns", ["order", *(f"after {count}" for count in shown)], rows, note)
