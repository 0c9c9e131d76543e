"""Learn each cluster's quantities of interest by kernel PCA, and map both ensembles onto them."""

from dataclasses import asdict, dataclass
from functools import partial, reduce
from operator import add
from typing import Literal

import numpy as np

from hpcluq.engine.job import Job
from hpcluq.engine.stage import Stage
from hpcluq.ensemble.members import Members
from hpcluq.inversion.ratio.dynamics import cluster_count
from hpcluq.inversion.ratio.filter import per_member, sample_filtered
from hpcluq.inversion.ratio.maths import qoi
from hpcluq.inversion.ratio.maths.kernel_pca import Components, linear_from_moments
from hpcluq.inversion.ratio.maths.kernels import Kernel
from hpcluq.inversion.ratio.maths.moments import Moments
from hpcluq.inversion.ratio.maths.scaling import Scaling, by_column, standardising
from hpcluq.inversion.ratio.section import QoiSection
from hpcluq.numerics.arrays import Floats, Ints, Mask
from hpcluq.store.group import Arrays, Column, Layout
from hpcluq.store.store import Store

TRAINING = 2000  # A cluster's map is learned from at most this many of its members.
MOST_SUMMED_FEATURES = 2000  # Summed moments hold the square of this many numbers.
SPLINE_UNKNOWNS = 10  # about as many as a series usually gets

Fitting = Literal["exact", "landmarks", "summed moments"]


@dataclass(frozen=True)
class Rival:
    """One of the kernels that competed for a cluster."""

    kernel: str
    count: int
    explained: float
    information: float
    chosen: bool


@dataclass(frozen=True)
class MapRecord:
    """What the store's attribute `maps` says of one cluster's map."""

    kernel: Kernel
    centres: int
    count: int  # of QoI
    explained: float
    spectrum: list[float]
    members: int
    method: Fitting
    wanted: int | None  # the count that the study asked for
    candidates: list[Rival]


@dataclass(frozen=True)
class QoiMap:
    """From one cluster's filtered values to its QoI."""

    scaling: Scaling
    components: Components
    record: MapRecord


def map_records(store: Store) -> list[MapRecord]:
    """One for each cluster."""
    records = []
    for fields in store["qoi"].attributes["maps"]:
        fields["kernel"] = Kernel(**fields["kernel"])
        fields["candidates"] = [Rival(**rival) for rival in fields["candidates"]]
        records.append(MapRecord(**fields))
    return records


def learn_qoi(job: Job, predicted: Members, section: QoiSection) -> None:
    settings = section.model_dump() | {"exact": job.exact}
    noise = [0.0]
    if section.is_automatic:  # Otherwise, new observations leave the maps as they are.
        noise = _observed_error(job.store)
        settings["noise"] = noise
    job.whole(Stage("qoi", settings, ["dynamics/predicted"]), partial(_learn, job, predicted, section, noise))


def _observed_error(store: Store) -> list[float]:
    """The typical error of each channel's observed filtered values, to a power of two, so that it seldom changes."""
    filtered = store["filter/observed"]
    if not filtered.attributes:
        return [0.0]
    error = np.median(filtered.read("error")[filtered.read("usable")], axis=0)
    with np.errstate(divide="ignore"):
        return (2.0 ** np.round(np.log2(error))).tolist()


def _learn(job: Job, predicted: Members, section: QoiSection, noise: list[float]) -> Layout:
    """The clusters' maps lie end to end in the store, each padded with zeros to the most components of any."""
    tasks = [(job.store, predicted, section, noise, label, job.exact) for label in range(cluster_count(job.store))]
    maps = job.map("qoi", _learn_cluster, tasks)
    width = _width([qoi_map.record for qoi_map in maps])
    components = [qoi_map.components for qoi_map in maps]
    return Layout(
        variables={
            "mean": (("cluster", "feature"), [qoi_map.scaling.mean for qoi_map in maps]),
            "gain": (("cluster", "feature"), [qoi_map.scaling.gain for qoi_map in maps]),
            "centres": (("centre", "feature"), np.concatenate([own.centres for own in components])),
            "weights": (("centre", "component"), np.concatenate([_padded(own.weights, width) for own in components])),
            "offset": (("cluster", "component"), [_padded(own.offset, width) for own in components]),
        },
        attributes={"maps": [asdict(qoi_map.record) for qoi_map in maps]},
    )


def _width(records: list[MapRecord]) -> int:
    """The length of the store's dimension `component`."""
    return max(1, *(record.count for record in records))


def _padded(array: Floats, width: int) -> Floats:
    padded = np.zeros((*array.shape[:-1], width))
    padded[..., : array.shape[-1]] = array
    return padded


