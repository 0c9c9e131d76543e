"""Maps of values at a mesh's nodes. A large mesh is drawn by pixels, so that the time hardly grows with it."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from hpcluq.display.chart import BACKGROUND, UPDATED
from hpcluq.numerics.arrays import Ints, Mask, at_most
from hpcluq.numerics.fields import Values
from hpcluq.readers.mesh import Mesh

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.cm import ScalarMappable

PIXELS = 400  # along a map's longer side
NEIGHBOURS = 5  # A node colours pixels out to most of the way to this many of the nearest nodes, itself included.
REACH = 0.75
MOST_TRIANGLES = 50_000  # More would be smaller than pixels.
MOST_ON_A_LINE = 5000  # nodes


@dataclass(frozen=True)
class Pixels:
    """Which node each pixel of a map shows."""

    nearest: Ints  # (row, column)
    covered: Mask  # the pixels that lie on the mesh

    @classmethod
    def of(cls, mesh: Mesh) -> "Pixels":
        from scipy.spatial import KDTree

        side = max(np.ptp(mesh.x), np.ptp(mesh.y)) / PIXELS
        centres = [np.arange(places.min(), places.max(), side) + side / 2 for places in (mesh.x, mesh.y)]
        tree = KDTree(np.column_stack([mesh.x, mesh.y]), balanced_tree=False, compact_nodes=False)
        distance, nearest = tree.query(np.stack(np.meshgrid(*centres), axis=-1))
        shown, place = np.unique(nearest, return_inverse=True)
        spacing = tree.query(tree.data[shown], [min(NEIGHBOURS, len(mesh.x))])[0][:, 0]
        return cls(nearest, distance <= np.maximum(REACH * spacing[place], side))


@dataclass(frozen=True)
class Canvas:
    """Draws several maps of one mesh."""

    mesh: Mesh

    @cached_property
    def _pixels(self) -> Pixels:
        return Pixels.of(self.mesh)

    def draw(self, axes: "Axes", values: Values, title: str, colours: str, limits: tuple[float, float]) -> None:
        """`values` has shape (node,). A node that is dry, or has no value, is grey. Nodes on a line give a curve."""
        from matplotlib import colormaps

        mesh = self.mesh
        axes.set_title(title)
        if np.ptp(mesh.y) == 0 or np.ptp(mesh.x) == 0:
            shown = at_most(np.arange(len(mesh.x)), MOST_ON_A_LINE)
            shown = shown[np.argsort(mesh.x[shown], kind="stable")]
            axes.plot(mesh.x[shown], np.ma.masked_invalid(values[shown]), color=UPDATED)
            return
        scale = colormaps[colours].with_extremes(bad=BACKGROUND)
        picture: ScalarMappable
        if mesh.faces.shape[1] == 3 and 0 < len(mesh.faces) <= MOST_TRIANGLES:
            levels = np.ma.masked_invalid(values[mesh.faces]).mean(axis=1)
            picture = axes.tripcolor(mesh.x, mesh.y, triangles=mesh.faces, facecolors=levels, cmap=scale, clim=limits)
        else:
            extent = mesh.x.min(), mesh.x.max(), mesh.y.min(), mesh.y.max()
            opacity = self._pixels.covered.astype(float)
            levels = np.ma.masked_invalid(values[self._pixels.nearest])
            picture = axes.imshow(levels, scale, origin="lower", extent=extent, clim=limits, alpha=opacity)
        axes.set_aspect(1 / np.cos(np.radians(mesh.y.mean())) if mesh.degrees else 1.0)
        axes.figure.colorbar(picture, ax=axes, shrink=0.8)


def finite_range(values: Values) -> tuple[float, float]:
    """Limits for a colour scale, which a few wild nodes don't stretch."""
    finite = values[np.isfinite(values)]
    if finite.size == 0:
        return 0.0, 1.0
    low, high = np.quantile(finite, [0.001, 0.999])
    return float(low), float(high)
