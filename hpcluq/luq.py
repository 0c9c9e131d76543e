"""The calls that the LUQ paper prints, on arrays in memory. It is a thin layer over the functions that studies use."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hpcluq.errors import InputError
from hpcluq.inversion.ratio.dynamics import choose_svm
from hpcluq.inversion.ratio.maths import qoi, ratio, svm
from hpcluq.inversion.ratio.maths.clustering import cluster
from hpcluq.inversion.ratio.maths.filtering import filter_series
from hpcluq.inversion.ratio.maths.kde import Kde
from hpcluq.inversion.ratio.maths.kernel_pca import Components
from hpcluq.inversion.ratio.maths.moments import Moments
from hpcluq.inversion.ratio.maths.scaling import by_channel, by_column
from hpcluq.inversion.ratio.section import DynamicsSection, QoiSection
from hpcluq.numerics.arrays import Floats, Ints
from hpcluq.study.load import validate

Proposals = Sequence[Mapping[str, Any]] | None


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
        self.times, self.seed, self.parameters = np.asarray(times, float), seed, parameters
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
        """The paper's listings say `num_filter_obs`, and its package `num_filtered_obs`."""
        settings: dict[str, Any] = {"points": num_filtered_obs or num_filter_obs, "tolerance": tol}
        settings |= {"knots": (min_knots, max_knots), "window": tuple(self.times[[time_start_idx, time_end_idx]])}
        both = self.predicted_time_series, self.observed_time_series
        predicted, observed = (filter_series(self.times, series, **settings) for series in both)
        if np.isnan(predicted.values).any() or np.isnan(observed.values).any():
            raise InputError("A series has fewer than two values in the window.")
        self.filtered_predictions, self.filtered_obs, self.filtered_times = (
            predicted.values,
            observed.values,
            predicted.times,
        )
        # Each series' knots: their values, and then the inner ones' times.
        self.predict_knots, self.obs_knots = (
            [
                np.append(y[np.isfinite(t)], t[np.isfinite(t)][1:-1])
                for t, y in zip(one.knot_times, one.knot_values, strict=True)
            ]
            for one in (predicted, observed)
        )
        return self.filtered_predictions, self.filtered_obs, self.filtered_times

    def dynamics(
        self,
        cluster_method: str = "kmeans",
        kwargs: Mapping[str, Any] | None = None,
        proposals: Proposals = None,
        k: int = 10,
    ) -> None:
        """`kwargs` gives `n_clusters` or `n_components`. Its `n_init` is accepted, but the restarts are fixed."""
        options = dict(kwargs or {})
        if unknown := options.keys() - {"n_clusters", "n_components", "n_init"}:
            raise InputError(f"kwargs takes n_clusters, n_components and n_init, not {min(unknown)}.")
        count = options.get("n_clusters", options.get("n_components", 3))
        table = {"method": cluster_method, "folds": k} | ({"proposals": proposals} if proposals else {})
        section = validate(DynamicsSection, table, "dynamics()")
        scaling = by_channel(np.atleast_3d(self.filtered_predictions))
        features = scaling(self.filtered_predictions)
        self.cluster_labels = cluster(features, section.method, count, self.seed)

        best, trials = choose_svm(
            lambda test, tasks: [test(*task) for task in tasks], features, self.cluster_labels, section, self.seed
        )
        for trial in trials:
            rate = trial.mistakes / trial.tested
            print(f"{rate:.4f} misclassification rate for {trial.kernel}, in {trial.tested} tests")
        print(f"Best classifier is {best.kernel}")
        classifier = svm.train(features, self.cluster_labels, best.build(features.shape[1]), best.C)
        self.num_clusters = len(classifier.classes)
        self.predict_labels, self.obs_labels = classifier(features), classifier(scaling(self.filtered_obs))

    def learn_qois_and_transform(
        self, variance_rate: float | None = None, proposals: Proposals = None, num_qoi: int | None = None
    ) -> tuple[list[Floats], list[Floats]]:
        """Each cluster's predicted and observed QoI, shape (member, QoI)."""
        variance = None if num_qoi else variance_rate or 0.99
        table = {"count": num_qoi, "variance": variance} | ({"kernels": proposals} if proposals else {})
        section, rule = validate(QoiSection, table, "learn_qois_and_transform()"), self.parameters is not None
        parameters = np.reshape(self.parameters if rule else self.predict_labels, (len(self.predict_labels), -1))  # type: ignore[arg-type]
        self.kpcas, self.predict_maps, self.obs_maps = [], [], []
        for label in range(self.num_clusters):
            own = self.predict_labels == label
            scaling = by_column(np.atleast_3d(self.filtered_predictions[own]))
            features, kernels = (
                scaling(self.filtered_predictions[own]),
                [one.build(len(scaling.mean)) for one in section.kernels],
            )
            found = qoi.candidates(features, parameters[own], kernels, num_qoi, variance)
            best = found[qoi.choose(found, "informative" if rule else "variance", variance)].components
            print(
                f"{best.count} PCs explain {best.explained:.4%} of var. for cluster {label + 1} with {best.kernel.name}"
            )
            self.kpcas.append(KernelPCA(best))
            self.predict_maps.append(best(features))
            self.obs_maps.append(best(scaling(self.filtered_obs[self.obs_labels == label])))
        self.num_pcs = [one.components.count for one in self.kpcas]
        self.variance_rate = [one.components.explained for one in self.kpcas]
        return self.predict_maps, self.obs_maps

    def generate_kdes(self) -> tuple[list[Kde], list[Kde]]:
        self.pi_predict_kdes, self.pi_obs_kdes = [], []
        for predicted, observed in zip(self.predict_maps, self.obs_maps, strict=True):
            below, above = ratio.bandwidths(Moments.of(predicted), Moments.of(observed))
            self.pi_predict_kdes.append(Kde(predicted, below))
            self.pi_obs_kdes.append(Kde(observed, above))
        return self.pi_predict_kdes, self.pi_obs_kdes

    def compute_r(self) -> list[Floats]:
        """Each cluster's ratios. They are zero in a cluster without observations."""
        self.r = [
            np.exp(above.log_density(below.centres) - below.log_density(below.centres))
            if len(above.centres)
            else np.zeros(len(below.centres))
            for below, above in zip(*self.generate_kdes(), strict=True)
        ]
        print("Diagnostic for clusters [sample average of ratios in each cluster]:", [float(r.mean()) for r in self.r])
        return self.r
