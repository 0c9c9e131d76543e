"""The one list of inversion methods."""

from hpcluq.inversion.method import Method
from hpcluq.inversion.ratio.method import RATIO
from hpcluq.inversion.rounds.method import LIKELIHOOD_WITH_FEW_RUNS

METHODS: list[Method] = [
    LIKELIHOOD_WITH_FEW_RUNS,
    RATIO,
]
