"""Writes gyre.movie.npz: particles in a skewed, periodic double gyre, counted on a grid once a period."""

import numpy as np

SIZE = np.array([[2.0], [1.0]])


def gyre(speed=0.1, skew=0.3, sway=0.15):
    """The velocity of ψ = speed·sin(πf)·sin(πy), where f = ax² + (1 - 2a)x and a = skew + sway·sin 2πt."""

    def velocity(t, x, y):
        a = skew + sway * np.sin(2 * np.pi * t)
        f, slope = np.pi * (a * x**2 + (1 - 2 * a) * x), 2 * a * x + 1 - 2 * a
        return np.pi * speed * np.array([-np.sin(f) * np.cos(np.pi * y), np.cos(f) * np.sin(np.pi * y) * slope])

    return velocity


def reflect(points):
    return SIZE - np.abs(SIZE - np.abs(points))


def advance(velocity, points, rng):
    """One period in ten RK4 steps, and then a little diffusion."""
    for t in np.arange(10) / 10:
        k1 = velocity(t, *points)
        k2 = velocity(t + 0.05, *(points + 0.05 * k1))
        k3 = velocity(t + 0.05, *(points + 0.05 * k2))
        points = points + (k1 + 2 * k2 + 2 * k3 + velocity(t + 0.1, *(points + 0.1 * k3))) / 60
    return reflect(points + rng.normal(0, 0.02, points.shape))


def cells(points, rows):
    column, row = np.minimum((points * rows).astype(int), SIZE.astype(int) * rows - 1)
    return row * 2 * rows + column


def movie(velocity, rng, rows=8, particles=10_000):
    """Six releases of eleven frames: shape (release, frame, y, x)."""
    frames = []
    for centre in [(x, y) for x in (0.3, 1.0, 1.7) for y in (0.25, 0.75)]:
        points = reflect((centre + rng.uniform(-0.1, 0.1, 2))[:, None] + rng.normal(0, 0.12, (2, particles)))
        for _ in range(11):
            frames.append(np.bincount(cells(points, rows), minlength=2 * rows**2))
            points = advance(velocity, points, rng)
    return np.reshape(frames, (6, 11, rows, 2 * rows))


def ulam(velocity, rng, rows=8, side=50):
    """The true matrix, from side² points in each cell."""
    points, count = (np.indices((2 * rows * side, rows * side)).reshape(2, -1) + 0.5) / (rows * side), 2 * rows**2
    moves = cells(points, rows) * count + cells(advance(velocity, points, rng), rows)
    return np.bincount(moves, minlength=count**2).reshape(count, count) / side**2


if __name__ == "__main__":
    np.savez_compressed("gyre.movie.npz", frames=movie(gyre(), np.random.default_rng(0)).astype(np.int16))
