"""Whether a transition matrix has clear coherent sets, and how many.

Spectral clustering returns as many sets as it is asked for, whatever the flow. A gap in the spectrum is not needed:
a jet divides its channel although the vortices beside it have eigenvalues as large. Where the sets are real, the
leading eigenvectors are nearly constant on each, as in Perron cluster analysis.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

from hpcluq.numerics.arrays import Floats
from hpcluq.transfer.maths.coherent import Spectrum, clusters

# Diffusion alone along a line has a blur of 1 - 8/π², or 0.19. Sets that are much more blurred have no edge.
MOST_BLUR = 0.25
SHARP_BLUR = MOST_BLUR / 2
# A wide gap in the spectrum is evidence of its own. A strong shear across the cells blurs even a real edge.
WIDE_GAP = 2.5
MOST_BLUR_BEFORE_A_GAP = 1 / 3
LEAST_SLOWNESS = 2  # The last mode in the spectrum must decay this many times faster than the sets mix.
SLOWEST_RATE = 1e-9  # Sets that never mix have a rate of zero, but for rounding.


@dataclass(frozen=True)
class Partition:
    """The best division into some number of sets."""

    count: int
    blur: float  # the greatest share of a leading eigenvector's variance that lies within the sets
    gap: float  # the next mode's rate of decay, over that of the sets' last
    slowness: float  # the same for the last mode in the spectrum

    @property
    def is_beyond_doubt(self) -> bool:
        return self.gap >= WIDE_GAP and self.blur <= SHARP_BLUR

    @property
    def is_distinct(self) -> bool:
        if self.gap >= WIDE_GAP:
            return self.blur <= MOST_BLUR_BEFORE_A_GAP
        return self.blur <= MOST_BLUR and self.slowness >= LEAST_SLOWNESS


def clear_counts(matrix: sparse.csr_array, spectrum: Spectrum) -> list[int]:
    """The numbers of sets, from 2 to one less than the spectrum's modes, that are clear. The widest gap comes first.

    Once one number is beyond doubt, another with a narrower gap is clear only if it is so too.
    """
    weights = (matrix.sum(axis=0) + matrix.sum(axis=1)) / 2
    partitions = [_partition(weights, spectrum, count) for count in range(2, len(spectrum.values))]
    counts = []
    is_outshone = False
    for partition in sorted(partitions, key=lambda partition: -partition.gap):
        if partition.is_beyond_doubt or (partition.is_distinct and not is_outshone):
            counts.append(partition.count)
        is_outshone |= partition.is_beyond_doubt
    return counts


def _partition(weights: Floats, spectrum: Spectrum, count: int) -> Partition:
    """The eigenvectors are orthonormal under `weights`, shape (state,)."""
    vectors = spectrum.vectors[:, :count]
    indicators = np.eye(count)[clusters(vectors)]
    sizes = np.maximum(weights @ indicators, np.finfo(float).tiny)
    cosines = linalg.svdvals((indicators * weights[:, None] / np.sqrt(sizes)).T @ vectors)
    rates = np.maximum(1 - spectrum.values, SLOWEST_RATE)
    return Partition(
        count,
        blur=float(1 - cosines.min() ** 2),
        gap=float(rates[count] / rates[count - 1]),
        slowness=float(rates[-1] / rates[count - 1]),
    )
