"""The figures of an experimental design."""

from typing import TYPE_CHECKING

import numpy as np

from hpcluq.display.chart import INITIAL, OBSERVED, UPDATED, panels
from hpcluq.store.store import Store

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def ranking(store: Store) -> "Figure":
    design = store["design"]
    gains, costs = design.read("expected_reduction"), design.read("cost")
    best = np.argsort(-gains, kind="stable")[:12][::-1]
    figure, (left, right) = panels(2, height=3.4)
    left.barh(np.arange(len(best)), gains[best], color=UPDATED, tick_label=design.read("experiment")[best].tolist())
    left.set(xlabel="expected reduction in MOCU", ylabel="experiment")
    right.hist(costs, 60, color=INITIAL)
    right.axvline(costs.mean(), color=UPDATED, label="mean cost")
    right.axvline(float(design.read("robust_cost")), color=OBSERVED, label="robust cost")
    right.set(xlabel="cost", ylabel="samples")
    right.legend()
    return figure


def campaigns(store: Store) -> "Figure":
    group = store["campaign"]
    curves, updates = group.read("mocu"), group.read("update")
    figure, (axes,) = panels(1, height=4.0)
    for strategy, runs, style in zip(
        group.read("strategy"), curves.swapaxes(0, 1), ("o-", "x--", "s-", "^-"), strict=True
    ):
        mean, error = runs.mean(axis=0), (runs - group.read("floor")[:, None]).std(axis=0) / np.sqrt(len(runs))
        (line,) = axes.plot(updates, mean, style, label=strategy, markersize=4)
        axes.fill_between(updates, mean - error, mean + error, color=line.get_color(), alpha=0.15, linewidth=0)
    axes.axhline(group.read("floor").mean(), color=INITIAL, linestyle=":", label="after every experiment")
    axes.set(xlabel="experiments run", ylabel="mean MOCU")
    axes.locator_params("x", integer=True)
    axes.legend()
    return figure
