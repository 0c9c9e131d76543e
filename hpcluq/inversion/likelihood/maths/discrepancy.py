"""The likelihood of residuals whose size, offset and correlation are not known.

In each channel the residuals have the covariance

    white² · (I + power · K(memory) + offset_power · 11ᵀ),    K = exp(-|t - t'| / memory).

`power`, `memory`, `offset_power` and the counts' dispersion take values on a grid, which has "none" as one of its
points, and the likelihood is summed over it. `white` is stated, or has the prior 1 / white and is integrated exactly.
So a sampler sees only the model's parameters, however many channels there are.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hpcluq.inversion.likelihood.maths.errors import Counts, Errors
from hpcluq.inversion.likelihood.maths.noise import Noise
from hpcluq.inversion.likelihood.maths.observations import Observations
from hpcluq.numerics.arrays import Floats, Ints

# The prior. Its chances were chosen so that intervals hold the truth whether or not there is a discrepancy.
CHANCE_OF_CORRELATION = 0.5
CHANCE_OF_OFFSET = 0.25, 0.7  # without a correlated part, and with one
CHANCE_OF_POISSON = 0.3
USUAL_RATIO = (
    1.5  # of the correlated part to the white. The prior is a Cauchy distribution in the logarithm, about this,
)
RATIO_OCTAVES = 1.2  # and this wide.
LARGEST_RATIO = 1024.0
OFFSET_RATIOS = np.array([1.0, 3.0, 10.0, 40.0, 400.0])  # of an offset's size to that of the rest of the residual
OFFSET_CHANCES = np.array([0.52, 0.42, 0.057, 0.003, 1e-5])
MEMORIES = 6  # from the usual interval between values to the length of a series
LONG_MEMORY_ODDS = 4.0  # of the longest to the shortest
CHANCE_OF_CORRELATED_NOISE = 0.1  # That a stated noise is mostly correlated,
WHITE_SHARE = 0.25  # with this share of it white,
NOISE_TOTALS = np.array([1.0, 1.6])  # and one of these times as large in all.
SMOOTH = 0.02  # Values whose roughness is under this share of the stated noise have none.
POISSON = 1e-4  # A dispersion that no counts could tell from zero.
DISPERSIONS = np.geomspace(0.02, 2.0, 11)

LEAST_NOISE = 1e-5  # As a share of the signal. Data without any noise would otherwise give an interval of no width.
NEGLIGIBLE = 12.0  # A part of the grid whose log probability is this far below the best can be left out.


@dataclass(frozen=True)
class Grid:
    """Covariances that one channel's residuals may have, at one dispersion."""

    dispersion: float
    power: Floats  # (shape,)
    memory: Floats  # (shape,)
    offset_power: Floats  # (shape, offset)
    log_prior: Floats  # (shape, offset)
    white_share: float = 1.0  # of the stated noise

    def of_shapes(self, kept: Ints) -> "Grid":
        return replace(
            self,
            power=self.power[kept],
            memory=self.memory[kept],
            offset_power=self.offset_power[kept],
            log_prior=self.log_prior[kept],
        )

    def with_chance(self, chance: float) -> "Grid":
        return replace(self, log_prior=self.log_prior + np.log(chance))


@dataclass(frozen=True)
class _Forms:
    """Some residuals' quadratic forms under each shape of a grid; see `kalman.quadratic_forms`."""

    squares: Floats
    sums: Floats
    ones: Floats
    log_determinant: Floats
    log_factor: Floats  # (point,): see `Errors.compare`


