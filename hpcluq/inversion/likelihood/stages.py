"""Inversion by likelihood: project both ensembles, judge the noise model by its residuals, and weigh the members."""

from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np

from hpcluq.engine.job import Job
from hpcluq.engine.stage import Stage
from hpcluq.ensemble.members import Members
from hpcluq.errors import RunError
from hpcluq.inversion.coverage import used_observations
from hpcluq.inversion.likelihood.maths import reweighting as likelihood
from hpcluq.inversion.likelihood.maths.reweighting import Evidence, Frame
from hpcluq.numerics.arrays import Floats, at_most, within
from hpcluq.store.group import Arrays, Column, Layout
from hpcluq.store.store import Store

SAMPLE_BYTES = 64 * 2**20
REFERENCE = 20_000  # Residuals are taken about the nearest of at most this many members.
MOST_OBSERVATIONS = 20_000
BIAS, BIAS_SHARE = 0.5, 0.15  # A shared residual beyond the first is a warning, and beyond both is refused.


def _series(store: Store, ensemble: str, rows: Any) -> Floats:
    """The filter's channels, at the observed times in its window."""
    settings = store[f"filter/{ensemble}"].attributes["settings"]
    times, series = store["observed"].read("time"), Members(store[ensemble]).series(rows)[..., settings["channels"]]
    inside = within(times, settings["window"])
    if ensemble == "observed":
        return series[:, inside]
    return likelihood.interpolate(store["predicted"].read("time"), series, times[inside])


