"""The figures of a movie and its transport."""

from typing import TYPE_CHECKING

import numpy as np

from hpcluq.display.chart import BACKGROUND, INITIAL, OBSERVED, UPDATED, panels
from hpcluq.numerics.arrays import Floats
from hpcluq.store.store import Store
from hpcluq.transfer.tables import has_clear_sets

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.image import AxesImage

SHOWN_RELEASES = 3
SHOWN_FRAMES = 4  # As many as fit across the page.
PRIOR_ONLY_OPACITY = 0.35


def _draw_cells(axes: "Axes", store: Store, cells: Floats, title: str, colour_map: str | None = None) -> "AxesImage":
    """Values of shape (cell,), or colours of shape (cell, 4), with row 0 at the bottom. Land is grey."""
    y, x = store["movie"].read("extent")
    _, rows, columns = store["movie"].attributes["settings"]["shape"]
    if rows == 1:
        x = x - 0.5  # Each state is centred on its number.
    pixels = cells.reshape(rows, columns, *cells.shape[1:])
    image = axes.imshow(pixels, origin="lower", extent=(x[0], x[1], y[0], y[1]), cmap=colour_map)
    axes.set(title=title, facecolor=BACKGROUND)
    if rows == 1:
        axes.set(yticks=[], xlabel="state", aspect="auto")
    return image


def frames(store: Store) -> "Figure":
    """A row of evenly spaced frames for each of the first releases."""
    release = store["movie"].read("release")
    movie = store["movie"].read("frames")
    shown = np.unique(release)[:SHOWN_RELEASES]
    figure, plots = panels(SHOWN_FRAMES * len(shown), columns=SHOWN_FRAMES, height=1.7)
    for row, number in enumerate(shown):
        own_frames = movie[release == number]
        indices = np.linspace(0, len(own_frames) - 1, SHOWN_FRAMES).round().astype(int)
        for column, index in enumerate(indices):
            axes = plots[row * SHOWN_FRAMES + column]
            image = _draw_cells(axes, store, own_frames[index].ravel(), f"Release {number}, frame {index}", "Blues")
            image.set_clim(vmin=0)
    return figure


def _set_colours(membership: Floats, prior_only: Floats) -> Floats:
    """The colour of each cell's likeliest set, shape (cell, 4). Land is clear."""
    from matplotlib import colormaps

    palette = colormaps["tab10"]
    colours = palette(np.nan_to_num(membership).argmax(axis=1) % palette.N)
    colours[prior_only, 3] = PRIOR_ONLY_OPACITY
    colours[np.isnan(membership[:, 0]), 3] = 0
    return colours


def sets(store: Store) -> "Figure":
    transfer = store["transfer"]
    membership = transfer.read("membership")
    count = membership.shape[1]
    if has_clear_sets(store):
        figure, (likeliest, certainty, density, spectrum) = panels(4, columns=2, height=2.9)
        colours = _set_colours(membership, transfer.read("prior_only"))
        _draw_cells(likeliest, store, colours, "The likeliest set (pale: prior only)")
        image = _draw_cells(certainty, store, membership.max(axis=1), "Its probability", "viridis")
        image.set_clim(1 / (count + 1e-9), 1)  # The range must not be empty for one set.
        figure.colorbar(image, shrink=0.8)
    else:
        figure, (density, spectrum) = panels(2, columns=2, height=2.9)

    image = _draw_cells(density, store, transfer.read("stationary"), "Stationary density", "Blues")
    image.set_clim(vmin=0)
    figure.colorbar(image, shrink=0.8)

    eigenvalues = transfer.read("eigenvalue")
    modes = np.arange(1, len(eigenvalues) + 1)
    spectrum.scatter(modes, eigenvalues, s=30, c=np.where(modes <= count, UPDATED, INITIAL))
    spectrum.set(title="Spectrum", xlabel="mode", ylabel="eigenvalue")
    spectrum.locator_params("x", integer=True)
    return figure


def held_out(store: Store) -> "Figure":
    forecasters = store["prior"].read("forecaster")
    errors = store["prior"].read("held_out_error")
    figure, (axes,) = panels(1, height=3.2)
    for name, own_errors, colour in zip(forecasters, errors, (UPDATED, OBSERVED, INITIAL), strict=True):
        axes.plot(own_errors, ".-", color=colour, label=name, linewidth=1)
    axes.set(xlabel="held-out pair of frames", ylabel="Hellinger distance", ylim=(0, None))
    axes.legend()
    return figure
