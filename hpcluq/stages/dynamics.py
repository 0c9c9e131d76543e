"""Cluster the predicted series into kinds of dynamics, learn a classifier, and label both ensembles with it."""

from dataclasses import asdict
from functools import partial
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, Field, PositiveFloat

from hpcluq.numerics import svm
from hpcluq.numerics.arrays import Floats, Ints
from hpcluq.numerics.clustering import Method, cluster
from hpcluq.numerics.designs import stream
from hpcluq.numerics.kernels import Kernel, KernelName
from hpcluq.numerics.scaling import Scaling, by_channel
from hpcluq.section import Keyword, Section, keyword
from hpcluq.stages.filter import per_member, sample
from hpcluq.stages.job import Job, Stage
from hpcluq.store.group import Arrays, Column, Layout
from hpcluq.store.store import Store

TRAINING = 4000  # Clusters and the classifier are learned from at most this many members.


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
    clusters: int = Field(default=3, ge=1, le=50)
    folds: int = Field(default=10, ge=2, le=100)
    proposals: list[Annotated[SvmSection, BeforeValidator(name_or_table)]] = Field(
        default=["linear", "rbf", "poly", "sigmoid"], min_length=1, validate_default=True
    )


def learn_dynamics(job: Job, section: DynamicsSection) -> None:
    stage = Stage("dynamics", {**section.model_dump(), "seed": job.seed}, ["filter/predicted"])
    job.whole(stage, partial(_learn, job, section))


def _learn(job: Job, section: DynamicsSection) -> Layout:
    store, seed = job.store, int(stream(job.seed, "dynamics").integers(2**31))
    scaling, labels = job.submit("dynamics", _cluster, store, section, seed).result()
    scores, best = [], section.proposals[0]
    if labels.any():
        # The first proposal's folds run side by side. The others give up once they can't beat it.
        held_out = svm.folds(len(labels), section.folds, seed)
        test = partial(_cross_validate, store, scaling, labels)
        halves = job.map("dynamics", test, [(best, held_out[half::2], np.inf) for half in (0, 1)])
        mistakes = sum(wrong for wrong, _ in halves)
        rivals = [(proposal, held_out, mistakes) for proposal in section.proposals[1:]]
        scores = [(mistakes, len(labels)), *job.map("dynamics", test, rivals)]
        best = section.proposals[int(np.argmin([wrong for wrong, _ in scores]))]
    classifier = job.submit("dynamics", _train, store, scaling, labels, best).result()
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
            "kernel": asdict(classifier.kernel),
            "proposals": [
                {"kernel": proposal.kernel, "mistakes": wrong, "tested": tested, "chosen": proposal is best}
                for proposal, (wrong, tested) in zip(section.proposals, scores, strict=False)
            ],
        },
    )


def _cluster(store: Store, section: DynamicsSection, seed: int) -> tuple[Scaling, Ints]:
    values = sample(store, TRAINING)[1]
    scaling = by_channel(values)
    return scaling, cluster(scaling(values), section.method, section.clusters, seed)


def _features(store: Store, scaling: Scaling) -> Floats:
    return scaling(sample(store, TRAINING)[1])


def _cross_validate(
    store: Store, scaling: Scaling, labels: Ints, proposal: SvmSection, held_out: list[Ints], give_up: float
) -> tuple[int, int]:
    kernel = proposal.build(len(scaling.mean))
    return svm.cross_validate(_features(store, scaling), labels, kernel, proposal.C, held_out, give_up)


def _train(store: Store, scaling: Scaling, labels: Ints, proposal: SvmSection) -> svm.Classifier:
    return svm.train(_features(store, scaling), labels, proposal.build(len(scaling.mean)), proposal.C)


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
