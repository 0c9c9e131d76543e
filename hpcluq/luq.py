"""The calls that the LUQ paper prints, on arrays in memory. It is a thin layer over the functions that studies use."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hpcluq.errors import InputError
from hpcluq.inversion.ratio.dynamics import choose_svm
from hpcluq.inversion.ratio.maths import qoi, ratio, svm
from hpcluq.inversion.ratio.maths.clustering import cluster
from hpcluq.inversion.ratio.maths.filtering import Filtered, filter_series
from hpcluq.inversion.ratio.maths.kde import Kde
from hpcluq.inversion.ratio.maths.kernel_pca import Components
from hpcluq.inversion.ratio.maths.moments import Moments
from hpcluq.inversion.ratio.maths.scaling import by_channel, by_column
from hpcluq.inversion.ratio.section import DynamicsSection, QoiSection
from hpcluq.numerics.arrays import Floats, Ints, Mask
from hpcluq.study.load import validate

Proposals = Sequence[Mapping[str, Any]] | None

# The LUQ package's defaults.
DEFAULT_CLUSTERS = 3
DEFAULT_VARIANCE = 0.99


@dataclass(frozen=True)
class KernelPCA:
    """One cluster's map, with its leading eigenvalues as shares of the variance."""

    components: Components

    @property
    def eigenvalues_(self) -> Floats:
        return self.components.spectrum

    lambdas_ = eigenvalues_


