"""Dry and missing values in a field, filled in so that the field stays a smooth function of the parameters.

A dry node's level is censored: the water stayed below the ground. Each such node is regressed on the patterns of the
nodes that every member wets, and its dry members take the level that the regression continues to, kept below every wet
one. Whatever is later predicted below the node's `shore` is dry.
"""

from dataclasses import dataclass

import numpy as np

from hpcluq.numerics.arrays import Floats, Mask
from hpcluq.numerics.fields import DRY, Values

# Depths are in a typical wet node's standard deviations, below the node's lowest wet level.
DRY_WEIGHT = 1e-4  # A dry member only says which way the level falls, where too few wet ones do.
DEPTH = 6.0  # It is drawn to this depth, so weakly.
MARGIN = 0.1  # If the fit would wet it, it is held at this depth.
REFITS = 3
RIDGE = 1e-4  # Keeps the regression defined where it has more patterns than wet members.


@dataclass(frozen=True)
class Completed:
    levels: Values  # (member, node), all finite; zero at a node that no member wets
    shore: Values  # (node,): -inf if no member is dry, inf if all are, and NaN if all are missing


def complete(values: Values, patterns: Floats) -> Completed:
    """`values` has shape (member, node). `patterns`, (member, pattern), is centred, and in the field's own units."""
    wet = np.isfinite(values)
    dry = values == DRY
    levels = np.where(wet, values, np.float32(0))
    shore = np.where(dry.any(axis=0), np.inf, np.nan).astype(np.float32)
    shore[wet.any(axis=0)] = DRY
    partial = wet.any(axis=0) & ~wet.all(axis=0)
    if partial.any():
        levels[:, partial], shore[partial] = _continued(levels[:, partial], wet[:, partial], dry[:, partial], patterns)
    return Completed(levels, shore)


def _continued(levels: Values, wet: Mask, dry: Mask, patterns: Floats) -> tuple[Floats, Floats]:
    """The levels and the shore at nodes that some members wet and some don't.

    Wet members are fitted by least squares. A dry one counts in full only while the fit would put it above the lowest
    wet one, so the fit is repeated a few times, as an active-set method.
    """
    typical = np.sqrt((patterns**2).sum(axis=1).mean()) or 1.0
    design = np.column_stack([np.ones(len(patterns)), patterns / typical])
    lowest = np.where(wet, levels, np.inf).min(axis=0)
    heights = levels - lowest
    binding = np.zeros_like(dry)
    for _ in range(REFITS):
        weights = np.where(wet | binding, 1.0, DRY_WEIGHT * dry)
        targets = np.where(wet, heights, np.where(binding, -MARGIN * typical, -DEPTH * typical))
        fitted = _ridge_fit(design, weights, targets)
        binding |= dry & (fitted > 0)

    below = np.minimum(fitted, -1e-3 * typical)
    highest_dry = np.where(dry, below, -np.inf).max(axis=0)
    return np.where(wet, levels, lowest + np.where(dry, below, fitted)), lowest + highest_dry / 2


def _ridge_fit(design: Floats, weights: Floats, targets: Floats) -> Floats:
    """A weighted regression for each column of `targets`. The first column of `design`, a constant, has no penalty."""
    count = design.shape[1]
    products = (design[:, :, None] * design[:, None, :]).reshape(len(design), -1)
    normal = (weights.T @ products).reshape(-1, count, count) + np.diag([0.0] + [RIDGE] * (count - 1))
    coefficients = np.linalg.solve(normal, ((weights * targets).T @ design)[..., None])[..., 0]
    return design @ coefficients.T
