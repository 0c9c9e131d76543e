"""The distributions that a study can give a parameter."""

from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator, Field, PositiveFloat, model_validator

from hpcluq.numerics.arrays import Floats
from hpcluq.section import Section, keyword

MOST_EXACT_INTEGER = 2**53  # The store keeps parameters as doubles.


class _Distribution(Section):
    """One parameter's distribution. A subclass names its keys, and builds SciPy's distribution from them."""

    logarithmic: ClassVar[bool] = False  # Whether its densities are best estimated, and shown, on a log axis.

    def _law(self, stats: Any) -> Any:
        raise NotImplementedError

    @property
    def law(self) -> Any:
        """SciPy's frozen distribution. SciPy's statistics are slow to import, so they wait until they are needed."""
        from scipy import stats

        return self._law(stats)

    @property
    def support(self) -> tuple[float, float]:
        """The least and the greatest value that it can give."""
        lowest = 0.0 if self.logarithmic else -np.inf
        return lowest, np.inf

    def quantile(self, levels: Floats) -> Floats:
        """The inverse of the distribution function. It turns uniform levels into draws, of the same shape."""
        return self.law.ppf(levels)

    def density(self, values: Floats) -> Floats:
        """Finite even at the ends of the support, so that it can be drawn and integrated."""
        density = self.law.pdf(values)
        return np.minimum(density, density[np.isfinite(density)].max())


class _Bounded(_Distribution):
    low: float
    high: float

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if not self.low < self.high:
            raise ValueError(f"low ({self.low}) must be less than high ({self.high})")
        return self

    @property
    def support(self) -> tuple[float, float]:
        return self.low, self.high


class Uniform(_Bounded):
    distribution: Literal["uniform"]

    def _law(self, stats: Any) -> Any:
        return stats.uniform(self.low, self.high - self.low)

    def quantile(self, levels: Floats) -> Floats:
        return self.low + (self.high - self.low) * levels


class Integer(_Bounded):
    """Each whole number from `low` to `high`, both included, is as likely as another.

    Its `law` is continuous: the uniform whose values round to those numbers. So it has a density, as the others do.
    """

    distribution: Literal["integer"]
    low: int = Field(ge=-MOST_EXACT_INTEGER)
    high: int = Field(le=MOST_EXACT_INTEGER)

    @property
    def _count(self) -> int:
        return self.high - self.low + 1

    def _law(self, stats: Any) -> Any:
        return stats.uniform(self.low - 0.5, self._count)

    def quantile(self, levels: Floats) -> NDArray[Any]:
        """As int64, which is how a model comes to be given whole numbers."""
        steps = np.floor(np.multiply(levels, self._count)).astype(np.int64)
        return self.low + np.minimum(steps, self._count - 1)


class Beta(_Bounded):
    """The beta distribution with shapes `a` and `b`, stretched to run from `low` to `high`."""

    distribution: Literal["beta"]
    a: PositiveFloat
    b: PositiveFloat
    low: float = 0.0
    high: float = 1.0

    def _law(self, stats: Any) -> Any:
        return stats.beta(self.a, self.b, self.low, self.high - self.low)


class Normal(_Distribution):
    distribution: Literal["normal"]
    mean: float
    std: PositiveFloat

    def _law(self, stats: Any) -> Any:
        return stats.norm(self.mean, self.std)


class LogNormal(_Distribution):
    """`mu` and `sigma` are the mean and the standard deviation of the natural logarithm."""

    logarithmic = True
    distribution: Literal["log_normal"]
    mu: float
    sigma: PositiveFloat

    def _law(self, stats: Any) -> Any:
        return stats.lognorm(self.sigma, scale=np.exp(self.mu))


class LogUniform(_Bounded):
    logarithmic = True
    distribution: Literal["log_uniform"]
    low: PositiveFloat

    def _law(self, stats: Any) -> Any:
        return stats.loguniform(self.low, self.high)


class TruncatedNormal(_Bounded):
    """`mean` and `std` are those of the normal before it is cut. Either bound may be left out."""

    distribution: Literal["truncated_normal"]
    mean: float
    std: PositiveFloat
    low: float = -np.inf
    high: float = np.inf

    def _law(self, stats: Any) -> Any:
        standard_low = (self.low - self.mean) / self.std
        standard_high = (self.high - self.mean) / self.std
        return stats.truncnorm(standard_low, standard_high, self.mean, self.std)


def _one_spelling(table: Any) -> Any:
    if not isinstance(table, dict) or "distribution" not in table:
        raise ValueError('give a table such as { distribution = "uniform", low = 0, high = 1 }')
    name = str(keyword(table["distribution"]))
    joined = {"lognormal": "log_normal", "loguniform": "log_uniform"}
    return {**table, "distribution": joined.get(name, name)}


Distribution = Annotated[
    Uniform | Integer | Beta | Normal | LogNormal | LogUniform | TruncatedNormal,
    Field(discriminator="distribution"),
    BeforeValidator(_one_spelling),
]
