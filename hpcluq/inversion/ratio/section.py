"""The [dynamics] and [qoi] sections of a study file."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, PositiveFloat, model_validator

from hpcluq.inversion.ratio.maths.clustering import ClusterMethod
from hpcluq.inversion.ratio.maths.kernels import Kernel, KernelName
from hpcluq.inversion.ratio.maths.qoi import MOST_QOI, Rule
from hpcluq.section import Keyword, Section, keyword

OTHER_SPELLINGS = {"k_means": "kmeans", "gaussian_mixture": "gmm"}


class KernelSection(Section):
    kernel: Annotated[KernelName, Keyword]
    gamma: PositiveFloat | None = None
    degree: int = Field(default=3, ge=1, le=10)
    coef0: float = 1.0

    def build(self, features: int) -> Kernel:
        """`gamma` defaults to one over the number of features, which is scikit-learn's "auto"."""
        return Kernel(self.kernel, self.gamma or 1.0 / features, self.degree, self.coef0)


class SvmSection(KernelSection):
    kernel: Annotated[Literal["linear", "rbf", "poly", "sigmoid"], Keyword]
    coef0: float = 0.0
    C: PositiveFloat = 1.0


def _name_or_table(proposal: object) -> object:
    if isinstance(proposal, str):
        return {"kernel": proposal}
    return proposal


def _one_spelling(name: object) -> str:
    word = str(keyword(name))
    return OTHER_SPELLINGS.get(word, word)


class DynamicsSection(Section):
    method: Annotated[ClusterMethod, BeforeValidator(_one_spelling)] = "kmeans"
    clusters: Annotated[int, Field(ge=1, le=50)] | Literal["auto"] = "auto"
    folds: int = Field(default=10, ge=2, le=100)
    proposals: list[Annotated[SvmSection, BeforeValidator(_name_or_table)]] = Field(
        default=["linear", "rbf", "poly", "sigmoid"], min_length=1, validate_default=True
    )


class QoiSection(Section):
    count: Annotated[int, Field(ge=1, le=MOST_QOI)] | Literal["auto"] | None = None
    variance: float | None = Field(default=None, gt=0, lt=1)
    kernels: list[Annotated[KernelSection, BeforeValidator(_name_or_table)]] = Field(
        default=["linear", "rbf", "sigmoid", "poly", "cosine"], min_length=1, validate_default=True
    )
    choose: Annotated[Rule, Keyword] = "informative"

    @model_validator(mode="after")
    def _one_rule(self) -> Self:
        if self.count and self.variance:
            raise ValueError("give count or variance, not both")
        return self

    @property
    def wanted(self) -> int | None:
        """How many QoI the study asks for, if it names a number."""
        if isinstance(self.count, int):
            return self.count
        return None

    @property
    def is_automatic(self) -> bool:
        return not self.wanted and not self.variance
