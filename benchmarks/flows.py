"""Flows with known transition matrices, and movies of particles in them. benchmarks/transfer.py scores them."""

import runpy
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

GYRE = runpy.run_path(Path(__file__).parents[1] / "configs/gyre.make.py")
FRAMES = 11
RELEASE_SITES = [(x, y) for x in (0.15, 0.5, 0.85) for y in (0.25, 0.75)]  # As shares of the domain's sides.


@dataclass(frozen=True)
class Flow:
    """On [0, width] by [0, height]. Particles are reflected at the sides that are not periodic."""

    velocity: Callable  # (t, x, y) -> (2, particle)
    reach: float  # the longest move in a frame
    size: tuple[float, float] = (2.0, 1.0)
    grid: tuple[int, int] = (16, 8)
    periodic: tuple[str, ...] = ()
    frame_time: float = 1.0
    jitter: float = 0.02  # the diffusion in a frame, as a share of the height
    repeats: bool = True  # Whether the clock restarts at each frame. If not, the truth is the mean over the frames.
    steps: int = 10  # of RK4, in a frame
    particles: int = 10_000
    sets: int = 2  # to ask for

    @property
    def section(self):
        """The keys of [transfer], but for the file."""
        extent = {"x": [0, self.size[0]], "y": [0, self.size[1]]}
        return {"extent": extent, "periodic": list(self.periodic), "max_displacement": self.reach, "sets": self.sets}

    def inside(self, points):
        size = np.array(self.size)[:, None]
        wraps = np.isin(["x", "y"], self.periodic)[:, None]
        return np.where(wraps, points % size, size - np.abs(size - np.abs(points)))

    def advance(self, points, frame, rng):
        dt = self.frame_time / self.steps
        start = 0 if self.repeats else frame * self.frame_time
        for step in range(self.steps):
            t = start + step * dt
            k1 = self.velocity(t, *points)
            k2 = self.velocity(t + dt / 2, *(points + dt / 2 * k1))
            k3 = self.velocity(t + dt / 2, *(points + dt / 2 * k2))
            k4 = self.velocity(t + dt, *(points + dt * k3))
            points = points + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        return self.inside(points + rng.normal(0, self.jitter * self.size[1], points.shape))

    def cells(self, points):
        grid = np.array(self.grid)[:, None]
        column, row = np.minimum((points / np.array(self.size)[:, None] * grid).astype(int), grid - 1)
        return row * self.grid[0] + column

    def movie(self, rng):
        """Shape (release, frame, y, x)."""
        columns, rows = self.grid
        height = self.size[1]
        frames = []
        for site in RELEASE_SITES:
            centre = np.multiply(site, self.size) + height * rng.uniform(-0.1, 0.1, 2)
            points = self.inside(centre[:, None] + rng.normal(0, 0.12 * height, (2, self.particles)))
            for frame in range(FRAMES):
                frames.append(np.bincount(self.cells(points), minlength=columns * rows))
                points = self.advance(points, frame, rng)
        return np.reshape(frames, (len(RELEASE_SITES), FRAMES, rows, columns))

    def past_and_future(self, rng, past=7, seen=10_000):
        """The first frames, of only so many particles; and the shares in the rest, shape (release, frame, cell)."""
        shares = self.movie(rng).reshape(len(RELEASE_SITES), FRAMES, -1) / self.particles
        counts = rng.multinomial(seen, shares[:, :past])
        return counts.reshape(len(RELEASE_SITES), past, *self.grid[::-1]), shares[:, past:]

    def ulam(self, rng, side=50):
        """The true matrix, from side² points in each cell."""
        count = self.grid[0] * self.grid[1]
        lattice = side * np.array(self.grid)
        points = (np.indices(lattice).reshape(2, -1) + 0.5) * (self.size / lattice)[:, None]
        frames = rng.integers(FRAMES - 1, size=points.shape[1])
        moves = self.cells(points) * count + self.cells(self.advance(points, frames, rng))
        return np.bincount(moves, minlength=count**2).reshape(count, count) / side**2


