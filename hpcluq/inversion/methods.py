"""The one list of inversion methods."""

from hpcluq.inversion.method import Method
from hpcluq.inversion.ratio.method import RATIO
from hpcluq.inversion.reweighted import LIKELIHOOD

METHODS: list[Method] = [
    LIKELIHOOD,
    RATIO,
]