def _learn_cluster(
    store: Store, predicted: Members, section: QoiSection, noise: list[float], label: int, exact: bool
) -> QoiMap:
    in_cluster = store["dynamics/predicted"].read("cluster") == label
    rows, values = sample_filtered(store, predicted.count if exact else TRAINING, in_cluster)
    if len(rows) == 0:  # The classifier gave this cluster no member. One stand-in yields a map without components.
        rows, values = sample_filtered(store, 1)
    scaling = by_column(values)
    # A spline's errors are smooth, so they weigh on the leading components as would white ones that much larger.
    points, channels = values.shape[1:]
    white_equivalent = np.sqrt(max(points / SPLINE_UNKNOWNS, 1)) * np.broadcast_to(noise, (points, channels))
    feature_noise = white_equivalent.ravel() * scaling.gain
    components, rivals = _compete(scaling(values), predicted.parameters(rows), section, feature_noise)

    fitting: Fitting = "exact"
    if len(rows) < in_cluster.sum():
        fitting = "landmarks"
        if components.kernel.name == "linear" and len(scaling.mean) <= MOST_SUMMED_FEATURES:
            fitting = "summed moments"
            scaling, components = _from_all_members(store, in_cluster, components, values.shape[1:])
    record = MapRecord(
        kernel=components.kernel,
        centres=len(components.centres),
        count=components.count,
        explained=components.explained,
        spectrum=components.spectrum.tolist(),
        members=int(in_cluster.sum()),
        method=fitting,
        wanted=section.wanted,
        candidates=rivals,
    )
    return QoiMap(scaling, components, record)


def _compete(
    features: Floats, parameters: Floats, section: QoiSection, noise: Floats
) -> tuple[Components, list[Rival]]:
    """The components of the kernel that wins, and how each kernel did."""
    count = section.wanted
    if section.is_automatic:
        count = qoi.automatic_count(features, parameters, noise)
    kernels = [proposal.build(features.shape[1]) for proposal in section.kernels]
    candidates = qoi.candidates(features, parameters, kernels, count, section.variance)
    best = candidates[qoi.choose(candidates, section.choose, section.variance)]
    rivals = [
        Rival(
            kernel=candidate.components.kernel.name,
            count=candidate.components.count,
            explained=candidate.components.explained,
            information=candidate.information,
            chosen=candidate is best,
        )
        for candidate in candidates
    ]
    return best.components, rivals


def _from_all_members(
    store: Store, in_cluster: Mask, sampled: Components, shape: tuple[int, ...]
) -> tuple[Scaling, Components]:
    """The linear map exactly, a block at a time. `shape` is that of one member's filtered values."""
    filtered = store["filter/predicted"]
    features = int(np.prod(shape))
    blocks = (filtered.read("filtered", rows)[in_cluster[rows]].reshape(-1, features) for rows in filtered.blocks)
    moments = reduce(add, map(Moments.of, blocks))
    spread = np.sqrt(moments.squares.diagonal() / moments.count)
    scaling = standardising(moments.mean.reshape(shape), spread.reshape(shape))
    covariance = moments.squares * np.outer(scaling.gain, scaling.gain)
    return scaling, linear_from_moments(sampled.kernel, covariance, sampled.count, len(sampled.spectrum))


def transform(job: Job, members: Members) -> None:
    """Each member's QoI under its own cluster's map. Components that the cluster lacks are NaN."""
    layout = per_member(job.store, members, {"qoi": Column({"component": _width(map_records(job.store))})})
    stage = Stage(f"qoi/{members.name}", {}, ["qoi", f"dynamics/{members.name}"])
    job.by_blocks(stage, layout, partial(_transform_block, job.store, members))


def _stored_maps(store: Store) -> list[QoiMap]:
    mean, gain, centres, weights, offset = map(store["qoi"].read, ("mean", "gain", "centres", "weights", "offset"))
    maps = []
    start = 0
    for label, record in enumerate(map_records(store)):
        own = slice(start, start + record.centres)
        padded = Components(record.kernel, centres[own], weights[own], offset[label], np.array(record.spectrum))
        maps.append(QoiMap(Scaling(mean[label], gain[label]), padded.first(record.count), record))
        start = own.stop
    return maps


def _transform_block(store: Store, members: Members, rows: slice) -> tuple[Arrays, None]:
    values = store[f"filter/{members.name}"].read("filtered", rows)
    labels = store[f"dynamics/{members.name}"].read("cluster", rows)
    return {"qoi": quantities_of(store, values, labels)}, None


def quantities_of(store: Store, values: Floats, labels: Ints) -> Floats:
    """The QoI (member, component) of filtered values (member, point, channel), by their clusters' stored maps."""
    maps = _stored_maps(store)
    quantities = np.full((len(values), _width([qoi_map.record for qoi_map in maps])), np.nan)
    for label, qoi_map in enumerate(maps):
        own = labels == label
        quantities[own, : qoi_map.record.count] = qoi_map.components(qoi_map.scaling(values[own]))
    return quantities
