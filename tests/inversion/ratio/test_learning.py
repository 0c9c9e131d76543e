"""Clusters, classifiers, kernel PCA and density ratios, against scikit-learn, SciPy and LUQ."""

import numpy as np
import pytest
from conftest import DATA
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.datasets import make_blobs
from sklearn.decomposition import KernelPCA
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import cross_val_predict
from sklearn.svm import SVC

from hpcluq.inversion.maths.weights import accept
from hpcluq.inversion.ratio.maths import qoi, ratio, svm
from hpcluq.inversion.ratio.maths.clustering import cluster
from hpcluq.inversion.ratio.maths.kde import Kde
from hpcluq.inversion.ratio.maths.kernel_pca import kernel_pca
from hpcluq.inversion.ratio.maths.kernels import Kernel
from hpcluq.inversion.ratio.maths.moments import Moments
from hpcluq.inversion.ratio.maths.scaling import by_column

NAMES = "linear", "rbf", "sigmoid", "poly", "cosine"


def log_ratios(points, predicted, observed):
    below, above = map(Kde, (predicted, observed), ratio.bandwidths(Moments.of(predicted), Moments.of(observed)))
    return above.log_density(points) - below.log_density(points)


def assert_equal_up_to_sign(ours, theirs, atol):
    np.testing.assert_allclose(ours * np.sign((ours * theirs).sum(axis=0)), theirs, atol=atol)


@pytest.mark.parametrize("label", range(3))
def test_qoi_and_ratios_equal_luqs(label):
    luq = np.load(DATA / "luq_oscillator_reference.npz")
    here, seen = luq["predicted_labels"] == label, luq["observed_labels"] == label
    predicted, observed = luq["predicted_filtered"][here, :, None], luq["observed_filtered"][seen, :, None]
    scaling = by_column(predicted)
    kernels = [Kernel(name, 1 / 16, 3, 1.0) for name in NAMES]
    found = qoi.candidates(scaling(predicted), luq["predicted_parameters"][here], kernels, 2, None)
    chosen = found[qoi.choose(found, "informative", None)].components
    predicted, observed = chosen(scaling(predicted)), chosen(scaling(observed))

    assert chosen.kernel.name == luq["kernel"][label]
    assert chosen.explained == pytest.approx(luq["explained_variance"][label], abs=1e-12)
    theirs = np.vstack([luq["predicted_qoi"][here], luq["observed_qoi"][seen]])
    assert_equal_up_to_sign(np.vstack([predicted, observed]), theirs, 1e-10)
    np.testing.assert_allclose(np.exp(log_ratios(predicted, predicted, observed)), luq["ratio"][here], rtol=1e-9)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(("members", "features"), [(500, 6), (30, 50)])
def test_kernel_pca_equals_scikit_learns(name, members, features):
    rng = np.random.default_rng(0)
    points, fresh = np.split(rng.normal(size=(members + 9, features)) * np.geomspace(2, 0.1, features), [members])
    ours, scores = kernel_pca(points, Kernel(name, 1 / features, 3, 1.0), 10)
    theirs = KernelPCA(3, kernel=name, eigen_solver="dense").fit(points)
    assert_equal_up_to_sign(ours.first(3)(fresh), theirs.transform(fresh), 1e-7)
    np.testing.assert_allclose(ours(points), scores, atol=1e-7)

    centre = np.eye(members) - 1 / members
    values = np.linalg.eigvalsh(centre @ theirs._get_kernel(points) @ centre)[::-1]
    np.testing.assert_allclose(
        ours.spectrum[:3], values[:3] / values[values > 0].sum(), rtol=0.01 if name == "sigmoid" else 1e-8
    )


def test_count_follows_explained_variance_and_rank():
    points = np.linalg.qr(np.random.default_rng(0).normal(size=(400, 4)))[0] * np.sqrt([70, 20, 10, 0])
    linear = [Kernel("linear", 1, 3, 1)]
    counts = [qoi.candidates(points, points, linear, None, share)[0].components.count for share in (0.6, 0.8, 0.95)]
    assert counts == [1, 2, 3]
    assert qoi.candidates(points, points, linear, 4, None)[0].components.count == 3


