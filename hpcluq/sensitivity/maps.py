"""Sobol indices of a field, a block of nodes at a time.

A node is linear in the field's components. So the components' partial covariances are estimated once, and each
node's partial variances are quadratic forms in them.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from hpcluq.emulator.field import FieldEmulator, without_fold
from hpcluq.emulator.maths.emulation import Emulator
from hpcluq.models.distributions import Distribution
from hpcluq.numerics.arrays import Floats, blocks
from hpcluq.numerics.fields import Values
from hpcluq.sensitivity.maths.sobol import Indices, by_pair, indices
from hpcluq.sensitivity.series import MOST_UNEXPLAINED, Designs, named, unexplained_share
from hpcluq.store.group import Column

TILE = 2048  # Nodes whose quadratic forms are taken at once, so that their loadings stay in the cache.


def field_replicate(field: FieldEmulator, initial: Mapping[str, Distribution], seed: int, replicate: int) -> Floats:
    """Shape (2, 1 + 2·parameter, component, component): from the emulator, and from it less one fold of members."""
    components = field.basis.scores.shape[1]
    designs = Designs.draw(initial, components, seed, replicate)

    def covariances(emulator: Emulator) -> Floats:
        return designs.variances(partial(_expected, emulator), components, by_pair).stacked()

    refit = without_fold(field.emulator, field.runs.parameters(), field.basis.scores, replicate)
    return np.array([covariances(field.emulator), covariances(refit)])


def _expected(emulator: Emulator, parameters: Floats) -> Floats:
    return emulator.mean + emulator.expected_scores(parameters) @ emulator.axes


@dataclass(frozen=True)
class FieldIndices:
    name: str
    emulator: FieldEmulator
    covariances: Floats  # `field_replicate`'s, along a first dimension

    @property
    def unexplained(self) -> float:
        return self.emulator.emulator.held_out_share**2

    def columns(self) -> dict[str, Column]:
        nothing = np.empty((2, 0))
        names = named(Indices(nothing, nothing, nothing), f"{self.name}_")
        return dict.fromkeys(names, Column({"parameter": self.covariances.shape[2] // 2}, np.float32(np.nan)))

    def block(self, wanted: slice) -> dict[str, Values]:
        nodes = self.emulator.nodes(wanted)
        shape = self.covariances.shape[2] // 2, len(nodes.mean)
        arrays = {name: np.full(shape, np.nan, np.float32) for name in self.columns()}
        if self.unexplained > MOST_UNEXPLAINED:
            return arrays
        held_out = self.emulator.held_out
        error = np.maximum(nodes.variances(held_out.T @ held_out / len(held_out)), 0) + nodes.leftover**2
        for tile in blocks(len(nodes.mean), TILE):
            variances = nodes.take(tile).variances(self.covariances).astype(float)
            unexplained = unexplained_share(error[tile].astype(float), variances[:, 0, 0].mean(axis=0))
            for name, values in named(indices(variances[:, 0], variances[:, 1], unexplained), f"{self.name}_").items():
                arrays[name][:, tile] = values
        return arrays
