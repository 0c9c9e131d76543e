"""Prints chain.counts.csv: three releases on a ring of twelve states, which has three blocks that seldom mix."""

import numpy as np

BLOCKS = np.repeat([0, 1, 2], [3, 4, 5])


def matrix():
    i, j = np.indices((12, 12))
    weights = (1 + (i + 2 * j) % 4 + 4 * (i == j)) * np.where(BLOCKS[i] == BLOCKS[j], 1, 0.05)
    weights *= np.minimum((i - j) % 12, (j - i) % 12) <= 2
    return weights / weights.sum(axis=1, keepdims=True)


def movie(rng):
    """Shape (release, frame, state)."""
    frames = np.zeros((3, 6, 12), int)
    frames[[0, 1, 2], 0, [0, 4, 8]] = 1000
    for frame in range(5):
        frames[:, frame + 1] = rng.multinomial(frames[:, frame], matrix()).sum(axis=1)
    return frames


if __name__ == "__main__":
    print("release", "frame", *(f"state {i}" for i in range(12)), sep=",")
    for release, frames in enumerate(movie(np.random.default_rng(0))):
        for frame, counts in enumerate(frames):
            print(release, frame, *counts, sep=",")
