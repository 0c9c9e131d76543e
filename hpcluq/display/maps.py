"""Maps of values at a mesh's nodes. They are drawn as images, so that their size does not grow with the mesh."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from hpcluq.display.chart import BACKGROUND, UPDATED
from hpcluq.numerics.arrays import Ints, Mask, at_most
from hpcluq.numerics.fields import Values
from hpcluq.readers.mesh import Mesh

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PIXELS = 400  # along a map's longer side
NEIGHBOURS = 5  # A node colours pixels out to most of the way to this many of the nearest nodes, itself included.
REACH = 0.75
MOST_ON_A_LINE = 5000  # nodes


@dataclass(frozen=True)
class Canvas:
    """Which node each pixel shows. Nodes that lie along a line are drawn as a curve instead."""

    mesh: Mesh
    nearest: Ints  # (row, column), or (point,) along a line
    covered: Mask  # the pixels that lie on the mesh

    @classmethod
    def of(cls, mesh: Mesh) -> "Canvas":
        from scipy.spatial import KDTree

        if np.ptp(mesh.y) == 0 or np.ptp(mesh.x) == 0:
            shown = at_most(np.arange(len(mesh.x)), MOST_ON_A_LINE)
            return cls(mesh, shown[np.argsort(mesh.x[shown], kind="stable")], np.ones(len(shown), bool))
        side = max(np.ptp(mesh.x), np.ptp(mesh.y)) / PIXELS
        columns, rows = (
            np.arange(places.min() + side / 2, places.max() + side / 2, side) for places in (mesh.x, mesh.y)
        )
        tree = KDTree(np.column_stack([mesh.x, mesh.y]), balanced_tree=False)
        distance, nearest = tree.query(np.stack(np.meshgrid(columns, rows), axis=-1))
        shown, place = np.unique(nearest, return_inverse=True)
        spacing = tree.query(tree.data[shown], [min(NEIGHBOURS, len(mesh.x))])[0][:, 0]
        return cls(mesh, nearest, distance <= np.maximum(REACH * spacing[place], side))

    def draw(self, axes: "Axes", values: Values, title: str, colours: str, limits: tuple[float, float]) -> None:
        """`values` has shape (node,). A node that is dry, or has no value, is grey."""
        from matplotlib.colors import ListedColormap

        shown = np.ma.masked_invalid(values[self.nearest])
        axes.set_title(title)
        if self.nearest.ndim == 1:
            axes.plot(self.mesh.x[self.nearest], shown, color=UPDATED)
            return
        x = self.mesh.x
        y = self.mesh.y
        aspect = 1 / np.cos(np.radians(y.mean())) if self.mesh.degrees else 1.0
        extent = x.min(), x.max(), y.min(), y.max()
        ground = np.ma.masked_array(np.zeros(shown.shape), ~self.covered)
        axes.imshow(ground, ListedColormap([BACKGROUND]), origin="lower", extent=extent, aspect=aspect)
        shown[~self.covered] = np.ma.masked
        image = axes.imshow(shown, colours, origin="lower", extent=extent, aspect=aspect, clim=limits)
        axes.figure.colorbar(image, ax=axes, shrink=0.8)


def finite_range(values: Values) -> tuple[float, float]:
    """Limits for a colour scale, which a few wild nodes don't stretch."""
    finite = values[np.isfinite(values)]
    if finite.size == 0:
        return 0.0, 1.0
    low, high = np.quantile(finite, [0.001, 0.999])
    return float(low), float(high)