@dataclass(frozen=True)
class ChannelModel:
    """What is known of one channel's residuals before they are seen."""

    errors: Errors
    white: float  # Zero if it is to be inferred.
    least_white: float
    grids: tuple[Grid, ...]

    def draw(self, values: Floats, intervals: Floats, predicted: Floats, rng: np.random.Generator) -> Noise:
        """A draw from the noise's posterior for each row of `predicted`. The fields have shape (point,)."""
        all_forms = [self._forms(grid, values, intervals, predicted) for grid in self.grids]
        best = np.full(len(predicted), -np.inf)
        fields = np.full((6, len(predicted)), np.nan)
        for grid, forms in zip(self.grids, all_forms, strict=True):
            terms = self._log_terms(grid, forms, len(values)).reshape(grid.log_prior.size, -1)
            keys = terms + rng.gumbel(size=terms.shape)  # The largest key is a draw by probability.
            chosen = self._draw_sizes(grid, forms, keys.argmax(axis=0), len(values), rng)
            wins = keys.max(axis=0) > best
            best[wins] = keys.max(axis=0)[wins]
            fields[:, wins] = chosen.as_array()[:, wins]
        return Noise(*fields)

    def narrowed(self, values: Floats, intervals: Floats, predicted: Floats, margin: float) -> "ChannelModel":
        """With only the shapes whose log probability is within `margin` of the best, for some row of `predicted`."""
        scores = []
        for grid in self.grids:
            forms = self._forms(grid, values, intervals, predicted)
            scores.append(self._log_terms(grid, forms, len(values)).max(axis=1))
        best = np.vstack(scores).max(axis=0)
        kept = [np.flatnonzero((score >= best - margin).any(axis=1)) for score in scores]
        grids = tuple(grid.of_shapes(shapes) for grid, shapes in zip(self.grids, kept, strict=True) if len(shapes))
        return replace(self, grids=grids or self.grids)

    def _forms(self, grid: Grid, values: Floats, intervals: Floats, predicted: Floats) -> _Forms:
        residuals, log_factors = self.errors.compare(values, predicted, grid.dispersion)
        log_factor = np.full(len(predicted), self.errors.log_constant(values, grid.dispersion))
        if log_factors is not None:
            log_factor += log_factors.sum(axis=-1)
        if len(grid.power) == 1 and grid.power[0] == 0:
            squares = np.einsum("ij,ij->i", residuals, residuals)
            return _Forms(squares[None], residuals.sum(axis=1)[None], np.array([len(values)]), np.zeros(1), log_factor)
        from hpcluq.inversion.likelihood.maths.kalman import quadratic_forms

        return _Forms(*quadratic_forms(residuals, intervals, grid.power, grid.memory), log_factor)

    def _log_terms(self, grid: Grid, forms: _Forms, count: int) -> Floats:
        """Log of prior times likelihood, shape (shape, offset, point). The offset enters by Woodbury's identity."""
        widening = 1 + grid.offset_power * forms.ones[:, None]
        terms = (-grid.offset_power / widening)[:, :, None] * np.square(forms.sums[:, None])
        terms += forms.squares[:, None]
        if self.white:
            terms *= -0.5 / (self.white * grid.white_share) ** 2
        else:
            np.maximum(terms, 0, out=terms)
            terms += count * self.least_white**2
            np.log(terms, out=terms)
            terms *= -0.5 * count
        log_determinant = forms.log_determinant[:, None] + np.log(widening) + 2 * count * np.log(grid.white_share)
        terms += (grid.log_prior - 0.5 * log_determinant)[:, :, None]
        terms += forms.log_factor
        return terms

    def _draw_sizes(self, grid: Grid, forms: _Forms, nodes: Ints, count: int, rng: np.random.Generator) -> Noise:
        """The white noise's size and the offset, given each point's node of the grid."""
        points = np.arange(len(nodes))
        shape, column = np.unravel_index(nodes, grid.log_prior.shape)
        offset_power = grid.offset_power[shape, column]
        offset_variance = offset_power / (1 + offset_power * forms.ones[shape])
        sums = forms.sums[shape, points]
        white = np.full(len(nodes), self.white * grid.white_share)
        if not self.white:
            squares = np.maximum(forms.squares[shape, points] - offset_variance * sums**2, 0)
            white = np.sqrt((squares + count * self.least_white**2) / rng.chisquare(count, len(nodes)))
        offset = offset_variance * sums + white * np.sqrt(offset_variance) * rng.standard_normal(len(nodes))

        correlated = white * np.sqrt(grid.power[shape])
        is_white = grid.memory[shape] == 0
        return Noise(
            white=np.where(is_white, np.hypot(white, correlated), white),
            correlated=np.where(is_white, 0.0, correlated),
            memory=grid.memory[shape],
            offset=offset,
            offset_size=white * np.sqrt(offset_power),
            dispersion=np.full(len(nodes), grid.dispersion),
        )


