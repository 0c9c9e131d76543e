"""From the members' ratios to the updated distribution."""

import numpy as np

from hpcluq.analysis import Results
from hpcluq.inversion.estimate import Estimate, Sample
from hpcluq.inversion.initial import initial_weights
from hpcluq.inversion.ratio.bootstrap import replicate, resolve
from hpcluq.inversion.ratio.densities import observed_clusters
from hpcluq.inversion.ratio.dynamics import cluster_count
from hpcluq.inversion.ratio.findings import cluster_findings, filter_findings, series_findings, twin_findings
from hpcluq.inversion.ratio.maths import ratio


def weigh_members(results: Results, keep: bool, seed: int) -> Estimate:
    store = results.store
    log_ratio = store["ratio"].read("log_ratio")
    labels = store["dynamics/predicted"].read("cluster")
    initial = initial_weights(results)
    observed_labels = observed_clusters(results, keep)
    used = observed_labels >= 0
    clusters = cluster_count(store)
    observations = np.bincount(observed_labels[used], minlength=clusters)
    weight = ratio.weights(log_ratio + np.log(initial), labels, observations / observations.sum())

    ratios = np.exp(log_ratio)
    mean_ratio = np.full(clusters, np.nan)
    for label in np.flatnonzero(observations):
        mean_ratio[label] = np.average(ratios[labels == label], weights=initial[labels == label])
    replicates, noise_variance = replicate(results, weight, observed_labels, seed)
    doubts, is_withheld = twin_findings(results.predicted, replicates, noise_variance)
    sample = Sample(results.predicted.parameters(), weight, cluster=labels, replicates=replicates)
    findings = [
        *series_findings(results, used),
        *filter_findings(results),
        *cluster_findings(store, observations, mean_ratio),
        *doubts,
    ]
    return Estimate(
        sample=None if is_withheld else sample,
        findings=findings,
        weight=weight,
        used=used,
        resolution=resolve(results),
        variables={
            "ratio": (("member",), ratios),
            "observation_cluster": (("observation",), observed_labels),
            "members": (("cluster",), np.bincount(labels[labels >= 0], minlength=clusters)),
            "observations": (("cluster",), observations),
            "mean_ratio": (("cluster",), mean_ratio),
        },
    )
