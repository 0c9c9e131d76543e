import runpy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray
from conftest import ROOT, command, run
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import optimize

from hpcluq import InputError
from hpcluq.study.load import load_study
from hpcluq.transfer.load import load_movie
from hpcluq.transfer.maths.binning import coarsen
from hpcluq.transfer.maths.lbfgs import minimise
from hpcluq.transfer.maths.least_squares import least_squares
from hpcluq.transfer.maths.pairs import Pairs
from hpcluq.transfer.maths.support import Support

GYRE, CHAIN = (runpy.run_path(ROOT / f"configs/{name}.make.py") for name in ("gyre", "chain"))
FLOWS = runpy.run_path(ROOT / "benchmarks/flows.py")["FLOWS"]
RING = {"states": True, "periodic": ["x"], "max_displacement": 2, "sets": 3}
BASIN = {"extent": {"x": [0, 2], "y": [0, 1]}, "max_displacement": 0.55}
MOVIE = np.load(ROOT / "configs/gyre.movie.npz")["frames"]


def estimate(folder, frames, **section):
    np.save(folder / "movie.npy", frames)
    return run({"transfer": {"file": folder / "movie.npy", **section}}, folder)


def hellinger(tree, truth):
    return np.linalg.norm(np.sqrt(tree["transfer"].matrix) - np.sqrt(truth), axis=1).mean() / np.sqrt(2)


def coverage(tree, truth, above):
    return ((tree["transfer"].lower <= truth) & (truth <= tree["transfer"].upper)).to_numpy()[truth > above].mean()


def test_the_chain(tmp_path):
    truth, scores = CHAIN["matrix"](), []
    for seed in range(200, 210):
        tree = estimate(tmp_path, CHAIN["movie"](np.random.default_rng(seed)), **RING)
        scores.append((hellinger(tree, truth), coverage(tree, truth, 0)))
        assert tree["transfer"].attrs["clear_sets"]
        labels = tree["transfer"].membership.argmax("set").to_numpy()
        np.testing.assert_array_equal(labels[:, None] == labels, CHAIN["BLOCKS"][:, None] == CHAIN["BLOCKS"])
    distance, covered = np.mean(scores, axis=0)
    assert distance <= 0.12
    assert 0.83 <= covered <= 0.95

    found, start = tree["transfer"], tree["movie"].frames[5, 0].to_numpy()
    np.testing.assert_allclose(found.matrix.sum("target"), 1, atol=1e-12)
    np.testing.assert_allclose(found.forecast[0, 2], start @ np.linalg.matrix_power(truth, 3), atol=0.03)
    stationary = np.linalg.matrix_power(truth, 5000)[0]
    assert ((found.stationary_lower <= stationary) & (stationary <= found.stationary_upper)).mean() >= 0.5
    assert (found.forecast_lower <= found.forecast_upper).all()


def test_the_gyre_in_any_unit(tmp_path):
    scores = []
    for seed, unit in (200, 1), (201, 1e5), (202, 1e-3):
        rng = np.random.default_rng(seed)
        frames, truth = GYRE["movie"](GYRE["gyre"](), rng), GYRE["ulam"](GYRE["gyre"](), rng)
        section = {"extent": {"x": [0, 2 * unit], "y": [0, unit]}, "max_displacement": 0.55 * unit}
        tree, baseline = (estimate(tmp_path, frames, **section, method=method) for method in ("rml", "least_squares"))
        labels = tree["transfer"].membership.argmax("set").to_numpy()
        agreement = ((labels == labels[0]) == (np.arange(128) % 16 < 10)).mean()  # The sets part at x = 1.25.
        scores.append((hellinger(tree, truth), hellinger(baseline, truth), coverage(tree, truth, 0.01), agreement))
        assert tree.attrs["said"] == ""
    distance, baseline, covered, agreement = np.mean(scores, axis=0)
    assert distance <= min(0.20, 0.6 * baseline)
    assert 0.85 <= covered <= 0.95
    assert agreement >= 0.99


def test_a_faster_gyre_still_beats_least_squares(tmp_path):
    rng, velocity = np.random.default_rng(200), GYRE["gyre"](0.25, 0, 0.25)
    frames, truth = GYRE["movie"](velocity, rng), GYRE["ulam"](velocity, rng)
    section = {**BASIN, "max_displacement": 1.05, "members": 20}
    ours, baseline = (
        hellinger(estimate(tmp_path, frames, **section, method=m), truth) for m in ("rml", "least_squares")
    )
    assert ours < baseline


@pytest.mark.parametrize("method", ["rml", "tempered_kalman"])
def test_intervals_hold_on_a_jet(tmp_path, method):
    rng, jet = np.random.default_rng(200), FLOWS["Jet, 20 by 6, a day"]
    tree = estimate(tmp_path, jet.movie(rng), **jet.section, method=method)
    assert 0.85 <= coverage(tree, jet.ulam(rng, 30), 0.01) <= 0.95
    if method == "rml":
        assert tree.attrs["said"] == ""
        assert tree["transfer"].attrs["clear_sets"]