def _some(store: Store, ensemble: str, most: int) -> Floats:
    row_bytes = 8 * len(store[ensemble].read("time")) * max(len(store[ensemble].attributes["channels"]), 1)
    usable = np.flatnonzero(store[f"filter/{ensemble}"].read("usable"))
    return _series(store, ensemble, at_most(usable, int(np.clip(SAMPLE_BYTES // row_bytes, 40, most))))


def learn_frame(job: Job, noise: Any) -> None:
    """`noise` is the study's, for each observed channel or for all; zero where it is not stated."""
    stage = Stage("likelihood", {"noise": noise}, ["filter/predicted", "filter/observed"])
    job.whole(stage, lambda: job.submit(stage.name, _learn_frame, job.store, noise).result())


def _learn_frame(store: Store, stated: Any) -> Layout:
    predicted, observed = _some(store, "predicted", 2000), _some(store, "observed", 500)
    channels = store["filter/observed"].attributes["settings"]["channels"]
    stated = (
        np.array(stated)[channels]
        if np.size(stated) > max(channels) and np.ndim(stated)
        else np.resize(stated, len(channels))
    )
    # Second differences about the mean leave white noise, with six times its variance.
    bends = np.diff(observed - predicted.mean(axis=0), 2, axis=1) ** 2
    white = np.sqrt(np.nansum(bends, axis=(0, 1)) / (6 * np.maximum(np.isfinite(bends).sum(axis=(0, 1)), 1)))
    least = 1e-4 * np.sqrt(predicted.var(axis=0).mean(axis=0)) + 1e-12 * np.abs(predicted).max() + 1e-150
    frame = Frame.fit(predicted, np.maximum(stated if stated.all() else white, least))
    variables = {
        "mean": (("sample_time", "sample_channel"), frame.mean),
        "noise": (("sample_channel",), frame.noise),
        "axes": (("value", "direction"), frame.axes),
    }
    return Layout(variables, {"rank": frame.rank, "directions": frame.axes.shape[1], "stated": bool(stated.all())})


def project(job: Job, ensemble: str) -> None:
    about, source = job.store["likelihood"].attributes, job.store[f"filter/{ensemble}"].attributes
    direction = {"direction": about["directions"]}
    columns = {"coordinates": Column(direction)}
    if ensemble == "observed":
        columns["gram"] = Column({**direction, "signal": max(about["rank"], 1)}, np.float32(np.nan))
    layout = Layout(columns=columns, members=source["members"], block=source["block"])
    job.by_blocks(
        Stage(f"likelihood/{ensemble}", {}, ["likelihood"]), layout, partial(_project_block, job.store, ensemble)
    )


def _project_block(store: Store, ensemble: str, rows: slice) -> tuple[Arrays, None]:
    learned = store["likelihood"]
    frame = Frame(learned.read("mean"), learned.read("noise"), learned.read("axes"), learned.attributes["rank"])
    series = _series(store, ensemble, rows)
    if ensemble == "predicted":
        return {
            "coordinates": np.where(
                store["filter/predicted"].read("usable", rows)[:, None], frame.members(series), np.nan
            )
        }, None
    b, gram = frame.observations(series)
    return {"coordinates": b, "gram": np.pad(gram, [(0, 0), (0, 0), (0, frame.rank == 0)])}, None


def assess(store: Store, keep: bool, most: int = MOST_OBSERVATIONS) -> tuple[Evidence, dict[str, Any]]:
    """The observations under the noise level that their residuals support, and what those showed."""
    about, observed = store["likelihood"].attributes, store["likelihood/observed"]
    rows, rank = at_most(np.flatnonzero(used_observations(store, keep)), most), about["rank"]
    b, gram = observed.read("coordinates", rows), observed.read("gram", rows)[..., :rank].astype(float)
    members = at_most(np.flatnonzero(store["filter/predicted"].read("usable")), REFERENCE)
    z = store["likelihood/predicted"].read("coordinates", members)
    gaps = (gram != np.eye(*gram.shape[1:])).any()
    evidence = Evidence(b[:, :rank], gram[:, :rank] if gaps else None, np.zeros(len(b)))
    nearest, best = evidence.nearest(z)

    seen = np.einsum("jkk->j", gram[:, :rank])[:, None] / rank if rank else np.ones((len(b), 1))
    residuals = b - np.einsum("jkl,jl->jk", gram, z[nearest, :rank])
    residuals[:, rank:] -= seen * z[nearest, rank:]
    parameters = len(store["predicted"].read("parameter"))
    misfit = likelihood.judge(residuals / np.sqrt(np.maximum(seen, 0.1)), z[nearest, :rank], parameters)
    # Few residuals can't overrule a noise level, so they may only raise it.
    trusted = about["stated"] and 0.5 < misfit.variance < 1.5
    variance = 1.0 if trusted else max(misfit.variance, float(len(b) < 10))
    found = {**asdict(misfit), "noise_factor": np.sqrt(variance), "stated": about["stated"], "observations": len(b)}
    return replace(evidence, best=best, variance=variance), found


def weigh_by_likelihood(job: Job, keep: bool) -> tuple[Floats, dict[str, Any]]:
    evidence, found = job.submit("inversion", assess, job.store, keep).result()
    if not keep and found["bias"] > BIAS and found["bias_share"] > BIAS_SHARE:
        raise RunError(
            f"The observations share a misfit that no member explains, {found['bias']:.1f} times their noise. "
            "The model is biased, or the initial range too narrow, and the likelihood would be confidently wrong. "
            'Mend that, or use method = "ratio", or set unpredictable = "keep" to go on regardless.'
        )
    blocks = job.store["likelihood/predicted"].blocks

    def sweep(weights: list[Floats], gains: Floats | None) -> tuple[list[Floats], Floats]:
        tasks = [(job.store, evidence, rows, weight, gains) for rows, weight in zip(blocks, weights, strict=True)]
        swept, totals = zip(*job.map("inversion", _sweep_block, tasks), strict=True)
        return list(swept), sum(totals[1:], totals[0])

    equal = [np.ones((rows.stop - rows.start, 1)) for rows in blocks]
    weights = likelihood.reweigh(sweep, equal, lambda totals: 1 / (len(evidence.b) * totals))
    return np.concatenate(weights)[:, 0], found


def _sweep_block(store: Store, evidence: Evidence, rows: slice, weights: Floats, gains: Any) -> tuple[Floats, Floats]:
    z = store["likelihood/predicted"].read("coordinates", rows)
    return evidence.sweep(np.nan_to_num(z), weights * np.isfinite(z[:, :1]), gains)
