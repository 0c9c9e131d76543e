"""Cluster the predicted series into kinds of dynamics, learn a classifier, and label both ensembles with it."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial

import numpy as np

from hpcluq.engine.job import Job
from hpcluq.engine.stage import Stage
from hpcluq.ensemble.members import Members
from hpcluq.inversion.ratio.filter import per_member, sample_filtered
from hpcluq.inversion.ratio.maths import svm
from hpcluq.inversion.ratio.maths.clustering import cluster
from hpcluq.inversion.ratio.maths.kernels import Kernel
from hpcluq.inversion.ratio.maths.qoi import WORTHWHILE, active_count, clustered_information
from hpcluq.inversion.ratio.maths.scaling import Scaling, by_channel
from hpcluq.inversion.ratio.section import DynamicsSection, SvmSection
from hpcluq.numerics.arrays import Floats, Ints
from hpcluq.numerics.designs import stream
from hpcluq.store.group import Arrays, Column, Layout
from hpcluq.store.store import Store

TRAINING = 4000  # Clusters and the classifier are learned from at most this many members.
# `clusters = "auto"` tries up to this many, as far as each can have enough for its two density estimates.
MOST_AUTOMATIC = 6
OBSERVATIONS_EACH = 80
MEMBERS_EACH = 200


@dataclass(frozen=True)
class Trial:
    """How one proposed classifier did in cross-validation."""

    kernel: str
    mistakes: int
    tested: int
    chosen: bool


def stored_trials(store: Store) -> list[Trial]:
    return [Trial(**fields) for fields in store["dynamics"].attributes["proposals"]]


def cluster_count(store: Store) -> int:
    return store["dynamics"].attributes["clusters"]


def learn_dynamics(job: Job, predicted: Members, section: DynamicsSection, observations: int | None) -> None:
    """`observations` is how many the study has, if it has any."""
    most = MOST_AUTOMATIC
    if observations is not None:
        most = int(np.clip(observations // OBSERVATIONS_EACH, 1, MOST_AUTOMATIC))
    settings = {**section.model_dump(), "seed": job.seed, "exact": job.exact, "most": None}
    if section.clusters == "auto":  # Otherwise, new observations leave the clusters as they are.
        settings["most"] = most
    job.whole(Stage("dynamics", settings, ["filter/predicted"]), partial(_learn, job, predicted, section, most))


def _learn(job: Job, predicted: Members, section: DynamicsSection, most: int) -> Layout:
    seed = int(stream(job.seed, "dynamics").integers(2**31))
    training = predicted.count if job.exact else TRAINING
    clustered = job.submit("dynamics", _cluster, job.store, predicted, section, training, most, seed)
    scaling, features, labels = clustered.result()
    best, trials = choose_svm(partial(job.map, "dynamics"), features, labels, section, seed)
    classifier = job.submit("dynamics", svm.train, features, labels, best.build(features.shape[1]), best.C).result()
    return Layout(
        variables={
            "mean": (("feature",), scaling.mean),
            "gain": (("feature",), scaling.gain),
            "vectors": (("vector", "feature"), classifier.vectors),
            "weights": (("vector", "pair"), classifier.weights),
            "intercepts": (("pair",), classifier.intercepts),
        },
        attributes={
            "clusters": len(classifier.classes),
            "training": len(labels),
            "kernel": asdict(classifier.kernel),
            "proposals": [asdict(trial) for trial in trials],
        },
    )


def _cluster(
    store: Store, predicted: Members, section: DynamicsSection, training: int, most: int, seed: int
) -> tuple[Scaling, Floats, Ints]:
    """The training members' scaling, their features (member, feature), and their labels."""
    rows, values = sample_filtered(store, training)
    scaling = by_channel(values)
    features = scaling(values)
    if section.clusters != "auto":
        return scaling, features, cluster(features, section.method, section.clusters, seed)
    if section.method == "none":
        return scaling, features, np.zeros(len(rows), np.int64)
    # More clusters mean finer density estimates, for as long as each has enough members and observations.
    most = int(np.clip(len(rows) // MEMBERS_EACH, 1, most))
    labellings = [cluster(features, section.method, count, seed) for count in range(1, most + 1)]
    parameters = predicted.parameters(rows)
    active = active_count(features, parameters)
    information = np.array([clustered_information(features, parameters, labels, active) for labels in labellings])
    extra_clusters = np.array([labels.max() for labels in labellings])
    merits = information - WORTHWHILE * information.max() * extra_clusters
    return scaling, features, labellings[int(np.argmax(merits))]


def choose_svm(
    map_tasks: Callable[..., list[svm.Score]], features: Floats, labels: Ints, section: DynamicsSection, seed: int
) -> tuple[SvmSection, list[Trial]]:
    """The proposal with the fewest mistakes in cross-validation, and each one's trial. `map_tasks` is like `Job.map`.

    The first proposal's folds run side by side. The others give up once they can't beat it.
    """
    first, *others = section.proposals
    if not labels.any():
        return first, []
    held_out = svm.folds(len(labels), section.folds, seed)
    test = partial(_cross_validate, features, labels)
    halves = map_tasks(test, [(first, held_out[0::2], np.inf), (first, held_out[1::2], np.inf)])
    first_mistakes = sum(score.mistakes for score in halves)
    scores = [svm.Score(first_mistakes, len(labels))]
    scores += map_tasks(test, [(proposal, held_out, first_mistakes) for proposal in others])
    best = section.proposals[int(np.argmin([score.mistakes for score in scores]))]
    trials = [
        Trial(proposal.kernel, score.mistakes, score.tested, chosen=proposal is best)
        for proposal, score in zip(section.proposals, scores, strict=True)
    ]
    return best, trials


def _cross_validate(
    features: Floats, labels: Ints, proposal: SvmSection, held_out: list[Ints], give_up: float
) -> svm.Score:
    return svm.cross_validate(features, labels, proposal.build(features.shape[1]), proposal.C, held_out, give_up)


def classify(job: Job, members: Members) -> None:
    """Label each member with its cluster, from 0; -1 marks a series that can't be used."""
    stage = Stage(f"dynamics/{members.name}", {}, ["dynamics", f"filter/{members.name}"])
    layout = per_member(job.store, members, {"cluster": Column(fill=np.int16(-1))})
    job.by_blocks(stage, layout, partial(_classify_block, job.store, members))


def _classify_block(store: Store, members: Members, rows: slice) -> tuple[Arrays, None]:
    return {"cluster": labels_of(store, store[f"filter/{members.name}"].read("filtered", rows))}, None


def labels_of(store: Store, values: Floats) -> Ints:
    """The stored classifier's clusters for filtered values (member, point, channel), or -1 where some are NaN."""
    learned = store["dynamics"]
    scaling = Scaling(learned.read("mean"), learned.read("gain"))
    classifier = svm.Classifier(
        kernel=Kernel(**learned.attributes["kernel"]),
        vectors=learned.read("vectors"),
        weights=learned.read("weights"),
        intercepts=learned.read("intercepts"),
        classes=np.arange(cluster_count(store)),
    )
    usable = np.isfinite(values).all(axis=(1, 2))
    return np.where(usable, classifier(scaling(values)), -1)
