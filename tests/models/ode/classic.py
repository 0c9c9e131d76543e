"""Well-known systems, as a user would write them. In the stiff ones, `a` and `b` scale two of the usual rates."""


def oscillator(t, y, c, omega0):
    x, v = y
    return [v, -2 * c * v - omega0**2 * x]


def selkov(t, y, a, b):
    x, f6p = y[0] + b, y[1] + b / (a + b**2)
    return [-x + a * f6p + x**2 * f6p, b - a * f6p - x**2 * f6p]


def robertson(t, y, a, b):
    slow, back, fast = 0.04 * a * y[0], 1e4 * b * y[1] * y[2], 3e7 * y[1] ** 2
    return back - slow, slow - back - fast, fast


def hires(t, y, a, b):
    binding, release = 280 * a * y[5] * y[7], 1.81 * b * y[6]
    return (
        -1.71 * y[0] + 0.43 * y[1] + 8.32 * y[2] + 0.0007,
        1.71 * y[0] - 8.75 * y[1],
        -10.03 * y[2] + 0.43 * y[3] + 0.035 * y[4],
        8.32 * y[1] + 1.71 * y[2] - 1.12 * y[3],
        -1.745 * y[4] + 0.43 * y[5] + 0.43 * y[6],
        -binding + 0.69 * y[3] + 1.71 * y[4] - 0.43 * y[5] + 0.69 * y[6],
        binding - release,
        release - binding,
    )


def van_der_pol(t, y, a, b):
    return y[1], 1000 * a * (1 - y[0] ** 2) * y[1] - b * y[0]
