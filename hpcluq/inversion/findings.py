"""What a user must know before trusting a result, in plain sentences."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from hpcluq.display.finding import UNSOUND
from hpcluq.ensemble.findings import clustering, naming
from hpcluq.ensemble.members import DONE, Members
from hpcluq.inversion.coverage import likely_cause
from hpcluq.inversion.filter import LONGEST_GAP
from hpcluq.inversion.likelihood.stages import BIAS, BIAS_SHARE
from hpcluq.inversion.ratio.maths.ratio import too_few
from hpcluq.store.store import Store

SOUND_RATIO = 0.8, 1.2
FEW_EFFECTIVE = 30


def inversion_findings(store: Store) -> list[str]:
    method = _clusters if "mean_ratio" in store["inversion"] else _noise
    return [*_bias(store), *_unused(store), *_unpredictable(store), *method(store), *_size(store)]


def _unused(store: Store) -> Iterator[str]:
    for group in store["predicted"], store["observed"]:
        gappy = (group.read("status") == DONE) & ~store[f"filter/{group.name}"].read("usable")
        if gappy.any():
            yield (
                f"{naming(Members(group), np.flatnonzero(gappy))} are left out: each lacks over {LONGEST_GAP:.0%} "
                "of the filter's window in one stretch."
            )


def _unpredictable(store: Store) -> Iterator[str]:
    misfit, used = store["coverage"].read("misfit"), store["inversion"].read("observation_cluster") >= 0
    if (far := misfit > 1).any():
        fate = (
            "They are kept, as the study asks, so their weight goes to members that don't match them"
            if used[far].any()
            else f"They are left out, so the result describes only the other {used.sum():,}"
        )
        yield (
            f"{UNSOUND} "
            * bool(far.mean() > 0.2)
            + f"The ensemble can't predict {naming(Members(store['observed']), np.flatnonzero(far))}. {fate}. "
            f"The likely cause: {likely_cause(store)}."
        )
    if (stranded := (misfit <= 1) & ~used).any():
        yield (
            f"{naming(Members(store['observed']), np.flatnonzero(stranded))} are left out: they fall in a "
            "cluster that has no predicted members. Use more members, or fewer clusters."
        )


def _clusters(store: Store) -> Iterator[str]:
    result, maps = store["inversion"], store["qoi"].attributes["maps"]
    members, observations, mean_ratio = map(result.read, ("members", "observations", "mean_ratio"))
    for label, about in enumerate(maps):
        name, count = f"cluster {label}" if len(maps) > 1 else "the ensemble", about["count"]
        if observations[label] == 0:
            if members[label]:
                yield f"No observation falls in {name}, so its {members[label]:,} members have no weight."
            continue
        if count == 0:
            yield (
                f"The {members[label]:,} members of {name} are all alike in the window, or too few to learn from. "
                "They keep their initial proportions."
            )
        elif count < (about["wanted"] or 0):
            yield (
                f"The series of {name} support only {count} of the {about['wanted']} QoI asked for, so the data can't "
                "separate all the parameters there."
            )
        if too_few(observations[label], count):
            yield f"Only {observations[label]} observations fall in {name}, so its updated density is rough."
        if not SOUND_RATIO[0] <= mean_ratio[label] <= SOUND_RATIO[1]:
            cause = (
                "Part of the observed density lies where no member reaches: the initial distribution may be too "
                "narrow, or noise may swamp a QoI (try fewer)"
                if mean_ratio[label] < 1
                else "The density estimates are poor: use more members, fewer QoI, or the likelihood method"
            )
            yield f"The mean ratio of {name} is {mean_ratio[label]:.2f}, where 1 is consistent. {cause}."


def _size(store: Store) -> Iterator[str]:
    if (size := float(store["inversion"].read("effective_sample_size"))) < FEW_EFFECTIVE:
        yield f"The result rests on about {size:.0f} effective members. Use more members, or a narrower initial range."


def _noise(store: Store) -> Iterator[str]:
    found = store["inversion"].attributes["noise"]
    factor, level = found["noise_factor"], "stated" if found["stated"] else "sample-to-sample"
    if factor > 1.5:
        yield (
            f"The residuals act as noise of {factor:.1f} times the {level} level, so that is what the likelihood uses. "
            "The noise may be larger or correlated in time, the predictions noisy, or the members too few."
        )
    elif factor < 0.7 and found["stated"]:
        yield f"The residuals show {factor:.2g} times the stated noise, so that is what the likelihood uses."
    if found["bias"] > BIAS:
        verdict = f"{UNSOUND} " if found["bias_share"] > BIAS_SHARE else ""
        yield f"{verdict}The observations share a misfit of {found['bias']:.1f} times their noise. Is the model biased?"


def uninformed(names: list[str], parameters: list[dict[str, Any]]) -> list[str]:
    found = []
    for name, one in zip(names, parameters, strict=True):
        if not one["informed"]:
            found.append(f"The data do not inform {name}, so its updated density is little more than its initial one.")
        elif one["blind_probability"] > 0.05:
            found.append(
                f"The data can't tell {name} apart from about {one['blind_from']:.3g} to {one['blind_to']:.3g}. The "
                "probability of that stretch is informed, but not the density's shape within it."
            )
    return found


def _bias(store: Store) -> Iterator[str]:
    if (lost := ~store["filter/predicted"].read("usable")).any():
        if where := clustering(Members(store["predicted"]), lost):
            yield f"{UNSOUND} Members without a usable series {where}, so the updated density is wrongly low there."
        else:
            yield f"{lost.mean():.1%} of the predicted members have no usable series, and so no weight."