def test_a_flow_with_no_pair_of_sets_says_so_and_shows_none(tmp_path):
    eddies = FLOWS["Eddies"]
    tree = estimate(tmp_path, eddies.movie(np.random.default_rng(200)), **eddies.section, members=10)
    assert "no 2 clear coherent sets" in tree.attrs["said"]
    assert (tree["transfer"].attrs["clear_sets"], tree["transfer"].attrs["supported_sets"]) == (0, 1)
    command("report", tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert "no 2 clear coherent sets" in page
    assert "stays for a frame" not in page


def test_the_wrong_number_of_sets_is_told_the_right_one(tmp_path):
    tree = estimate(tmp_path, CHAIN["movie"](np.random.default_rng(200)), **RING | {"sets": 4})
    assert "supports sets = 3" in tree.attrs["said"]


def test_forecasts_of_a_flow_beat_its_true_matrix(tmp_path):
    """The matrix spreads each cell's mass evenly before every move, and the members' motions don't."""
    forecast = estimate(tmp_path, MOVIE[:, :6], **BASIN, members=10)["transfer"].forecast.to_numpy()
    shares = MOVIE.reshape(6, 11, -1) / 10_000
    truth = GYRE["ulam"](GYRE["gyre"](), np.random.default_rng(0), side=20)
    by_matrix = shares[:, 5] @ np.linalg.matrix_power(truth, 3)
    ours, theirs = (np.linalg.norm(np.sqrt(guess) - np.sqrt(shares[:, 8])) for guess in (forecast[:, 2], by_matrix))
    assert ours < 0.8 * theirs
    np.testing.assert_allclose(forecast.sum(axis=2), 1)


def test_forecast_bands_hold_at_every_lead(tmp_path):
    flow = replace(FLOWS["Eddies"], particles=100_000, steps=4)
    seen, truth = flow.past_and_future(np.random.default_rng(200))
    found = estimate(tmp_path, seen, **flow.section, forecast=truth.shape[1])["transfer"]
    held = ((found.forecast_lower <= truth) & (truth <= found.forecast_upper)).to_numpy()
    by_lead = held.mean(axis=(0, 2), where=truth > 1e-3)
    assert (np.abs(by_lead - 0.9) < 0.07).all(), by_lead


def test_kalman_methods_beat_least_squares_and_tempering_keeps_their_spread(tmp_path):
    truth, frames = CHAIN["matrix"](), CHAIN["movie"](np.random.default_rng(200))
    plain, tempered, baseline = (
        estimate(tmp_path, frames, **RING, method=m) for m in ("kalman", "tempered_kalman", "least_squares")
    )
    assert hellinger(tempered, truth) < hellinger(baseline, truth)
    assert hellinger(plain, truth) < 0.25
    assert coverage(plain, truth, 0) < 0.75 < coverage(tempered, truth, 0)


def test_a_users_own_matrices_as_the_prior(tmp_path):
    rng = np.random.default_rng(0)
    flows = [GYRE["gyre"](*rng.normal([0.1, 0.3, 0.15], [0.015, 0.04, 0.04])) for _ in range(20)]
    np.save(tmp_path / "ulam.npy", [GYRE["ulam"](flow, rng, side=12) for flow in flows])
    tree = estimate(tmp_path, MOVIE, **BASIN, prior_matrices=tmp_path / "ulam.npy", members=20)
    assert hellinger(tree, GYRE["ulam"](GYRE["gyre"](), rng)) < 0.16


def test_land_and_cells_that_are_never_visited(tmp_path):
    land = np.zeros((8, 16), bool)
    land[:, 14:] = True
    np.save(tmp_path / "land.npy", land)
    frames = MOVIE[:2, :4]
    tree = estimate(tmp_path, frames, **BASIN, mask=tmp_path / "land.npy", members=5)
    found, unvisited = tree["transfer"], ~frames[:, :-1].any(axis=(0, 1)) & ~land
    np.testing.assert_array_equal(found.prior_only, unvisited.ravel())
    np.testing.assert_allclose(found.matrix.sum("target", skipna=False), np.where(land.ravel(), np.nan, 1))
    assert not found.matrix[~land.ravel(), land.ravel()].any()
    assert f"never visit {unvisited.sum()} of 112 cells" in tree.attrs["said"]
    command("report", tmp_path)


def test_least_squares_reaches_a_qp_solvers_optimum():
    rng = np.random.default_rng(0)
    support = Support.of(rng.random((7, 7)) < 0.5)
    x, y = rng.dirichlet(np.ones(7), (2, 12)).mT

    def objective(entries):
        return 0.5 * ((support.dense(entries).T @ x - y) ** 2).sum()

    ours = least_squares(support, Pairs(x, y, np.ones(12)))
    rows = {"type": "eq", "fun": lambda entries: support.row_sums(entries) - 1}
    theirs = optimize.minimize(
        objective, 0 * ours, bounds=[(0, 1)] * len(ours), constraints=rows, method="SLSQP", tol=1e-14
    )
    assert objective(ours) == pytest.approx(theirs.fun, rel=1e-7)
    np.testing.assert_allclose(ours, theirs.x, atol=1e-3)


def test_lbfgs_solves_rosenbrock():
    def objective(x):
        return optimize.rosen(x.astype(float)), optimize.rosen_der(x).astype(np.float32)

    np.testing.assert_allclose(minimise(objective, np.zeros(10, np.float32), 150, 0), 1, atol=1e-3)


@given(old=st.tuples(st.integers(4, 30), st.integers(4, 30)), new=st.tuples(st.integers(1, 4), st.integers(1, 4)))
def test_coarsening_keeps_mass_and_evenness(old, new):
    np.testing.assert_allclose(coarsen(np.ones(old), new), np.full(new, np.prod(old) / np.prod(new)))


def movie_of(**section):
    return load_movie(load_study({"transfer": {**BASIN, **section}}).transfer)


def test_every_form_of_a_movie_gives_the_same_frames(tmp_path):
    counts, rng = MOVIE[:2], np.random.default_rng(0)
    np.save(tmp_path / "shares.npy", counts / 10_000)
    xarray.DataArray(counts, dims=("release", "time", "lat", "lon"), name="dye").transpose(
        "lon", "time", ...
    ).to_netcdf(tmp_path / "m.nc")
    rows = []
    for release, frames in enumerate(counts):
        np.save(tmp_path / f"{release}.npy", frames)
        (tmp_path / f"images/run {release}").mkdir(parents=True)
        for index, frame in enumerate(frames):
            Image.fromarray(np.kron(frame, np.ones((2, 2))).astype(np.uint16)).save(
                tmp_path / f"images/run {release}/f{index}.png"
            )
            y, x = (
                np.repeat(np.indices(frame.shape).reshape(2, -1), frame.ravel(), axis=1)
                + rng.uniform(0.1, 0.9, (2, 10_000))
            ) / 8
            rows.append(pd.DataFrame({"Y": y, "X": x, "Time": 0.5 * index, "release": release}).round(3))
    pd.concat(rows).to_csv(tmp_path / "particles.csv", index=False)
    np.savez(tmp_path / "particles.npz", positions=pd.concat(rows)[["X", "Y"]].to_numpy().reshape(2, 11, -1, 2))
    for section in (
        {"file": tmp_path / "shares.npy"},
        {"file": tmp_path / "m.nc"},
        {"file": [tmp_path / "0.npy", tmp_path / "1.npy"]},
        {"file": tmp_path / "images", "grid": [16, 8], "particles": 10_000},
        {"file": tmp_path / "particles.csv", "positions": True, "grid": [16, 8]},
        {"file": tmp_path / "particles.npz", "positions": True, "grid": [16, 8]},
    ):
        movie = movie_of(**section)
        np.testing.assert_allclose(movie.frames, counts.reshape(22, 8, 16) / 10_000, atol=1e-15)
        assert (movie.release.tolist(), set(movie.particles)) == ([0] * 11 + [1] * 11, {10_000})


@pytest.mark.parametrize(
    ("frames", "section", "message"),
    [
        (MOVIE, {"max_displacement": 0.13}, "contradict max_displacement = 0.13"),
        (MOVIE[:, :1], {}, "at least two frames"),
        (-MOVIE, {}, "Frame 0 of release 0 has negative"),
        (MOVIE * (np.arange(11) != 4)[:, None, None], {}, "Frame 4 of release 0 is empty"),
        (np.ones((2, 100, 100)), {}, "Coarsen them"),
        (np.ones((2, 20, 20)), {"max_displacement": None}, "needs max_displacement"),
        (MOVIE, {"grid": [32, 8]}, "finer than the frames"),
    ],
)
def test_bad_movies(tmp_path, frames, section, message):
    np.save(tmp_path / "m.npy", frames)
    with pytest.raises(InputError, match=message):
        movie_of(file=tmp_path / "m.npy", **section)


@pytest.mark.parametrize("name", ["gyre", "chain"])
def test_shipped_studies_report_and_resume(tmp_path, name):
    command("init", name, cwd=tmp_path)
    assert "least squares" in command("run", f"{name}.toml", "--out", "out", cwd=tmp_path)
    assert (tmp_path / "out/report.html").read_text().count("<img") == 3
    whole, entries = run(tmp_path / f"{name}.toml", tmp_path / "out"), tmp_path / "out/store.zarr/matrices/entries"
    kept = (entries / "c.0.0").stat().st_mtime_ns
    (entries / "c.1.0").unlink()
    np.testing.assert_array_equal(
        run(tmp_path / f"{name}.toml", tmp_path / "out")["transfer"].matrix, whole["transfer"].matrix
    )
    assert (entries / "c.0.0").stat().st_mtime_ns == kept