@dataclass(frozen=True)
class NoiseModel:
    """Every channel's `ChannelModel`. Predictions have shape (point, value)."""

    observations: Observations
    channels: tuple[ChannelModel, ...]

    @classmethod
    def of(
        cls, observations: Observations, errors: Errors, stated: Floats, discrepancy: bool, fine: bool = False
    ) -> "NoiseModel":
        """`stated` is each channel's noise, or zero. A `fine` grid is for those who will use one point of it alone."""
        channels = [
            _channel_model(observations, values, errors, float(size), discrepancy, 2 if fine else 1)
            for values, size in zip(observations.channel_slices, stated, strict=True)
        ]
        return cls(observations, tuple(channels))

    @property
    def work(self) -> int:
        """Roughly, the filter's steps for one point."""
        return sum(len(values) * len(grid.power) for model, values, _, _ in self._parts() for grid in model.grids)

    def log_likelihood(self, predicted: Floats) -> Floats:
        """Up to a constant. It is -inf where a prediction is not finite, or could not give the values."""
        with np.errstate(all="ignore"):
            total = log_sum_exp(np.array([layer.log_likelihoods(predicted) for layer in self._layers])).sum(axis=0)
        return np.where(np.isfinite(total), total, -np.inf)

    def draw(self, predicted: Floats, rng: np.random.Generator) -> Noise:
        """The fields have shape (point, channel)."""
        draws = [
            model.draw(values, intervals, predicted[:, columns], rng)
            for model, values, intervals, columns in self._parts()
        ]
        return Noise.stack(draws, axis=1)

    def narrowed(self, predicted: Floats, margin: float = NEGLIGIBLE, most_values: int | None = None) -> "NoiseModel":
        """See `ChannelModel.narrowed`. Each channel is judged by its first `most_values`."""
        head = slice(most_values)
        channels = [
            model.narrowed(values[head], intervals[head], predicted[:, columns][:, head], margin)
            for model, values, intervals, columns in self._parts()
        ]
        return replace(self, channels=tuple(channels))

    @cached_property
    def _layers(self) -> list["_Layer"]:
        depth = max(len(model.grids) for model in self.channels)
        return [_Layer.of(self.observations, self.channels, index) for index in range(depth)]

    def _parts(self) -> list[tuple[ChannelModel, Floats, Floats, slice]]:
        observations = self.observations
        return [
            (model, observations.value[columns], observations.intervals[columns], columns)
            for model, columns in zip(self.channels, observations.channel_slices, strict=True)
        ]


