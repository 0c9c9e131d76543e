"""Models whose Sobol indices or flood maps are known without hpcluq."""

import numpy as np
import xarray
from scipy.stats import qmc


def uniforms(**ranges):
    return {name: {"distribution": "uniform", "low": low, "high": high} for name, (low, high) in ranges.items()}


def design(parameters, count, seed):
    """A scrambled Sobol design, shape (member, parameter)."""
    lows, highs = np.transpose([(law["low"], law["high"]) for law in parameters.values()])
    return qmc.scale(qmc.Sobol(len(lows), rng=seed).random_base2((count - 1).bit_length())[:count], lows, highs)


def ishigami(times, x1, x2, x3):
    return (np.sin(x1) + 7 * np.sin(x2) ** 2 + 0.1 * x3**4 * np.sin(x1)) * np.ones_like(times)


ISHIGAMI = uniforms(x1=(-np.pi, np.pi), x2=(-np.pi, np.pi), x3=(-np.pi, np.pi))
_V1, _V2, _V13 = (1 + 0.1 * np.pi**4 / 5) ** 2 / 2, 49 / 8, 0.01 * np.pi**8 * 8 / 225
ISHIGAMI_INDICES = np.array([[_V1, _V2, 0], [_V1 + _V13, _V2, _V13]]) / (_V1 + _V2 + _V13)  # first, total


def borehole(times, rw, r, Tu, Hu, Tl, Hl, L, Kw):
    log = np.log(r / rw)
    return 2 * np.pi * Tu * (Hu - Hl) / (log * (1 + 2 * L * Tu / (log * rw**2 * Kw) + Tu / Tl)) * np.ones_like(times)


BOREHOLE = uniforms(
    rw=(0.05, 0.15),
    r=(100, 50_000),
    Tu=(63_070, 115_600),
    Hu=(990, 1110),
    Tl=(63.1, 116),
    Hl=(700, 820),
    L=(1120, 1680),
    Kw=(9855, 12_045),
)


def recorded(path, model, parameters, count, seed, times=(0.0, 1.0)):
    """A study of `count` finished runs of a vectorised model."""
    values = design(parameters, count, seed)
    series = model(np.array(times), *values.T[..., None])
    np.savez(path, time=times, series=series, parameters=values, parameter=list(parameters))
    return {"seed": seed, "parameters": parameters, "predicted": {"file": path}}


STORM = uniforms(wind=(0.6, 1.4), track=(-0.4, 0.4), friction=(0.0, 1.0))


def surge(x, y, wind, track, friction):
    """The water's level over a coast along x, whether or not it is above the ground."""
    return wind**2 * (0.5 + 2 * y) * np.exp(-2 * (x - track) ** 2) * (1 - 0.3 * friction * y)


def flood(x, y, parameters):
    """The peak level, shape (member, node), or -inf where the water stays below a beach that rises with y."""
    level = surge(x, y, *parameters.T[..., None])
    return np.where(level > 8 * (y - 0.6), level, -np.inf)


def coast(side):
    """The nodes of a square grid."""
    y, x = np.meshgrid(np.linspace(0, 1, side), np.linspace(-1, 1, side), indexing="ij")
    return x.ravel(), y.ravel()


def recorded_flood(path, side, count, seed):
    """A study of finished runs, with dry nodes marked as ADCIRC marks them."""
    x, y = coast(side)
    values = design(STORM, count, seed)
    times = np.linspace(0, 1, 11)
    peaks = np.vstack([np.maximum(flood(x, y, row[None]), -99999).astype(np.float32) for row in values])
    variables = {
        "series": (("member", "time"), surge(0.0, 0.5, *values.T[..., None]) * np.sin(np.pi * times)),
        "parameters": (("member", "parameter"), values),
        "zeta_max": (("member", "node"), peaks, {"units": "m"}),
    }
    coordinates = {"time": times, "parameter": list(STORM), "x": ("node", x), "y": ("node", y)}
    xarray.Dataset(variables, coordinates).to_netcdf(path)
    return {"seed": seed, "parameters": STORM, "predicted": {"file": path, "fields": ["zeta_max"]}}
