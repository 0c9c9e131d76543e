"""Loops over short vectors. A cost takes microseconds, and NumPy's calls would allocate, or go through BLAS."""

from hpcluq.numerics.arrays import Floats
from hpcluq.numerics.compiled import part


@part
def copy(source: Floats, target: Floats) -> None:
    for i in range(len(source)):
        target[i] = source[i]


@part
def fill(value: float, target: Floats) -> None:
    for i in range(len(target)):
        target[i] = value


@part
def scale(factor: float, target: Floats) -> None:
    for i in range(len(target)):
        target[i] *= factor


@part
def add(factor: float, source: Floats, target: Floats) -> None:
    for i in range(len(source)):
        target[i] += factor * source[i]


@part
def dot(x: Floats, y: Floats) -> float:
    product = 0.0
    for i in range(len(x)):
        product += x[i] * y[i]
    return product


@part
def total(x: Floats) -> float:
    running = 0.0
    for value in x:
        running += value
    return running


@part
def max_norm(x: Floats) -> float:
    largest = 0.0
    for value in x:
        largest = max(largest, abs(value))
    return largest


@part
def distance(x: Floats, y: Floats) -> float:
    """In the maximum norm."""
    largest = 0.0
    for i in range(len(x)):
        largest = max(largest, abs(x[i] - y[i]))
    return largest
