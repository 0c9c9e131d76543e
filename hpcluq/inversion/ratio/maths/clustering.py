"""Find the kinds of dynamics in an ensemble, without supervision."""

import warnings
from typing import Literal

import numpy as np

from hpcluq.numerics.arrays import Floats, Ints

ClusterMethod = Literal["kmeans", "gmm", "spectral", "none"]


def cluster(features: Floats, method: ClusterMethod, clusters: int, seed: int) -> Ints:
    """Labels from 0, largest cluster first. There are fewer than `clusters` if there are fewer distinct members."""
    clusters = 1 if method == "none" else min(clusters, len(np.unique(features.round(9), axis=0)))
    if clusters == 1:
        return np.zeros(len(features), np.int64)
    from sklearn.cluster import KMeans, SpectralClustering
    from threadpoolctl import threadpool_limits

    if method == "kmeans":
        model = KMeans(clusters, n_init=10, random_state=seed)
    elif method == "gmm":
        from sklearn.mixture import GaussianMixture

        model = GaussianMixture(clusters, n_init=3, reg_covar=1e-4, random_state=seed)
    else:
        neighbours = min(30, len(features) - 1)
        model = SpectralClustering(clusters, affinity="nearest_neighbors", n_neighbors=neighbours, random_state=seed)
    with threadpool_limits(1, "openmp"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Graph is not fully connected")  # Well separated clusters cause this.
        _, labels, sizes = np.unique(model.fit_predict(features), return_inverse=True, return_counts=True)
    return np.argsort(np.argsort(-sizes, kind="stable"))[labels]
