"""The noise, the discrepancy and each series' own estimate, as tables."""

import numpy as np

from hpcluq.display.table import Table
from hpcluq.store.group import Group

MOST_SERIES = 20  # More are left to the store and the export.
MOST_PARAMETERS = 6
_MEANINGS = {
    "normal": "Sizes are standard deviations.",
    "lognormal": "Sizes are standard deviations of the logarithm.",
    "proportional": "Sizes are standard deviations, as shares of the value.",
    "counts": "The noise is the spread beyond Poisson's, as a share of the mean. The rest is in standard deviations.",
}
_ORIGINS = {"model": "the model itself", "emulator": "an emulator", "members": "the members alone"}


def noise(group: Group) -> Table:
    header = ["channel", "noise", "stated"]
    columns = [
        [str(name) for name in group.read("channel")],
        [f"{size:.3g}" for size in group.read("noise")],
        ["-" if np.isnan(size) else f"{size:.3g}" for size in group.read("stated_noise")],
    ]
    note = _MEANINGS[group.attributes["errors"]]
    if group.attributes["settings"]["discrepancy"] == "auto":
        header += ["offset", "correlated part", "its time scale"]
        columns.append(_if_likely(group.read("offset"), group.read("offset_probability")))
        for name in "correlated", "correlation_time":
            columns.append(_if_likely(group.read(name), group.read("correlated_probability")))
        note += " A dash marks what is not stated, or more likely absent."
    origin = _ORIGINS[group.attributes["predictions"]]
    note += f" From {origin}, with an effective sample size of {float(group.read('effective_size')):,.0f}."
    return Table("Noise", header, [list(row) for row in zip(*columns, strict=True)], note)


def _if_likely(values: np.ndarray, probabilities: np.ndarray) -> list[str]:
    return [_rounded(value) if chance > 0.5 else "-" for value, chance in zip(values, probabilities, strict=True)]


def _rounded(value: float) -> str:
    """To three figures, with no exponent for a time in seconds."""
    text = f"{value:.3g}"
    return f"{float(text):,.0f}" if 1e3 <= abs(float(text)) < 1e9 else text


def series(group: Group) -> Table | None:
    """Of the group `individual`, if it is small enough to read."""
    names = group.read("parameter").tolist()
    if group.attributes["members"] > MOST_SERIES or len(names) > MOST_PARAMETERS:
        return None
    rows = []
    for label, means, stds in zip(group.read("label"), group.read("mean"), group.read("std"), strict=True):
        if np.isfinite(means).all():
            rows.append([str(label), *map(_estimate, means, stds)])
    return Table("Each series", ["series", *names], rows, "The mean and the standard deviation of its own estimate.")


def windows(group: Group) -> Table:
    names = group.read("parameter").tolist()[:MOST_PARAMETERS]
    columns = zip(group.read("window_stop"), group.read("values"), group.read("mean"), group.read("std"), strict=True)
    rows = [
        [f"{stop:.10g}", f"{count:,}", *map(_estimate, means[:MOST_PARAMETERS], stds)]
        for stop, count, means, stds in columns
    ]
    note = "The mean and the standard deviation, from all the values so far."
    return Table("Window by window", ["up to", "values", *names], rows, note)


def _estimate(mean: float, std: float) -> str:
    if np.isnan(mean):
        return "withheld"
    return f"{mean:.4g} ± {std:.2g}"
