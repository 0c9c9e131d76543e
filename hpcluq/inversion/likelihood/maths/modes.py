"""A predictor's error in the likelihood: a few modes with normal amplitudes, which are integrated out.

With whitened modes Φ and residuals e, let G = ΦΦᵀ and b = Φe. With amplitudes of standard deviation s, Woodbury's
identity gives the log likelihood -½·(eᵀe - bᵀMb) - ½·log det(I + sGs), where M = s(I + sGs)⁻¹s. Given the residuals,
the amplitudes have mean Mb and covariance M.
"""

from dataclasses import dataclass

import numpy as np

from hpcluq.numerics.arrays import Floats


@dataclass(frozen=True)
class Amplitudes:
    """What the residuals say of the modes' amplitudes, at each point."""

    root: Floats  # (point, mode, mode): M = rootᵀ·root
    half_log_determinant: Floats  # (point,)
    sizes: Floats  # (point, mode)

    @classmethod
    def of(cls, gram: Floats, variance: Floats) -> "Amplitudes":
        """`gram` is G, for all points or for each, and `variance` is (point, mode)."""
        sizes = np.sqrt(np.maximum(np.nan_to_num(variance), 1e-200))
        if gram.ndim == 2 and np.isfinite(gram).all() and (sizes == sizes[:, :1]).all():
            # One set of axes serves every point.
            strengths, axes = np.linalg.eigh(gram)
            widening = 1 + sizes**2 * np.maximum(strengths, 1e-15 * strengths[-1])
            return cls((sizes / np.sqrt(widening))[:, :, None] * axes.T, 0.5 * np.log(widening).sum(axis=1), sizes)
        scaled = sizes[:, :, None] * gram * sizes[:, None, :]
        diagonal = np.arange(sizes.shape[1])
        scaled[:, diagonal, diagonal] = 1 + (1 + 1e-12) * scaled[:, diagonal, diagonal]  # Against rounding.
        factor = np.linalg.cholesky(scaled)
        root = np.linalg.inv(factor) * sizes[:, None, :]
        return cls(root, np.log(factor[:, diagonal, diagonal]).sum(axis=1), sizes)

    def explained(self, projections: Floats) -> Floats:
        """bᵀMb for several b at once: (point, mode, row) to (point, row, row)."""
        reduced = self.root @ projections
        return reduced.transpose(0, 2, 1) @ reduced

    def mean(self, projections: Floats) -> Floats:
        """Both b and the result are (point, mode)."""
        return np.einsum("pij,pi->pj", self.root, np.einsum("pij,pj->pi", self.root, projections))

    def draw(self, projections: Floats, rng: np.random.Generator) -> Floats:
        return self.mean(projections) + np.einsum("pij,pi->pj", self.root, rng.standard_normal(projections.shape))

    def log_penalty(self, amplitudes: Floats) -> Floats:
        """What to add to the log likelihood of the residuals that are left, once the mean amplitudes are taken out."""
        return -0.5 * np.square(amplitudes / self.sizes).sum(axis=1) - self.half_log_determinant
