"""The LUQ paper's method at its authors' speed: their package where it is installed, else the same SciPy calls."""

import numpy as np
from common import installed, quiet
from scipy.optimize import curve_fit

NAME = "LUQ" if installed("luq") else "curve_fit"


def luq(predicted, observed, times):
    from luq.luq import LUQ
    from sklearn.decomposition import KernelPCA

    KernelPCA.lambdas_ = property(lambda self: self.eigenvalues_)  # Its name when LUQ 1.1 was released.
    return LUQ(predicted, observed, times)


def filter_series(times, series, *, points, tolerance, knots):
    if NAME == "LUQ":
        with quiet():
            return luq(series, series[:0], times).filter_data(0, len(times) - 1, points, tolerance, *knots)[0]
    t = (times - times[0]) / (times[-1] - times[0])
    return np.array([_filter_one(t, y, np.linspace(0, 1, points), tolerance, knots) for y in series])


def _filter_one(t, y, points, tolerance, knots):
    previous = np.inf
    for m in range(knots[0], knots[1] + 1):

        def spline(at, *unknowns, m=m):
            return np.interp(at, [0, *np.sort(unknowns[m:]), 1], unknowns[:m])

        even = np.linspace(0, 1, m)
        bounds = [-np.inf] * m + [0] * (m - 2), [np.inf] * m + [1] * (m - 2)
        with quiet():
            fit = curve_fit(spline, t, y, [*np.interp(even, t, y), *even[1:-1]], bounds=bounds, max_nfev=100_000)[0]
        values = spline(points, *fit)
        if np.abs(values - previous).mean() < tolerance * np.abs(y).mean():
            break
        previous = values
    return values
