"""The forecast of a field, a block of nodes at a time."""

from dataclasses import dataclass

import numpy as np

from hpcluq.emulator.field import FieldEmulator
from hpcluq.forecast.section import ForecastSection
from hpcluq.numerics.arrays import Floats, blocks
from hpcluq.numerics.fields import DRY, Values
from hpcluq.store.group import Column

MOST_DRAWS = 4096  # A chance is then good to well under 0.01.
TILE = 64  # Nodes whose draws are held at once, so that they stay in the cache.
NO_VALUE = np.float32(np.nan)


@dataclass(frozen=True)
class FieldForecast:
    name: str
    emulator: FieldEmulator
    section: ForecastSection
    scores: Values  # (draw, component), with their error
    normals: Values  # (draw,): for what the components leave out
    error_covariance: Floats  # (component, component)

    @classmethod
    def of(
        cls, name: str, emulator: FieldEmulator, section: ForecastSection, parameters: Floats, rng: np.random.Generator
    ) -> "FieldForecast":
        scores, errors = emulator.draw(parameters[:MOST_DRAWS], rng)
        normals = rng.standard_normal(len(scores), np.float32)
        return cls(
            name, emulator, section, (scores + errors).astype(np.float32), normals, errors.T @ errors / len(errors)
        )

    def columns(self) -> dict[str, Column]:
        units = {"units": self.emulator.runs.first.units}
        columns = {
            self.name: Column({"quantile": len(self.section.quantiles)}, NO_VALUE, units),
            f"{self.name}_wet": Column(fill=NO_VALUE),
            f"{self.name}_error": Column(fill=NO_VALUE, attributes=units),
        }
        if self.section.thresholds:
            columns[f"{self.name}_exceedance"] = Column({"threshold": len(self.section.thresholds)}, NO_VALUE)
        return columns

    def block(self, wanted: slice) -> dict[str, Values]:
        """The columns at these nodes. Quantiles are order statistics, as there is nothing between dry and wet."""
        nodes = self.emulator.nodes(wanted)
        count = len(nodes.mean)
        ranks = (np.array(self.section.quantiles) * len(self.scores)).astype(int)
        thresholds = np.array([DRY, *self.section.thresholds], np.float32)
        quantiles = np.empty((len(ranks), count), np.float32)
        chances = np.empty((len(thresholds), count), np.float32)
        for tile in blocks(count, TILE):
            levels = nodes.take(tile).levels(self.scores, self.normals)
            levels.sort(axis=1)
            quantiles[:, tile] = levels[:, ranks].T
            chances[:, tile] = [(levels > threshold).sum(axis=1, dtype=np.uint16) for threshold in thresholds]
        chances /= len(self.scores)
        error = np.sqrt(np.maximum(nodes.variances(self.error_covariance), 0) + nodes.leftover**2)
        chances[:, np.isnan(nodes.shore)] = np.nan
        error[np.isnan(nodes.shore)] = np.nan
        arrays = {self.name: quantiles, f"{self.name}_wet": chances[0], f"{self.name}_error": error}
        if self.section.thresholds:
            arrays[f"{self.name}_exceedance"] = chances[1:]
        return arrays
