"""The figures of a movie and its transport."""

from typing import TYPE_CHECKING, Any

import numpy as np

from hpcluq.display.chart import INITIAL, OBSERVED, UPDATED, panels
from hpcluq.numerics.arrays import Floats
from hpcluq.store.store import Store

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _map(axes: Any, store: Store, cells: Floats, title: str, **style: Any) -> Any:
    """Values by cell, with row 0 at the bottom. Land is grey."""
    (y, x), shape = store["movie"].read("extent"), store["movie"].attributes["settings"]["shape"][1:]
    axes.set(title=title, facecolor="#c5cbd3")
    if shape[0] == 1:
        axes.set(yticks=[], xlabel="state")
        x = x - 0.5
    image = cells.reshape(*shape, *cells.shape[1:])
    return axes.imshow(image, origin="lower", extent=(*x, *y), aspect="auto" if shape[0] == 1 else "equal", **style)


def frames(store: Store) -> "Figure":
    release, movie = store["movie"].read("release"), store["movie"].read("frames")
    shown = np.unique(release)[:3]
    figure, plots = panels(4 * len(shown), columns=4, height=1.7)
    for row, number in enumerate(shown):
        own = movie[release == number]
        for axes, index in zip(plots[4 * row :], np.linspace(0, len(own) - 1, 4).round().astype(int), strict=False):
            _map(axes, store, own[index].ravel(), f"Release {number}, frame {index}", cmap="Blues", vmin=0)
    return figure


def sets(store: Store) -> "Figure":
    from matplotlib import colormaps

    transfer = store["transfer"]
    membership, values = transfer.read("membership"), transfer.read("eigenvalue")
    figure, (left, right, density, spectrum) = panels(4, columns=2, height=2.9)
    land, certainty = np.isnan(membership[:, 0]), membership.max(axis=1)
    colours = colormaps["tab10"](np.nan_to_num(membership).argmax(axis=1) % 10)
    colours[:, 3] = np.where(land, 0, np.where(transfer.read("prior_only"), 0.35, 1))
    _map(left, store, colours, "The likeliest set (pale: prior only)")
    figure.colorbar(
        _map(right, store, certainty, "Its probability", cmap="viridis", vmin=1 / (membership.shape[1] + 1e-9), vmax=1),
        shrink=0.8,
    )
    figure.colorbar(
        _map(density, store, transfer.read("stationary"), "Stationary density", cmap="Blues", vmin=0), shrink=0.8
    )
    kept = [UPDATED if index < membership.shape[1] else INITIAL for index in range(len(values))]
    spectrum.scatter(np.arange(1, len(values) + 1), values, 30, kept)
    spectrum.set(title="Spectrum", xlabel="mode", ylabel="eigenvalue")
    spectrum.locator_params("x", integer=True)
    return figure


def held_out(store: Store) -> "Figure":
    prior = store["prior"]
    figure, (axes,) = panels(1, height=3.2)
    for name, errors, colour in zip(
        prior.read("forecaster"), prior.read("held_out_error"), (UPDATED, OBSERVED, INITIAL), strict=True
    ):
        axes.plot(errors, ".-", color=colour, label=name, linewidth=1)
    axes.set(xlabel="held-out pair of frames", ylabel="Hellinger distance", ylim=(0, None))
    axes.legend()
    return figure
