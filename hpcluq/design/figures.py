"""The figures of an experimental design."""

from typing import TYPE_CHECKING

import numpy as np

from hpcluq.display.chart import INITIAL, OBSERVED, UPDATED, panels
from hpcluq.store.store import Store

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_BARS = 12  # As many as can be labelled at this height.
STRATEGY_STYLES = ("o-", "x--", "s-", "^-")  # The first two curves often coincide, so the second is dashed.


def ranking(store: Store) -> "Figure":
    """The best experiments' expected reductions, beside the histogram of the sampled costs."""
    design = store["design"]
    figure, (bars, histogram) = panels(2, height=3.4)

    reductions = design.read("expected_reduction")
    best_last = np.argsort(-reductions, kind="stable")[:MOST_BARS][::-1]
    labels = design.read("experiment")[best_last].tolist()
    bars.barh(np.arange(len(best_last)), reductions[best_last], color=UPDATED, tick_label=labels)
    bars.set(xlabel="expected reduction in MOCU", ylabel="experiment")

    costs = design.read("cost")
    histogram.hist(costs, bins=60, color=INITIAL)
    histogram.axvline(costs.mean(), color=UPDATED, label="mean cost")
    histogram.axvline(float(design.read("robust_cost")), color=OBSERVED, label="robust cost")
    histogram.set(xlabel="cost", ylabel="samples")
    histogram.legend()
    return figure


def campaigns(store: Store) -> "Figure":
    """Mean MOCU against the number of experiments. The bands are of its height above each system's own floor."""
    group = store["campaign"]
    by_strategy = group.read("mocu").swapaxes(0, 1)  # (strategy, system, update)
    updates = group.read("update")
    floors = group.read("floor")
    figure, (axes,) = panels(1, height=4.0)
    for strategy, curves, style in zip(group.read("strategy"), by_strategy, STRATEGY_STYLES, strict=True):
        mean = curves.mean(axis=0)
        error = (curves - floors[:, None]).std(axis=0) / np.sqrt(len(curves))
        (line,) = axes.plot(updates, mean, style, label=strategy, markersize=4)
        axes.fill_between(updates, mean - error, mean + error, color=line.get_color(), alpha=0.15, linewidth=0)
    axes.axhline(floors.mean(), color=INITIAL, linestyle=":", label="after every experiment")
    axes.set(xlabel="experiments run", ylabel="mean MOCU")
    axes.locator_params("x", integer=True)
    axes.legend()
    return figure