@dataclass(frozen=True)
class _Layer:
    """One grid of each channel, end to end, so that a thousand channels take one call."""

    observations: Observations
    errors: Errors
    shape_starts: Ints  # (channel + 1,). A channel that has fewer grids than others has no shapes here.
    power: Floats  # (shape,)
    memory: Floats  # (shape,)
    offset_power: Floats  # (shape, offset)
    log_prior: Floats  # (shape, offset)
    white: Floats  # (channel,)
    least_white: Floats  # (channel,)
    dispersion: Floats  # (value,)
    log_constant: Floats  # (channel,)

    @classmethod
    def of(cls, observations: Observations, channels: tuple[ChannelModel, ...], index: int) -> "_Layer":
        errors = channels[0].errors
        grids = [
            model.grids[index] if index < len(model.grids) else model.grids[0].of_shapes(np.arange(0))
            for model in channels
        ]
        constants = [
            errors.log_constant(observations.value[values], grid.dispersion)
            - (values.stop - values.start) * np.log(grid.white_share)
            for grid, values in zip(grids, observations.channel_slices, strict=True)
        ]
        return cls(
            observations=observations,
            errors=errors,
            shape_starts=np.cumsum([0, *(len(grid.power) for grid in grids)]),
            power=np.concatenate([grid.power for grid in grids]),
            memory=np.concatenate([grid.memory for grid in grids]),
            offset_power=np.vstack([grid.offset_power for grid in grids]),
            log_prior=np.vstack([grid.log_prior for grid in grids]),
            white=np.array([model.white * grid.white_share for model, grid in zip(channels, grids, strict=True)]),
            least_white=np.array([model.least_white for model in channels]),
            dispersion=observations.by_value(np.array([grid.dispersion for grid in grids])),
            log_constant=np.array(constants),
        )

    def log_likelihoods(self, predicted: Floats) -> Floats:
        """Shape (point, value) to (channel, point)."""
        starts = self.observations.channel_starts
        residuals, log_factors = self.errors.compare(self.observations.value, predicted, self.dispersion)
        if self.log_prior.shape == (len(self.white), 1) and (np.diff(self.shape_starts) == 1).all():
            totals = self._white(residuals)
        else:
            totals = self._summed(residuals)
        if log_factors is not None:
            totals += np.add.reduceat(log_factors, starts[:-1], axis=1).T
        return totals + self.log_constant[:, None]

    def _white(self, residuals: Floats) -> Floats:
        """Without a discrepancy there is nothing to sum, and no need to load the compiler."""
        counts = np.diff(self.observations.channel_starts)
        by_channel = [residuals[:, values] for values in self.observations.channel_slices]
        squares = np.column_stack([np.einsum("pv,pv->p", own, own) for own in by_channel])
        inferred = counts * np.log(squares + counts * self.least_white**2)
        return self.log_prior - 0.5 * np.where(self.white > 0, squares / self.white**2, inferred).T

    def _summed(self, residuals: Floats) -> Floats:
        from hpcluq.inversion.likelihood.maths.grid_sum import WORK_ROWS, sum_grids

        nodes = np.diff(self.shape_starts).max() * self.log_prior.shape[1]
        totals = np.full((len(self.white), len(residuals)), -np.inf)
        sum_grids(
            np.ascontiguousarray(residuals.T),
            self.observations.intervals,
            self.observations.channel_starts,
            self.shape_starts,
            self.power,
            self.memory,
            self.offset_power,
            self.log_prior,
            self.white,
            self.least_white,
            np.empty((WORK_ROWS + nodes, len(residuals))),
            totals,
        )
        return totals


def log_sum_exp(terms: Floats) -> Floats:
    """Along the first axis. SciPy's takes ten times as long on arrays of this size."""
    if len(terms) == 1:
        return terms[0]
    largest = np.maximum(terms.max(axis=0), -1e300)
    shifted = np.maximum(terms - largest, -700)  # An exponential that underflows is slow.
    return terms.max(axis=0) + np.log(np.exp(shifted, out=shifted).sum(axis=0))


def _channel_model(
    observations: Observations, columns: slice, errors: Errors, stated: float, discrepancy: bool, fineness: int
) -> ChannelModel:
    values = observations.value[columns]
    intervals = observations.intervals[columns]
    signal = 1.0
    if not errors.relative:
        signal = float(values.std() or np.abs(values).max() or 1.0)

    grid = Grid(POISSON, np.zeros(1), np.zeros(1), np.zeros((1, 1)), np.zeros((1, 1)))
    if discrepancy:
        is_fixed = bool(stated) or isinstance(errors, Counts)
        grid = _discrepancy_grid(intervals, is_fixed, bool(stated), fineness)
    if not isinstance(errors, Counts):
        grids = [grid]
        if discrepancy and stated and _may_be_correlated_noise(errors.stabilised(values), intervals, stated):
            correlated = _correlated_noise_grid(intervals, fineness)
            grids = [
                grid.with_chance(1 - CHANCE_OF_CORRELATED_NOISE),
                correlated.with_chance(CHANCE_OF_CORRELATED_NOISE),
            ]
        return ChannelModel(errors, stated, LEAST_NOISE * signal, tuple(grids))

    chances = {stated: 1.0}
    if not stated:
        dispersions = np.geomspace(DISPERSIONS[0], DISPERSIONS[-1], fineness * (len(DISPERSIONS) - 1) + 1)
        chances = {POISSON: CHANCE_OF_POISSON} | dict.fromkeys(dispersions, (1 - CHANCE_OF_POISSON) / len(dispersions))
    grids = [replace(grid, dispersion=dispersion).with_chance(chance) for dispersion, chance in chances.items()]
    return ChannelModel(errors, 1.0, 0.0, tuple(grids))