def eddies(t, x, y):
    """One large cell, and a pulsing lattice of eight small ones."""
    pulse = 0.08 * np.cos(2 * np.pi * t) ** 2
    u = np.pi * x
    v = np.pi * y
    large = 0.15 * np.array([-np.sin(u / 2) * np.cos(v), 0.5 * np.cos(u / 2) * np.sin(v)])
    return np.pi * (large + pulse * np.array([-np.sin(2 * u) * np.cos(2 * v), np.cos(2 * u) * np.sin(2 * v)]))


def bickley(grid, frame_time, reach, moving=True, repeats=True):
    """ψ = -U·L·tanh(y/L) + U·L·sech²(y/L)·Σ Aₙ·cos kₙ(x - cₙt), in Mm and days. `moving` rides with the third wave."""
    speed = 5.414
    half_width = 1.77
    radius = 6.371
    amplitudes = np.array([[0.0075], [0.15], [0.3]])
    wavenumbers = np.array([[2], [4], [6]]) / radius
    wave_speeds = speed * np.array([[0.1446], [0.205], [0.461]])
    observer = moving * wave_speeds[2]

    def velocity(t, x, y):
        tanh = np.tanh((y - 3) / half_width)
        core = speed * (1 - tanh**2)
        phases = (wavenumbers * (x - (wave_speeds - observer) * t)).astype(np.float32)
        u = core * (1 + 2 * tanh * (amplitudes * np.cos(phases)).sum(axis=0)) - observer
        v = -core * half_width * (amplitudes * wavenumbers * np.sin(phases)).sum(axis=0)
        return np.array([u, v])

    return Flow(velocity, reach, (np.pi * radius, 6.0), grid, ("x",), frame_time, repeats=repeats, steps=5)


def rolls(t, x, y):
    """Three convection rolls that sway from side to side, after Solomon and Gollub. The walls hold the sway at zero."""
    sway = 0.12 * np.sin(2 * np.pi * t)
    phase = np.pi * (x + sway * np.sin(np.pi * x / 3))
    slope = 1 + sway * np.pi / 3 * np.cos(np.pi * x / 3)
    return 0.3 * np.array([-np.sin(phase) * np.cos(np.pi * y), np.cos(phase) * np.sin(np.pi * y) * slope])


def sine_flow(t, x, y):
    """On a torus, a sinusoidal shear along x gives way to one along y in each period."""
    along_x = np.sin(np.pi * t) ** 2
    return 0.35 * np.array([along_x * np.sin(2 * np.pi * y), (1 - along_x) * np.sin(2 * np.pi * x + 1)])


def convergence(t, x, y):
    """A current that is not free of divergence, as at the sea's surface: it gathers mass towards y = 0.5."""
    meander = 0.1 * np.sin(np.pi * x) * np.sin(np.pi * y)
    return np.array([0.25 + 0.1 * np.cos(np.pi * y), meander + 0.02 * np.sin(2 * np.pi * y)])


FLOWS = {
    "Gyre": Flow(GYRE["gyre"](), 0.55),
    "Faster gyre": Flow(GYRE["gyre"](0.25, 0, 0.25), 1.05),
    "Eddies": Flow(eddies, 0.7),
    "Gyre, 32 by 16": Flow(GYRE["gyre"](0.13, 0.2, 0.1), 0.55, grid=(32, 16)),
    "Jet, 20 by 6, a day": bickley((20, 6), 1.0, 4.6),
    "Jet, 24 by 8, half a day, from the ground": bickley((24, 8), 0.5, 4.0, moving=False),
    "Jet, 32 by 12, half a day, unsteady": bickley((32, 12), 0.5, 2.8, repeats=False),
    "Jet, 24 by 12, a day": bickley((24, 12), 1.0, 4.6),
    # No setting was tuned on these.
    "Rolls": Flow(rolls, 0.55, (3.0, 1.0), (27, 9), sets=3),
    "Sine flow": Flow(sine_flow, 0.42, (1.0, 1.0), (14, 14), ("x", "y")),
    "Convergence": Flow(convergence, 0.55, grid=(20, 10), periodic=("x",), jitter=0.03),
    "Jet, 30 by 9, 18 hours": bickley((30, 9), 0.75, 3.8),
}
