"""The horizon test on a GPU: one sample to a thread, with its whole state in the thread's own memory."""

import math
from functools import cache
from typing import Any

import numpy as np
from numba import cuda

from hpcluq.design.maths.horizon import ROWS, Singles, spread_lanes

THREADS = 64  # in a block. A thread needs many registers, so blocks are small.


@cache
def spread_kernel(n: int) -> Any:
    """Compiled for n oscillators, so that the arrays can be the thread's own. A small network's fit in registers."""
    pairs = n * (n - 1) // 2

    def spread(omega: Singles, couplings: Singles, out: Singles) -> None:
        sample = cuda.grid(1)
        if sample >= len(out):
            return
        own_couplings = cuda.local.array((pairs, 1), np.float32)
        work = cuda.local.array((ROWS, n, 1), np.float32)
        own_spread = cuda.local.array(1, np.float32)
        for pair in range(pairs):
            own_couplings[pair, 0] = couplings[pair, sample]
        spread_lanes(omega, own_couplings, work, own_spread, n, 1)
        out[sample] = own_spread[0]

    return cuda.jit(spread)


def spread_on_gpu(omega: Singles, couplings: Singles) -> Singles:
    """From `couplings` of shape (pair, sample) to each sample's spread."""
    samples = couplings.shape[1]
    spreads = cuda.device_array(samples, np.float32)
    launch = spread_kernel(len(omega))[math.ceil(samples / THREADS), THREADS]
    launch(cuda.to_device(omega), cuda.to_device(np.ascontiguousarray(couplings)), spreads)
    return spreads.copy_to_host()
