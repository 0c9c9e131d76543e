"""Right-hand sides of the built-in ODEs. They are written, and compiled, just as a user's own would be."""

from hpcluq.numerics.arrays import Floats


def oscillator(t: float, y: Floats, c: float, omega0: float) -> tuple[float, float]:
    """The damped harmonic oscillator, y'' + 2c·y' + omega0²·y = 0."""
    return y[1], -2.0 * c * y[1] - omega0 * omega0 * y[0]


def selkov(t: float, y: Floats, a: float, b: float) -> tuple[float, float]:
    """Sel'kov's glycolysis model with its equilibrium at the origin: equations 5.1 and 5.2 of the LUQ paper."""
    adp = y[0] + b
    f6p = y[1] + b / (a + b * b)
    flux = (a + adp * adp) * f6p
    return flux - adp, b - flux
