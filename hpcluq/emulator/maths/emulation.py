"""An emulator of any outputs: their principal components, a Gaussian process for them all, and its error.

The method is that of Higdon, Gattiker, Williams and Rightley (2008), but with one kernel for all the components. The
error's covariance between outputs is then one fixed matrix, times a size that depends on the parameters. That matrix
is measured on held-out members, not taken from the process's own amplitude.
"""

from dataclasses import dataclass, replace

import numpy as np

from hpcluq.emulator.maths.components import leading_axes, principal_components
from hpcluq.emulator.maths.gaps import fill_gaps
from hpcluq.emulator.maths.kernel import Kernel, can_shear, fit_kernels, shear_kernel
from hpcluq.emulator.maths.regression import Regression, regress
from hpcluq.numerics.arrays import Floats, Mask, at_most
from hpcluq.numerics.pairwise import tiles

FEWEST_MEMBERS = 3
MOST_FOR_KERNEL = 300  # The kernel is fitted to this many members, as each step of that fit is cubic in them.
ERROR_MODES = 16  # Each costs the likelihood time, and with many more an uncertain emulator could fit any data.
MOST_OWN_MODES = 12  # of those, each in a leading component alone
SPARE_OWN_MODES = 4  # beyond one for each parameter
OWN_SHARE = 0.8  # of a leading component's error variance


@dataclass(frozen=True)
class Emulator:
    """A run at some parameters gives `predict`'s outputs, plus its size times Σₖ zₖ error_modes[k], z ~ N(0, I).

    Every field is a plain array, so that a store can hold it.
    """

    logged: Mask  # (parameter,): those that the kernel sees by their logarithm
    origin: Floats  # (parameter,)
    metric: Floats  # (parameter, parameter)
    smoothness: Floats  # ()
    nugget: Floats  # ()
    slack_nugget: Floats  # ()
    centres: Floats  # (centre, parameter), logged and less the origin
    weights: Floats  # (centre, component)
    explainer: Floats  # (centre, centre)
    mean: Floats  # (output,); NaN where no member had a value
    axes: Floats  # (component, output)
    error_scores: Floats  # (mode, component)
    leftover_variance: Floats  # (output,): noise, and whatever else the components leave out
    held_out_error: Floats  # (member,): the RMS error of each when it is left out, in units of `scale`; NaN if unused
    importance: Floats  # (member,): sums to 1, and is less for those with slack
    spread: Floats  # (): the members' RMS distance from their mean, in the same units

    @property
    def kernel(self) -> Kernel:
        return Kernel(float(self.smoothness), self.metric, float(self.nugget), float(self.slack_nugget))

    @property
    def error_modes(self) -> Floats:
        """Shape (mode, output)."""
        return self.error_scores @ self.axes

    @property
    def error_level(self) -> float:
        """The RMS error over the outputs at a size of 1, in units of `scale`."""
        return float(np.sqrt((self.error_scores**2).sum() / np.isfinite(self.mean).sum()))

    @property
    def held_out_share(self) -> float:
        """The RMS held-out error, as a share of the members' spread. At 1, it does no better than their mean."""
        error = np.sqrt(np.nansum(self.importance * self.held_out_error**2))
        return float(error / max(self.spread, np.finfo(float).tiny))

    def points(self, parameters: Floats) -> Floats:
        """The parameters as the kernel takes them."""
        return _take_logs(parameters, self.logged) - self.origin

    def scores(self, parameters: Floats) -> tuple[Floats, Floats]:
        """The components' values, shape (member, component), and the error's size, shape (member,).

        The outputs are `mean + scores @ axes`, so a large field can be made a few nodes at a time.
        """
        points = self.points(parameters)
        kernel = self.kernel
        scores = np.empty((len(points), len(self.axes)))
        explained = np.empty(len(points))
        for rows in tiles(len(points), len(self.centres)):
            correlations = kernel(points[rows], self.centres)
            scores[rows] = correlations @ self.weights
            projections = correlations @ self.explainer
            explained[rows] = np.einsum("mc,mc->m", projections, projections)
        return scores, np.sqrt(np.maximum(1 - explained, 0.0) + self.nugget)

    def expected_scores(self, parameters: Floats) -> Floats:
        """As `scores`, without the error's size, which costs more than they do."""
        points = self.points(parameters)
        kernel = self.kernel
        runs = tiles(len(points), len(self.centres))
        return np.vstack([kernel(points[rows], self.centres) @ self.weights for rows in runs])

    def predict(self, parameters: Floats) -> tuple[Floats, Floats]:
        """From shape (member, parameter): the outputs, shape (member, output), and the error's size, (member,)."""
        scores, sizes = self.scores(parameters)
        outputs = scores @ self.axes
        outputs += self.mean
        return outputs, sizes

    def covariance(self, first: Floats, second: Floats) -> Floats:
        """Between the errors at two sets of parameters, shape (len(first), len(second)), in units of size squared."""
        kernel = self.kernel
        x = self.points(first)
        y = self.points(second)
        explained = (kernel(x, self.centres) @ self.explainer) @ (kernel(y, self.centres) @ self.explainer).T
        return kernel(x, y) - explained


