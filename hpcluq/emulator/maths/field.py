"""An emulator of a field, which is learned from a sample of its nodes and applied to the others a block at a time.

The members' principal components on the sample are emulated. Any node's values are then regressed on those
components, so the cost is linear in the nodes, and no step holds them all.
"""

from dataclasses import dataclass

import numpy as np

from hpcluq.emulator.maths.components import principal_components
from hpcluq.emulator.maths.dry import complete
from hpcluq.numerics.arrays import Floats
from hpcluq.numerics.fields import DRY, Values

MOST_PATTERNS = 8  # On which a dry node is regressed. It has few wet members to fit more with.
FEWEST_WET = 8  # Nodes that every member wets, below which the others give the patterns too.
FAINTEST = 1e-5  # As a share of the first component's spread. Single precision holds nothing finer.


@dataclass(frozen=True)
class Basis:
    """How the members differ. Both arrays are centred, and have orthogonal columns."""

    scores: Floats  # (member, component), of the field with its dry nodes filled in
    patterns: Floats  # (member, pattern), of the nodes that every member wets

    @classmethod
    def of(cls, sample: Values) -> "Basis":
        """From some nodes, shape (member, node)."""
        wet = np.isfinite(sample)
        always_wet = wet.all(axis=0)
        if always_wet.sum() >= FEWEST_WET:
            levels = sample[:, always_wet]
        else:
            lowest = np.where(wet, sample, np.inf).min(axis=0)
            levels = np.nan_to_num(np.where(wet, sample, lowest), posinf=0.0)
        patterns = _scores(levels)[:, : min(MOST_PATTERNS, max(len(sample) // 4, 1))]
        return cls(_scores(complete(sample, patterns).levels), patterns)


def _scores(levels: Values) -> Floats:
    """Principal components, scaled so that their squares sum to a typical node's."""
    scores = principal_components(levels.astype(float), np.full(len(levels), 1 / len(levels))).scores
    spreads = scores.std(axis=0)
    return scores[:, spreads >= FAINTEST * spreads[0]] / np.sqrt(levels.shape[1])


@dataclass(frozen=True)
class Nodes:
    """Some nodes, as linear functions of the components."""

    mean: Values  # (node,)
    loadings: Values  # (component, node)
    leftover: Values  # (node,): the standard deviation of what the components miss, in a member that was not seen
    shore: Values  # (node,): see `complete`

    @classmethod
    def of(cls, values: Values, basis: Basis) -> "Nodes":
        """From the members' values there, shape (member, node)."""
        completed = complete(values, basis.patterns)
        mean = completed.levels.mean(axis=0, dtype=float).astype(np.float32)
        centred = completed.levels - mean
        loadings = np.linalg.pinv(basis.scores).astype(np.float32) @ centred
        centred -= basis.scores.astype(np.float32) @ loadings
        members, components = basis.scores.shape
        freedom = max(members - components - 1, 1)
        variance = np.einsum("mn,mn->n", centred, centred) * (members / freedom**2)  # Generalised cross-validation.
        return cls(mean, loadings, np.sqrt(variance), completed.shore)

    def take(self, nodes: slice) -> "Nodes":
        return Nodes(self.mean[nodes], self.loadings[:, nodes], self.leftover[nodes], self.shore[nodes])

    def levels(self, scores: Values, normals: Values) -> Values:
        """Shape (node, sample), from (sample, component), and a standard normal for each sample's leftover.

        All nodes share that normal, which is right for any one node's distribution.
        """
        by_node = np.vstack([self.loadings, self.leftover, self.mean]).T
        levels = by_node @ np.vstack([scores.T, normals, np.ones_like(normals)])
        np.copyto(levels, np.float32(DRY), where=levels < self.shore[:, None])
        levels[np.isnan(self.shore)] = np.nan
        return levels

    def variances(self, covariances: Floats) -> Values:
        """Shape (..., node), from covariances of the components, shape (..., component, component)."""
        matrices = covariances.astype(np.float32).reshape(-1, *covariances.shape[-2:])
        variances = [np.einsum("cn,cn->n", matrix @ self.loadings, self.loadings) for matrix in matrices]
        return np.reshape(variances, (*covariances.shape[:-2], -1))
