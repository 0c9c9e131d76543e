"""The horizon test on a GPU: one sample to a thread, with its whole state in the thread's own memory."""

from functools import cache
from typing import Any

import numpy as np
from numba import cuda

from hpcluq.design.maths.horizon import ROWS, spread_lanes

THREADS = 64


@cache
def spread_kernel(n: int) -> Any:
    """Compiled for n oscillators, so that the loops unroll and the arrays can live in registers."""
    pairs = n * (n - 1) // 2

    def spread(omega: Any, couplings: Any, out: Any) -> None:
        sample = cuda.grid(1)
        if sample < len(out):
            a, work = cuda.local.array((pairs, 1), np.float32), cuda.local.array((ROWS, n, 1), np.float32)
            result = cuda.local.array(1, np.float32)
            for pair in range(pairs):
                a[pair, 0] = couplings[pair, sample]
            spread_lanes(omega, a, work, result, n, 1)
            out[sample] = result[0]

    return cuda.jit(spread)


def spread_on_gpu(omega: Any, a: Any) -> Any:
    out = cuda.device_array(a.shape[1], np.float32)
    grid = -(-a.shape[1] // THREADS), THREADS
    spread_kernel(len(omega))[grid](cuda.to_device(omega), cuda.to_device(np.ascontiguousarray(a)), out)
    return out.copy_to_host()
