import runpy

import numpy as np
import pytest
from conftest import ROOT

from hpcluq.transfer.maths.drift import FIELDS, first_drift
from hpcluq.transfer.maths.grid import Grid
from hpcluq.transfer.maths.least_squares import least_squares
from hpcluq.transfer.maths.pairs import Pairs
from hpcluq.transfer.maths.posterior import Errors, Posterior
from hpcluq.transfer.maths.priors import FromEnsemble
from hpcluq.transfer.maths.quarters import SIDES, Quarters
from hpcluq.transfer.maths.scales import learn
from hpcluq.transfer.maths.support import Support

FLOWS = runpy.run_path(ROOT / "benchmarks/flows.py")
ROWS, COLUMNS = 6, 10
TORUS = Grid((ROWS, COLUMNS), (1.0, 1.0), (True, True), np.arange(ROWS * COLUMNS))
ANY_MOVE = Support.of(np.ones((ROWS * COLUMNS,) * 2, bool))


def small_posterior(kind, rng):
    support = Support.of(np.ones((10, 10), bool))
    if kind == "drift":
        grid = Grid((3, 4), (0.8, 1.25), (False, True), np.arange(1, 11))
        prior = first_drift(support, grid, False).with_scales({"width": 0.6, "speed": 0.5})
    else:
        prior = FromEnsemble.fit(support, 0.5, rng.dirichlet(np.ones(10), (4, 10)).reshape(4, -1))
    x, y = rng.dirichlet(np.ones(10), (2, 5)).mT
    return Posterior(prior, Pairs(x, y, np.full(5, 100.0)), Errors(1.0, 0.01))


@pytest.mark.parametrize("kind", ["drift", "ensemble"])
def test_the_gradient_matches_finite_differences(kind):
    rng = np.random.default_rng(0)
    posterior = small_posterior(kind, rng)
    theta, perturbation = 0.5 * rng.standard_normal(posterior.prior.size, np.float32), posterior.perturbation(rng)

    def value(at):
        return posterior.objective(at, perturbation)[0]

    numeric = [(value(theta + step) - value(theta - step)) / 0.04 for step in 0.02 * np.eye(len(theta), dtype="f4")]
    np.testing.assert_allclose(posterior.objective(theta, perturbation)[1], numeric, atol=1e-2, rtol=1e-2)


def test_whitening_changes_a_members_cost_and_not_its_place():
    rng = np.random.default_rng(1)
    posterior = small_posterior("ensemble", rng)
    mode, perturbation = posterior.mode(posterior.rough_mode()), posterior.perturbation(rng)
    rough, full = (
        posterior.member(mode, whitening, perturbation)
        for whitening in (posterior.rough_whitening(mode), posterior.whitening(mode))
    )
    np.testing.assert_allclose(rough, full, atol=0.02)
    assert np.abs(posterior.objective(full, perturbation)[1]).max() < 0.02


def test_quarters_keep_a_cells_mass_and_find_its_centre():
    fine = (np.arange(COLUMNS * 100) + 0.5) / 100
    density = np.exp(np.cos(2 * np.pi * fine / COLUMNS)).reshape(COLUMNS, 100)
    centres = density @ (fine[:100] - 0.5) / density.sum(axis=1)
    frame = np.tile(density.sum(axis=1), ROWS)[:, None].astype(np.float32)
    quarters = Quarters(ANY_MOVE, TORUS).split(frame, np.zeros((1, 1), np.float32), memory=1.0)[..., 0]
    np.testing.assert_allclose(quarters.sum(axis=1), frame[:, 0], rtol=1e-6)
    np.testing.assert_allclose((quarters @ SIDES[1] / 4 / frame[:, 0])[:COLUMNS], centres, atol=2e-3)


def test_the_blobs_of_a_shear_match_ulams_matrix():
    shear = FLOWS["Flow"](
        lambda t, x, y: np.array([0.3 + np.cos(2 * np.pi * y / ROWS), 0 * y]),
        np.inf, (COLUMNS, ROWS), (COLUMNS, ROWS), ("x", "y"), jitter=0.25 / ROWS, steps=1,
    )  # fmt: skip
    prior = first_drift(ANY_MOVE, TORUS, False).with_scales({"width": 0.25})
    modes = np.zeros((FIELDS, *prior.quarters.wavenumbers.shape))
    modes[1, [0, 2], 0] = 0.3, 0.5**0.5
    theta = np.concatenate([np.zeros(prior.tile_count), modes.ravel(), [0, 0]]) / prior.amplitudes
    matrix = ANY_MOVE.dense(prior.motion(theta.astype(np.float32)).entries())
    np.testing.assert_allclose(matrix, shear.ulam(np.random.default_rng(0), 100), atol=0.025)


@pytest.mark.parametrize("memory", [0, 1])
def test_learning_tells_a_flow_from_a_chain_with_the_same_matrix(memory):
    rng = np.random.default_rng(3)
    flow = FLOWS["Flow"](FLOWS["sine_flow"], np.inf, (1, 1), (8, 8), ("x", "y"), frame_time=0.5, steps=2)
    frames, truth = flow.movie(rng).reshape(6, 11, -1), flow.ulam(rng)
    if not memory:
        for frame in range(10):
            frames[:, frame + 1] = rng.multinomial(frames[:, frame], truth).sum(axis=1)
    x, y = (part.reshape(60, -1).T / 10_000 for part in (frames[:, :-1], frames[:, 1:]))
    support = Support.of(np.ones((64, 64), bool))
    start = first_drift(support, Grid((8, 8), (1.0, 1.0), (True, True), np.arange(64)), False)
    pairs = Pairs(x, y, np.full(60, 1e4))
    posterior, mode = learn(start.with_scales({"length": 2.0}), pairs, ["length"])
    assert (posterior.prior.scales["memory"], posterior.prior.scales["length"]) == (memory, 2.0)
    ours, baseline = (
        np.linalg.norm(np.sqrt(support.dense(entries)) - np.sqrt(truth), axis=1).mean()
        for entries in (posterior.prior.motion(mode).entries(), least_squares(support, pairs, 300))
    )
    assert ours < 0.6 * baseline
