"""Find the kinds of dynamics in an ensemble, without supervision."""

import warnings
from typing import Literal

import numpy as np

from hpcluq.numerics.arrays import Floats, Ints

ClusterMethod = Literal["kmeans", "gmm", "spectral", "none"]

KMEANS_STARTS = 10
MIXTURE_STARTS = 3
MIXTURE_RIDGE = 1e-4  # Series of few parameters lie on a thin sheet, whose covariance would be singular.
SPECTRAL_NEIGHBOURS = 30
DECIMALS = 9  # Members that agree to so many are the same.


def cluster(features: Floats, method: ClusterMethod, clusters: int, seed: int) -> Ints:
    """Labels for features (member, feature): from 0, largest cluster first.

    There are fewer than `clusters` if there are fewer distinct members.
    """
    clusters = min(clusters, len(np.unique(features.round(DECIMALS), axis=0)))
    if method == "none" or clusters == 1:
        return np.zeros(len(features), np.int64)
    from sklearn.cluster import KMeans, SpectralClustering
    from threadpoolctl import threadpool_limits

    if method == "kmeans":
        model = KMeans(clusters, n_init=KMEANS_STARTS, random_state=seed)
    elif method == "gmm":
        from sklearn.mixture import GaussianMixture

        model = GaussianMixture(clusters, n_init=MIXTURE_STARTS, reg_covar=MIXTURE_RIDGE, random_state=seed)
    else:
        neighbours = min(SPECTRAL_NEIGHBOURS, len(features) - 1)
        model = SpectralClustering(clusters, affinity="nearest_neighbors", n_neighbors=neighbours, random_state=seed)
    with threadpool_limits(1, "openmp"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Graph is not fully connected")  # Well separated clusters cause this.
        _, labels, sizes = np.unique(model.fit_predict(features), return_inverse=True, return_counts=True)
    place_by_size = np.argsort(np.argsort(-sizes, kind="stable"))
    return place_by_size[labels]