def learn(
    parameters: Floats,
    outputs: Floats,
    *,
    scale: Floats | float = 1.0,
    logged: Mask | None = None,
    slack: Floats | None = None,
    like: Emulator | None = None,
) -> Emulator:
    """Learn from `parameters`, shape (member, parameter), and `outputs`, shape (member, output). Nothing is random.

    NaN is a gap, and a member with no values is left out; at least FEWEST_MEMBERS must remain. `scale`, shape
    (output,), is the error that counts as 1 in each output. `logged` marks parameters that act by their logarithm.

    `slack`, shape (member,), is 0 for the members that matter most, and 1 or more for those that matter little. These
    still shape the emulator, but may be followed loosely, so that wild outputs far away don't spoil it nearby.

    With `like`, that emulator's kernel is kept, which makes refits on subsets of its members quick.
    """
    used = usable(parameters, outputs)
    logged = np.zeros(parameters.shape[1], bool) if logged is None else logged
    slack = np.zeros(used.sum()) if slack is None else slack[used]
    importance = 1 / (1 + slack)
    importance /= importance.sum()

    coordinates = _take_logs(parameters[used], logged)
    origin = importance @ coordinates
    widths = np.sqrt(importance @ (coordinates - origin) ** 2)
    widths[np.ptp(coordinates, axis=0) == 0] = 1.0
    points = (coordinates - origin) / widths

    scaled = outputs[used].astype(float, copy=False)
    scaled /= scale
    known = np.isfinite(scaled).any(axis=0)
    fill_gaps(scaled)
    components = principal_components(scaled, importance)
    if like is None:
        kernel = _choose_kernel(points, components.scores, slack, importance)
    else:
        kernel = replace(like.kernel, metric=like.metric * widths[:, None])
    regression = regress(kernel, points, components.scores, slack)

    output_count = known.sum()
    leftover = components.leftover_variance.sum()
    held_out_error = np.full(len(parameters), np.nan)
    held_out_error[used] = np.sqrt(((regression.held_out_errors**2).sum(axis=1) + leftover) / output_count)
    member_importance = np.zeros(len(parameters))
    member_importance[used] = importance
    return Emulator(
        logged=logged,
        origin=origin,
        metric=kernel.metric / widths[:, None],
        smoothness=np.array(kernel.smoothness),
        nugget=np.array(kernel.nugget),
        slack_nugget=np.array(kernel.slack_nugget),
        centres=coordinates[regression.centres] - origin,
        weights=regression.weights,
        explainer=regression.explainer,
        mean=np.where(known, components.mean * scale, np.nan),
        axes=components.axes * scale,
        error_scores=_error_modes(regression, importance, parameters.shape[1]),
        leftover_variance=components.leftover_variance * np.square(scale),
        held_out_error=held_out_error,
        importance=member_importance,
        spread=np.sqrt((importance @ (components.scores**2).sum(axis=1) + leftover) / output_count),
    )


def usable(parameters: Floats, outputs: Floats) -> Mask:
    """The members that an emulator can learn from."""
    return np.logical_and(np.isfinite(parameters).all(axis=1), np.isfinite(outputs).any(axis=1))


def _take_logs(parameters: Floats, logged: Mask) -> Floats:
    coordinates = parameters.astype(float)
    coordinates[:, logged] = np.log(np.maximum(coordinates[:, logged], np.finfo(float).tiny))
    return coordinates


def _choose_kernel(points: Floats, scores: Floats, slack: Floats, importance: Floats) -> Kernel:
    """Of the kernels that the likelihood offers, the one with the least held-out error."""
    rows = at_most(np.arange(len(points)), MOST_FOR_KERNEL)
    size = max(np.linalg.norm(scores[rows]), np.finfo(float).tiny)  # Else the outputs' units would say when a fit ends.
    sample = points[rows], scores[rows] / size, slack[rows]

    def held_out_error(kernel: Kernel) -> float:
        errors = regress(kernel, *sample).held_out_errors
        return importance[rows] @ np.linalg.norm(errors, axis=1)

    best = min(fit_kernels(*sample), key=held_out_error)
    if not can_shear(points[rows]):
        return best
    return min(best, shear_kernel(best, *sample), key=held_out_error)


def _error_modes(regression: Regression, importance: Floats, parameters: int) -> Floats:
    """Shape (mode, component): a square root of the covariance of the held-out errors, for a size of 1.

    Few members give chance correlations, by which a likelihood would "correct" the leading components from the others,
    and become too sure. So most of a leading component's error is a mode of its own. The rest is stood for by its
    principal components, enlarged to keep the total.
    """
    errors = _standardised_errors(regression, importance)
    leading = min(parameters + SPARE_OWN_MODES, MOST_OWN_MODES, errors.shape[1])
    own = np.diag(np.sqrt(OWN_SHARE * (errors**2).sum(axis=0)))[:leading]
    errors[:, :leading] *= np.sqrt(1 - OWN_SHARE)
    joint = _principal_rows(errors, ERROR_MODES - leading)
    if joint.any():
        joint *= np.linalg.norm(errors) / np.linalg.norm(joint)
    return _principal_rows(np.vstack([own, joint]), ERROR_MODES)


def _standardised_errors(regression: Regression, importance: Floats) -> Floats:
    """Shape (member, component), weighted so that their products sum to the covariance.

    A process is often too sure of itself where it knows least, so the total is no less than those members suggest.
    """
    variances = regression.held_out_variances
    errors = regression.held_out_errors * np.sqrt(importance / variances)[:, None]
    by_member = (errors**2).sum(axis=1)
    where_least_known = by_member @ variances / (importance @ variances)
    if where_least_known > by_member.sum():
        errors *= np.sqrt(where_least_known / by_member.sum())
    return errors


def _principal_rows(rows: Floats, most: int) -> Floats:
    """At most so many orthogonal rows, whose products sum as nearly as possible to rows.T @ rows."""
    axes = leading_axes(rows, most)
    return axes * np.linalg.norm(rows @ axes.T, axis=0)[:, None]