def test_the_default_choice_ignores_a_kernel_that_follows_outliers():
    rng = np.random.default_rng(0)
    parameter = rng.uniform(-1, 1, (500, 1))
    features = np.hstack([1.7 * parameter + rng.normal(0, 0.05, (500, 12)), rng.normal(0, 0.3, (500, 8))])
    features[:4, 12:] = 10
    found = qoi.candidates(features, parameter, [Kernel(name, 1 / 20, 3, 1.0) for name in NAMES], 1, None)

    def correlation(rule):
        scores = found[qoi.choose(found, rule, None)].components(features)
        return abs(np.corrcoef(scores[:, 0], parameter[:, 0])[0, 1])

    assert correlation("variance") < 0.3
    assert correlation("informative") > 0.85


@pytest.mark.parametrize("method", ["kmeans", "gmm", "spectral"])
def test_clustering_finds_blobs_largest_first(method):
    points, truth = make_blobs([50, 150, 100], centers=[[0, 0], [9, 0], [0, 9]], random_state=0)
    labels = cluster(points, method, 3, seed=0)
    assert adjusted_rand_score(truth, labels) == 1
    assert np.bincount(labels).tolist() == [150, 100, 50]


@pytest.mark.parametrize("name", NAMES[:4])
@pytest.mark.parametrize("classes", [2, 4])
def test_stored_classifier_and_cross_validation_equal_scikit_learns(name, classes):
    points, labels = make_blobs(300, 3, centers=classes, center_box=(-1.5, 1.5), random_state=1)
    kernel, theirs = Kernel(name, 1 / 3, 3, 0.0), SVC(kernel=name, gamma="auto")
    ours = svm.train(points[:200], labels[:200], kernel, 1.0)
    np.testing.assert_array_equal(ours(points), theirs.fit(points[:200], labels[:200]).predict(points))

    held_out = svm.folds(300, 5, seed=0)
    splits = [(np.setdiff1d(range(300), fold), fold) for fold in held_out]
    mistakes = (cross_val_predict(theirs, points, labels, cv=splits) != labels).sum()
    assert svm.cross_validate(points, labels, kernel, 1.0, held_out) == (mistakes, 300)
    assert svm.cross_validate(points, labels, kernel, 1.0, held_out, give_up=1)[1] < 300


@given(seed=st.integers(0, 10**6), dimension=st.integers(1, 4), offset=st.sampled_from([0, 1e6]))
def test_kde_equals_scipys_even_far_away(seed, dimension, offset):
    rng = np.random.default_rng(seed)
    centres = rng.normal(size=(60, dimension)) * rng.uniform(0.1, 10, dimension) + offset
    points = offset + rng.normal(size=(20, dimension)) * np.geomspace(0.1, 1000, 20)[:, None]
    theirs = stats.gaussian_kde(centres.T)
    np.testing.assert_allclose(Kde(centres, theirs.covariance).log_density(points), theirs.logpdf(points.T), rtol=1e-6)


def test_the_update_pushes_forward_to_the_observed_density_and_keeps_the_rest():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 6000))
    predicted, observed = (x + y)[:, None], rng.normal(0.5, 0.6, (3000, 1))
    log_ratio = log_ratios(predicted, predicted, observed)
    kept = accept(ratio.weights(log_ratio, np.zeros(6000, int), np.ones(1)), rng)
    assert np.exp(log_ratio).mean() == pytest.approx(1, abs=0.03)
    assert stats.kstest((x + y)[kept], stats.norm(0.5, 0.6).cdf).statistic < 0.04
    assert stats.kstest((x - y)[kept], stats.norm(0, 2**0.5).cdf).statistic < 0.04


@pytest.mark.parametrize("count", [1, 2, 50])
def test_few_or_identical_observations_weigh_the_members_around_them(count):
    predicted = np.random.default_rng(0).random((2000, 2))
    log_ratio = log_ratios(predicted, predicted, np.tile([0.3, 0.6], (count, 1)))
    np.testing.assert_allclose(
        ratio.weights(log_ratio, np.zeros(2000, int), np.ones(1)) @ predicted, [0.3, 0.6], atol=0.02
    )
