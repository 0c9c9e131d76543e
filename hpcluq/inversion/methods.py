"""The one list of inversion methods."""

from hpcluq.inversion.likelihood.method import LIKELIHOOD
from hpcluq.inversion.method import Method
from hpcluq.inversion.ratio.method import RATIO

METHODS: list[Method] = [
    LIKELIHOOD,
    RATIO,
]
