"""The distributions that a study can give a parameter."""

from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, PositiveFloat, model_validator

from hpcluq.numerics.arrays import Floats
from hpcluq.section import Section, keyword


class _Distribution(Section):
    logarithmic: ClassVar[bool] = False  # Whether its densities are best estimated, and shown, on a log axis.

    def _law(self, stats: Any) -> Any:
        raise NotImplementedError

    @property
    def law(self) -> Any:
        """SciPy's frozen distribution."""
        from scipy import stats

        return self._law(stats)

    @property
    def support(self) -> tuple[float, float]:
        return (0.0 if self.logarithmic else -np.inf), np.inf

    def quantile(self, levels: Floats) -> Floats:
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


class Beta(_Bounded):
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
        return stats.truncnorm(
            (self.low - self.mean) / self.std, (self.high - self.mean) / self.std, self.mean, self.std
        )


def _one_spelling(table: Any) -> Any:
    if not isinstance(table, dict) or "distribution" not in table:
        raise ValueError('give a table such as { distribution = "uniform", low = 0, high = 1 }')
    name = str(keyword(table["distribution"]))
    joined = {"lognormal": "log_normal", "loguniform": "log_uniform"}
    return {**table, "distribution": joined.get(name, name)}


Distribution = Annotated[
    Uniform | Beta | Normal | LogNormal | LogUniform | TruncatedNormal,
    Field(discriminator="distribution"),
    BeforeValidator(_one_spelling),
]