class LUQ:
    """Learning Uncertain Quantities, from predicted and observed series of shape (member, time).

    Give the predicted members' `parameters`, shape (member, parameter), to choose kernels as a study does. Without them
    the choice is the paper's, by explained variance.
    """

    def __init__(
        self,
        predicted_time_series: ArrayLike,
        observed_time_series: ArrayLike,
        times: ArrayLike,
        *,
        parameters: ArrayLike | None = None,
        seed: int = 0,
    ) -> None:
        self.predicted_time_series = np.asarray(predicted_time_series, float)
        self.observed_time_series = np.asarray(observed_time_series, float)
        self.times = np.asarray(times, float)
        self.parameters = parameters
        self.seed = seed
        self.num_clusters = 1
        self.predict_labels: Ints = np.zeros(len(self.predicted_time_series), np.int64)
        self.obs_labels: Ints = np.zeros(len(self.observed_time_series), np.int64)

    def filter_data(
        self,
        time_start_idx: int,
        time_end_idx: int,
        num_filtered_obs: int | None = None,
        tol: float = 0.05,
        min_knots: int = 3,
        max_knots: int = 100,
        *,
        num_filter_obs: int = 20,
    ) -> tuple[Floats, Floats, Floats]:
        """Algorithm 1. Returns the predicted and the observed filtered values (member, point), and their times.

        The paper's listings say `num_filter_obs`, and its package `num_filtered_obs`.
        """
        apply_filter = partial(
            filter_series,
            self.times,
            points=num_filtered_obs or num_filter_obs,
            tolerance=tol,
            knots=(min_knots, max_knots),
            window=(self.times[time_start_idx], self.times[time_end_idx]),
        )
        predicted = apply_filter(self.predicted_time_series)
        observed = apply_filter(self.observed_time_series)
        if np.isnan(predicted.values).any() or np.isnan(observed.values).any():
            raise InputError("A series has fewer than two values in the window.")
        self.filtered_predictions = predicted.values
        self.filtered_obs = observed.values
        self.filtered_times = predicted.times
        self.predict_knots = _knot_vectors(predicted)
        self.obs_knots = _knot_vectors(observed)
        return self.filtered_predictions, self.filtered_obs, self.filtered_times

    def dynamics(
        self,
        cluster_method: str = "kmeans",
        kwargs: Mapping[str, Any] | None = None,
        proposals: Proposals = None,
        k: int = 10,
    ) -> None:
        """Cluster the predicted series, and label both sets with the classifier that does best in `k` folds.

        `kwargs` gives `n_clusters` or `n_components`. Its `n_init` is accepted, but the restarts are fixed.
        """
        options = dict(kwargs or {})
        unknown = options.keys() - {"n_clusters", "n_components", "n_init"}
        if unknown:
            raise InputError(f"kwargs takes n_clusters, n_components and n_init, not {min(unknown)}.")
        count = options.get("n_clusters", options.get("n_components", DEFAULT_CLUSTERS))
        table: dict[str, object] = {"method": cluster_method, "folds": k}
        if proposals:
            table["proposals"] = proposals
        section = validate(DynamicsSection, table, "dynamics()")
        scaling = by_channel(np.atleast_3d(self.filtered_predictions))
        features = scaling(self.filtered_predictions)
        self.cluster_labels = cluster(features, section.method, count, self.seed)

        best, trials = choose_svm(_map_in_turn, features, self.cluster_labels, section, self.seed)
        for trial in trials:
            rate = trial.mistakes / trial.tested
            print(f"{rate:.4f} misclassification rate for {trial.kernel}, in {trial.tested} tests")
        print(f"Best classifier is {best.kernel}")
        classifier = svm.train(features, self.cluster_labels, best.build(features.shape[1]), best.C)
        self.num_clusters = len(classifier.classes)
        self.predict_labels = classifier(features)
        self.obs_labels = classifier(scaling(self.filtered_obs))

    def learn_qois_and_transform(
        self, variance_rate: float | None = None, proposals: Proposals = None, num_qoi: int | None = None
    ) -> tuple[list[Floats], list[Floats]]:
        """Each cluster's predicted and observed QoI, shape (member, QoI), by kernel PCA."""
        table: dict[str, object] = {"variance": variance_rate or DEFAULT_VARIANCE}
        if num_qoi:
            table = {"count": num_qoi}
        if proposals:
            table["kernels"] = proposals
        section = validate(QoiSection, table, "learn_qois_and_transform()")
        self.kpcas = []
        self.predict_maps = []
        self.obs_maps = []
        for label in range(self.num_clusters):
            own = self.predict_labels == label
            scaling = by_column(np.atleast_3d(self.filtered_predictions[own]))
            features = scaling(self.filtered_predictions[own])
            best = self._best_components(features, own, section)
            print(
                f"{best.count} PCs explain {best.explained:.4%} of var. for cluster {label + 1} with {best.kernel.name}"
            )
            self.kpcas.append(KernelPCA(best))
            self.predict_maps.append(best(features))
            self.obs_maps.append(best(scaling(self.filtered_obs[self.obs_labels == label])))
        self.num_pcs = [pca.components.count for pca in self.kpcas]
        self.variance_rate = [pca.components.explained for pca in self.kpcas]
        return self.predict_maps, self.obs_maps

    def _best_components(self, features: Floats, own: Mask, section: QoiSection) -> Components:
        """For the predicted members that `own` marks."""
        rule: qoi.Rule = "variance"
        parameters = np.zeros((len(own), 1))
        if self.parameters is not None:
            rule = "informative"
            parameters = np.asarray(self.parameters, float).reshape(len(own), -1)
        kernels = [proposal.build(features.shape[1]) for proposal in section.kernels]
        candidates = qoi.candidates(features, parameters[own], kernels, section.wanted, section.variance)
        return candidates[qoi.choose(candidates, rule, section.variance)].components

    def generate_kdes(self) -> tuple[list[Kde], list[Kde]]:
        """Each cluster's predicted and observed densities."""
        self.pi_predict_kdes = []
        self.pi_obs_kdes = []
        for predicted, observed in zip(self.predict_maps, self.obs_maps, strict=True):
            predicted_bandwidth, observed_bandwidth = ratio.bandwidths(Moments.of(predicted), Moments.of(observed))
            self.pi_predict_kdes.append(Kde(predicted, predicted_bandwidth))
            self.pi_obs_kdes.append(Kde(observed, observed_bandwidth))
        return self.pi_predict_kdes, self.pi_obs_kdes

    def compute_r(self) -> list[Floats]:
        """Each cluster's ratios, shape (member,). They are zero in a cluster without observations."""
        self.r = []
        for predicted, observed in zip(*self.generate_kdes(), strict=True):
            members = predicted.centres
            ratios = np.zeros(len(members))
            if len(observed.centres):
                ratios = np.exp(observed.log_density(members) - predicted.log_density(members))
            self.r.append(ratios)
        print("Diagnostic for clusters [sample average of ratios in each cluster]:", [float(r.mean()) for r in self.r])
        return self.r


def _knot_vectors(filtered: Filtered) -> list[Floats]:
    """Each series' knots as the LUQ package holds them: their values, and then the inner ones' times."""
    vectors = []
    for times, values in zip(filtered.knot_times, filtered.knot_values, strict=True):
        used = np.isfinite(times)
        vectors.append(np.append(values[used], times[used][1:-1]))
    return vectors


def _map_in_turn(function: Callable[..., svm.Score], tasks: Sequence[tuple[object, ...]]) -> list[svm.Score]:
    return [function(*arguments) for arguments in tasks]
