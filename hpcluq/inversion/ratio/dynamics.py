"""Cluster the predicted series into kinds of dynamics, learn a classifier, and label both ensembles with it."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, Field, PositiveFloat

from hpcluq.engine.job import Job
from hpcluq.engine.stage import Stage
from hpcluq.inversion.filter import per_member, sample
from hpcluq.inversion.ratio.maths import svm
from hpcluq.inversion.ratio.maths.clustering import Method, cluster
from hpcluq.inversion.ratio.maths.qoi import WORTHWHILE, clustered_information
from hpcluq.inversion.ratio.maths.scaling import Scaling, by_channel
from hpcluq.numerics.arrays import Floats, Ints
from hpcluq.numerics.designs import stream
from hpcluq.numerics.kernels import Kernel, KernelName
from hpcluq.section import Keyword, Section, keyword
from hpcluq.store.group import Arrays, Column, Layout
from hpcluq.store.store import Store

TRAINING = 4000  # Clusters and the classifier are learned from at most this many members.
MOST_AUTOMATIC, OBSERVATIONS_EACH = 6, 80

Score = tuple[int, int]  # How many held-out members were misclassified, and how many were tested.


class KernelSection(Section):
    kernel: Annotated[KernelName, Keyword]
    gamma: PositiveFloat | None = None
    degree: int = Field(default=3, ge=1, le=10)
    coef0: float = 1.0

    def build(self, features: int) -> Kernel:
        return Kernel(self.kernel, self.gamma or 1.0 / features, self.degree, self.coef0)


def name_or_table(proposal: Any) -> Any:
    return {"kernel": proposal} if isinstance(proposal, str) else proposal


class SvmSection(KernelSection):
    kernel: Annotated[Literal["linear", "rbf", "poly", "sigmoid"], Keyword]
    coef0: float = 0.0
    C: PositiveFloat = 1.0


def _method(name: Any) -> Any:
    return {"k_means": "kmeans", "gaussian_mixture": "gmm"}.get(word := str(keyword(name)), word)


class DynamicsSection(Section):
    method: Annotated[Method, BeforeValidator(_method)] = "kmeans"
    clusters: Annotated[int, Field(ge=1, le=50)] | Literal["auto"] = "auto"
    folds: int = Field(default=10, ge=2, le=100)
    proposals: list[Annotated[SvmSection, BeforeValidator(name_or_table)]] = Field(
        default=["linear", "rbf", "poly", "sigmoid"], min_length=1, validate_default=True
    )


def learn_dynamics(job: Job, section: DynamicsSection, observations: int | None) -> None:
    most = (
        MOST_AUTOMATIC if observations is None else int(np.clip(observations // OBSERVATIONS_EACH, 1, MOST_AUTOMATIC))
    )
    settings = {**section.model_dump(), "seed": job.seed, "exact": job.exact}
    stage = Stage("dynamics", settings | {"most": most if section.clusters == "auto" else None}, ["filter/predicted"])
    job.whole(stage, partial(_learn, job, section, most))


def _learn(job: Job, section: DynamicsSection, most: int) -> Layout:
    seed, members = int(stream(job.seed, "dynamics").integers(2**31)), job.store["predicted"].attributes["members"]
    training = members if job.exact else TRAINING
    scaling, features, labels = job.submit("dynamics", _cluster, job.store, section, training, most, seed).result()
    best, scores = choose_svm(partial(job.map, "dynamics"), features, labels, section, seed)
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
            "proposals": [
                {"kernel": proposal.kernel, "mistakes": wrong, "tested": tested, "chosen": proposal is best}
                for proposal, (wrong, tested) in zip(section.proposals, scores, strict=False)
            ],
        },
    )


def _cluster(
    store: Store, section: DynamicsSection, training: int, most: int, seed: int
) -> tuple[Scaling, Floats, Ints]:
    """The training members' scaling, features and labels."""
    rows, values = sample(store, training)
    scaling = by_channel(values)
    features = scaling(values)
    wanted = 1 if section.method == "none" else section.clusters
    if wanted != "auto":
        return scaling, features, cluster(features, section.method, wanted, seed)
    # More clusters mean finer density estimates, for as long as each has enough members and observations.
    parameters, counts = store["predicted"].read("parameters", rows), range(1, min(most, max(len(rows) // 200, 1)) + 1)
    options = [cluster(features, section.method, count, seed) for count in counts]
    merits = [clustered_information(features, parameters, labels) - WORTHWHILE * labels.max() for labels in options]
    return scaling, features, options[int(np.argmax(merits))]


def choose_svm(
    map_tasks: Callable[..., list[Score]], features: Floats, labels: Ints, section: DynamicsSection, seed: int
) -> tuple[SvmSection, list[Score]]:
    """The proposal with the fewest mistakes, and each one's score. `map_tasks` is like `Job.map`.

    The first proposal's folds run side by side. The others give up once they can't beat it.
    """
    first, *others = section.proposals
    if not labels.any():
        return first, []
    held_out, test = svm.folds(len(labels), section.folds, seed), partial(_cross_validate, features, labels)
    mistakes = sum(wrong for wrong, _ in map_tasks(test, [(first, held_out[half::2], np.inf) for half in (0, 1)]))
    scores = [(mistakes, len(labels)), *map_tasks(test, [(other, held_out, mistakes) for other in others])]
    return section.proposals[int(np.argmin([wrong for wrong, _ in scores]))], scores


def _cross_validate(
    features: Floats, labels: Ints, proposal: SvmSection, held_out: list[Ints], give_up: float
) -> Score:
    return svm.cross_validate(features, labels, proposal.build(features.shape[1]), proposal.C, held_out, give_up)


def classify(job: Job, ensemble: str) -> None:
    """Label each member with its cluster, from 0; -1 marks a series that can't be used."""
    stage = Stage(f"dynamics/{ensemble}", {}, ["dynamics", f"filter/{ensemble}"])
    layout = per_member(job.store, ensemble, {"cluster": Column(fill=np.int16(-1))})
    job.by_blocks(stage, layout, partial(_classify_block, job.store, ensemble))


def _classify_block(store: Store, ensemble: str, rows: slice) -> tuple[Arrays, None]:
    learned, values = store["dynamics"], store[f"filter/{ensemble}"].read("filtered", rows)
    vectors, weights, intercepts = map(learned.read, ("vectors", "weights", "intercepts"))
    about = learned.attributes
    classifier = svm.Classifier(Kernel(**about["kernel"]), vectors, weights, intercepts, np.arange(about["clusters"]))
    labels = classifier(Scaling(learned.read("mean"), learned.read("gain"))(values))
    return {"cluster": np.where(np.isfinite(values[:, 0, 0]), labels, -1)}, None
