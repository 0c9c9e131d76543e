"""Learn each cluster's quantities of interest by kernel PCA, and map both ensembles onto them."""

from dataclasses import asdict
from functools import partial, reduce
from operator import add
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from hpcluq.engine.job import Job
from hpcluq.engine.stage import Stage
from hpcluq.inversion.filter import per_member, sample
from hpcluq.inversion.maths.moments import Moments
from hpcluq.inversion.ratio.dynamics import KernelSection, name_or_table
from hpcluq.inversion.ratio.maths import qoi
from hpcluq.inversion.ratio.maths.kernel_pca import Components, linear_from_moments
from hpcluq.inversion.ratio.maths.scaling import Scaling, by_column, standardising
from hpcluq.numerics.arrays import Mask
from hpcluq.numerics.kernels import Kernel
from hpcluq.section import Keyword, Section
from hpcluq.store.group import Arrays, Column, Layout
from hpcluq.store.store import Store

TRAINING = 2000  # A cluster's map is learned from at most this many of its members.


class QoiSection(Section):
    count: Annotated[int, Field(ge=1, le=qoi.MOST_QOI)] | Literal["auto"] | None = None
    variance: float | None = Field(default=None, gt=0, lt=1)
    kernels: list[Annotated[KernelSection, BeforeValidator(name_or_table)]] = Field(
        default=["linear", "rbf", "sigmoid", "poly", "cosine"], min_length=1, validate_default=True
    )
    choose: Annotated[Literal["informative", "variance"], Keyword] = "informative"

    @model_validator(mode="after")
    def _one_rule(self) -> Self:
        if self.count and self.variance:
            raise ValueError("give count or variance, not both")
        return self


def learn_qoi(job: Job, section: QoiSection) -> None:
    job.whole(
        Stage("qoi", section.model_dump() | {"exact": job.exact}, ["dynamics/predicted"]), partial(_learn, job, section)
    )


def _learn(job: Job, section: QoiSection) -> Layout:
    """The clusters' maps lie end to end in the store, each padded with zeros to the most components of any."""
    clusters = range(job.store["dynamics"].attributes["clusters"])
    learned = job.map("qoi", _learn_cluster, [(job.store, section, label, job.exact) for label in clusters])
    width = max(1, *(components.count for _, components, _ in learned))

    def padded(array: Any) -> Any:
        return np.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, width - array.shape[-1])])

    maps = [components for _, components, _ in learned]
    return Layout(
        variables={
            "mean": (("cluster", "feature"), [scaling.mean for scaling, _, _ in learned]),
            "gain": (("cluster", "feature"), [scaling.gain for scaling, _, _ in learned]),
            "centres": (("centre", "feature"), np.concatenate([one.centres for one in maps])),
            "weights": (("centre", "component"), np.concatenate([padded(one.weights) for one in maps])),
            "offset": (("cluster", "component"), [padded(one.offset) for one in maps]),
        },
        attributes={
            "maps": [
                {
                    "kernel": asdict(one.kernel),
                    "centres": len(one.centres),
                    "count": one.count,
                    "explained": one.explained,
                    "spectrum": one.spectrum.tolist(),
                    **about,
                }
                for _, one, about in learned
            ]
        },
    )


def _learn_cluster(
    store: Store, section: QoiSection, label: int, exact: bool
) -> tuple[Scaling, Components, dict[str, Any]]:
    own = store["dynamics/predicted"].read("cluster") == label
    rows, values = sample(store, len(own) if exact else TRAINING, own)
    if len(rows) == 0:  # The classifier gave this cluster no member. One stand-in yields a map without components.
        rows, values = sample(store, 1)
    parameters, scaling = store["predicted"].read("parameters", rows), by_column(values)
    features = scaling(values)
    wanted = section.count if isinstance(section.count, int) else None
    count = wanted or (None if section.variance else qoi.automatic_count(features, parameters))
    kernels = [kernel.build(len(scaling.mean)) for kernel in section.kernels]
    found = qoi.candidates(features, parameters, kernels, count, section.variance)
    best = qoi.choose(found, section.choose, section.variance)
    candidates = [
        {
            "kernel": one.components.kernel.name,
            "count": one.components.count,
            "explained": one.components.explained,
            "information": one.information,
            "chosen": index == best,
        }
        for index, one in enumerate(found)
    ]
    components, method = found[best].components, "exact" if len(rows) >= own.sum() else "landmarks"
    if method == "landmarks" and components.kernel.name == "linear" and values[0].size <= 2000:
        scaling, components = _from_all_members(store, own, components, values.shape[1:])
        method = "summed moments"
    return (
        scaling,
        components,
        {"members": int(own.sum()), "method": method, "wanted": wanted, "candidates": candidates},
    )


def _from_all_members(
    store: Store, own: Mask, sampled: Components, shape: tuple[int, ...]
) -> tuple[Scaling, Components]:
    """The linear map exactly, a block at a time."""
    group, features = store["filter/predicted"], int(np.prod(shape))
    moments = reduce(
        add, (Moments.of(group.read("filtered", rows)[own[rows]].reshape(-1, features)) for rows in group.blocks)
    )
    scaling = standardising(
        moments.mean.reshape(shape), np.sqrt(moments.squares.diagonal() / moments.count).reshape(shape)
    )
    covariance = moments.squares * np.outer(scaling.gain, scaling.gain)
    return scaling, linear_from_moments(sampled.kernel, covariance, sampled.count, len(sampled.spectrum))


def transform(job: Job, ensemble: str) -> None:
    """Each member's QoI under its own cluster's map. Components that the cluster lacks are NaN."""
    width = max(1, *(one["count"] for one in job.store["qoi"].attributes["maps"]))
    layout = per_member(job.store, ensemble, {"qoi": Column({"component": width})})
    stage = Stage(f"qoi/{ensemble}", {}, ["qoi", f"dynamics/{ensemble}"])
    job.by_blocks(stage, layout, partial(_transform_block, job.store, ensemble))


def _maps(store: Store) -> list[tuple[Scaling, Components]]:
    group = store["qoi"]
    mean, gain, centres, weights, offset = map(group.read, ("mean", "gain", "centres", "weights", "offset"))
    maps, start = [], 0
    for label, about in enumerate(group.attributes["maps"]):
        own = slice(start, start := start + about["centres"])
        kernel, spectrum = Kernel(**about["kernel"]), np.array(about["spectrum"])
        components = Components(kernel, centres[own], weights[own], offset[label], spectrum)
        maps.append((Scaling(mean[label], gain[label]), components.first(about["count"])))
    return maps


def _transform_block(store: Store, ensemble: str, rows: slice) -> tuple[Arrays, None]:
    values = store[f"filter/{ensemble}"].read("filtered", rows)
    labels = store[f"dynamics/{ensemble}"].read("cluster", rows)
    maps = _maps(store)
    out = np.full((len(values), max(1, *(components.count for _, components in maps))), np.nan)
    for label, (scaling, components) in enumerate(maps):
        out[labels == label, : components.count] = components(scaling(values[labels == label]))
    return {"qoi": out}, None
