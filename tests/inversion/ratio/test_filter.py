import numpy as np
import pytest
from conftest import DATA
from hypothesis import given
from hypothesis import strategies as st

from hpcluq import InputError, filter_series

REFERENCE = np.load(DATA / "spline_reference.npz")


def hat_basis(times, knots):
    return np.column_stack([np.interp(times, knots, row) for row in np.eye(len(knots))])


@pytest.mark.parametrize("study", ["oscillator", "selkov", "burgers"])
@pytest.mark.parametrize(("column", "knots"), list(enumerate(REFERENCE["knots"])))
def test_residual_is_no_worse_than_luqs(study, column, knots):
    times, series, theirs = (REFERENCE[f"{study}_{key}"] for key in ("times", "series", "ssr"))
    result = filter_series(times, series, points=len(times), tolerance=0.0, knots=(knots, knots))
    ours = ((result.values - series) ** 2).sum(axis=1)
    assert ours.mean() <= 1.005 * theirs[:, column].mean()
    assert (ours / theirs[:, column]).mean() <= 1.005


def test_recovers_a_spline_from_uneven_times_with_gaps():
    rng = np.random.default_rng(0)
    times, knots, values = np.sort([0, 10, *rng.uniform(0, 10, 300)]), [0, 2.2, 6.9, 10], [1, 4, -2, 0.5]
    series = np.tile(np.interp(times, knots, values), (3, 1))
    series[0, :20] = series[0, 100:150] = series[2, rng.random(302) < 0.3] = np.nan
    result = filter_series(times, series, points=21, tolerance=0.0, knots=(4, 4))
    np.testing.assert_allclose(result.knot_times, [knots] * 3, atol=1e-6)
    np.testing.assert_allclose(result.values, [np.interp(result.times, knots, values)] * 3, atol=1e-6)


@given(seed=st.integers(0, 10**6), samples=st.integers(2, 200), most=st.integers(2, 12), gaps=st.floats(0, 0.6))
def test_values_are_the_least_squares_fit_for_their_knots(seed, samples, most, gaps):
    rng = np.random.default_rng(seed)
    times = np.cumsum(rng.exponential(size=samples) + 0.01)
    series = np.sin(6 * times / times[-1]) + rng.normal(0, 0.1, (2, samples))
    series[1, 1:-1][rng.random(samples - 2) < gaps] = np.nan
    result = filter_series(times, series, points=7, tolerance=0.02, knots=(2, most))
    for y, knots, values, filtered in zip(series, result.knot_times, result.knot_values, result.values, strict=True):
        knots, values, seen = knots[np.isfinite(knots)], values[np.isfinite(knots)], np.isfinite(y)
        assert (np.diff(knots) > 0).all()
        best = np.linalg.lstsq(hat_basis(times[seen], knots), y[seen])[0]
        np.testing.assert_allclose(values, best, atol=1e-5, rtol=1e-5)
        np.testing.assert_allclose(filtered, np.interp(result.times, knots, values), atol=1e-9)


def test_stops_at_the_first_knot_count_whose_mean_change_is_within_tolerance():
    times, series = REFERENCE["selkov_times"], REFERENCE["selkov_series"].astype(float)
    fixed = np.array([filter_series(times, series, points=20, tolerance=0, knots=(m, m)).values for m in range(3, 13)])
    change = np.abs(np.diff(fixed, axis=0)).mean(axis=2) / np.abs(series).mean(axis=1)
    stop = np.where((change <= 0.02).any(axis=0), (change <= 0.02).argmax(axis=0) + 1, 9)
    result = filter_series(times, series, points=20, tolerance=0.02, knots=(3, 12))
    assert len(set(stop)) > 2
    np.testing.assert_array_equal(np.isfinite(result.knot_times).sum(axis=1), stop + 3)
    np.testing.assert_array_equal(result.values, fixed[stop, np.arange(40)])


def test_unix_times_and_a_large_offset_change_nothing():
    times, series = REFERENCE["oscillator_times"], REFERENCE["oscillator_series"].astype(float)
    plain = filter_series(times, series, points=16, tolerance=0, knots=(5, 5))
    moved = filter_series(1.7e9 + 6000 * times, 1e7 + series, points=16, tolerance=0, knots=(5, 5))
    np.testing.assert_allclose(moved.values - 1e7, plain.values, atol=1e-5)


def test_channels_and_neighbouring_rows_are_independent():
    times, series = REFERENCE["selkov_times"], REFERENCE["selkov_series"].copy()
    series[::3, 50:70] = np.nan
    settings = {"points": 9, "tolerance": 0.01, "window": (2.5, 6.0)}
    together = filter_series(times, np.stack([series[:20], series[20:]], axis=-1), **settings)
    alone = [filter_series(times, [row], **settings).values[0] for row in series]
    np.testing.assert_array_equal(np.vstack([together.values[..., 0], together.values[..., 1]]), alone)
    assert together.times[[0, -1]].tolist() == [2.5, 6.0]


def test_constant_and_empty_series():
    series = np.array([np.zeros(50), np.full(50, 7.0), np.full(50, np.nan)])
    values = filter_series(np.arange(50), series, points=4, tolerance=0.01).values
    np.testing.assert_allclose(values, series[:, :4])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"times": [0, 2, 1]}, "increase"),
        ({"series": np.zeros((3, 2))}, "shape"),
        ({"knots": (5, 4)}, "knots"),
        ({"points": 1}, "points"),
        ({"window": (5, 6)}, "fewer than two"),
    ],
)
def test_bad_arguments(change, message):
    with pytest.raises(InputError, match=message):
        filter_series(**{"times": [0, 1, 2], "series": np.zeros((1, 3)), "points": 3, "tolerance": 0.1, **change})