def _discrepancy_grid(intervals: Floats, white_is_fixed: bool, white_is_stated: bool, fineness: int) -> Grid:
    """No correlated part, and then each ratio at each memory. With a memory of zero, the stated noise was too low."""
    memories = _memories(intervals, fineness * MEMORIES)
    if white_is_stated:
        memories = np.append(0.0, memories)
    ratios, ratio_chances = _ratios(len(intervals), white_is_fixed, fineness)
    power = np.append(0.0, np.repeat(ratios**2, len(memories)))
    memory = np.append(0.0, np.tile(memories, len(ratios)))
    shape_chances = CHANCE_OF_CORRELATION * np.outer(ratio_chances, _memory_chances(memories)).ravel()
    return _with_offsets(power, memory, np.append(1 - shape_chances.sum(), shape_chances))


def _correlated_noise_grid(intervals: Floats, fineness: int) -> Grid:
    """Where the stated noise is not white, but itself correlated. The total is never less than that stated."""
    memories = _memories(intervals, fineness * MEMORIES)
    powers = np.square(NOISE_TOTALS / WHITE_SHARE) - 1
    chances = np.tile(_memory_chances(memories), len(powers)) / len(powers)
    grid = _with_offsets(np.repeat(powers, len(memories)), np.tile(memories, len(powers)), chances)
    return replace(grid, white_share=WHITE_SHARE)


def _may_be_correlated_noise(values: Floats, intervals: Floats, stated: float) -> bool:
    """Not if the values are all but smooth, as those of a twin experiment without noise are."""
    within_series = np.isfinite(np.diff(np.where(np.isfinite(intervals), 0.0, np.nan), 3))[1:]
    roughness = np.abs(np.diff(values, 4))[within_series] / np.sqrt(70)  # White noise's fourth difference.
    return len(roughness) > 0 and bool(np.median(roughness) > SMOOTH * stated)


def _memory_chances(memories: Floats) -> Floats:
    """Residuals about a fit show less memory than they have, so the longer ones are favoured."""
    chances = np.linspace(1, LONG_MEMORY_ODDS, len(memories))
    return chances / chances.sum()


def _with_offsets(power: Floats, memory: Floats, shape_chances: Floats) -> Grid:
    offset_power = np.outer(1 + power, np.append(0.0, OFFSET_RATIOS**2))
    has_offset = np.where(memory > 0, CHANCE_OF_OFFSET[1], CHANCE_OF_OFFSET[0])
    offset_chances = np.column_stack([1 - has_offset, np.outer(has_offset, OFFSET_CHANCES)])
    return Grid(POISSON, power, memory, offset_power, np.log(shape_chances[:, None] * offset_chances))


def _memories(intervals: Floats, count: int) -> Floats:
    """There are none if no series has two values."""
    within_series = intervals[np.isfinite(intervals) & (intervals > 0)]
    if not len(within_series):
        return np.empty(0)
    length = within_series.sum() / np.isinf(intervals).sum()
    return np.unique(np.geomspace(np.median(within_series), length, count))


def _ratios(count: int, white_is_fixed: bool, fineness: int) -> tuple[Floats, Floats]:
    """Ratios of the correlated part to the white, from the least that so many values could show, and their chances."""
    least = np.clip(np.floor(np.log2(4 / np.sqrt(count))), -4, -1)
    octaves = np.arange(least, np.log2(LARGEST_RATIO) + 0.01, 1 / fineness)
    if not white_is_fixed:
        # Once the white part is too small to matter, a larger ratio changes nothing.
        octaves = octaves[2**octaves < 4 * np.sqrt(count)]
    edges = np.concatenate([[-np.inf], (octaves[1:] + octaves[:-1]) / 2, [np.inf]])
    edges[0] = least - 0.5
    chances = np.diff(np.arctan((edges - np.log2(USUAL_RATIO)) / RATIO_OCTAVES))
    return 2**octaves, chances / chances.sum()
