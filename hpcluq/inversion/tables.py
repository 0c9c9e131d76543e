"""An inversion's results as tables."""

import numpy as np

from hpcluq.display.table import Table
from hpcluq.store.store import Store


def parameters(store: Store) -> Table:
    keys = (
        "parameter",
        "initial_mean",
        "mean",
        "std",
        "lower",
        "upper",
        "informed",
        "initial_l1_distance",
        "l1_distance",
    )
    header, rows = ["parameter", "initial mean", "updated mean", "std", "95% interval", "informed", "L1 distance"], []
    for name, initial, mean, std, lower, upper, informed, before, after in zip(
        *map(store["summary"].read, keys), strict=True
    ):
        digits = int(np.clip(3 + np.log10(abs(mean) / std), 4, 12)) if std > 0 and mean else 4
        numbers = [f"{value:.{digits}g}" for value in (initial, mean, lower, upper)]
        distance = f"{before:.3f} -> {after:.3f}" if np.isfinite(after) else ""
        rows.append(
            [str(name), *numbers[:2], f"{std:.3g}", " to ".join(numbers[2:]), "yes" if informed else "no", distance]
        )
    if not any(row[-1] for row in rows):
        return Table("Parameters", header[:-1], [row[:-1] for row in rows])
    note = "L1 distance: the integral of |p - q|, from the observations' true parameters, before and after the update."
    return Table("Parameters", header, rows, note)


def events(store: Store) -> Table:
    columns = map(store["summary"].read, ("event", "initial_probability", "probability"))
    rows = [[str(name), f"{before:.3f}", f"{after:.3f}"] for name, before, after in zip(*columns, strict=True)]
    return Table("Events", ["event", "initial probability", "updated probability"], rows)


def clusters(store: Store) -> Table:
    result, rows = store["inversion"], []
    columns = map(result.read, ("members", "observations", "mean_ratio"))
    for label, (about, members, observations, ratio) in enumerate(
        zip(store["qoi"].attributes["maps"], *columns, strict=True)
    ):
        qoi = (
            [f"{about['count']} {about['kernel']['name']}", f"{about['explained']:.1%}"]
            if about["count"]
            else ["0", ""]
        )
        rows.append([str(label), f"{members:,}", f"{observations:,}", *qoi, f"{ratio:.2f}" if observations else ""])
    note = f"A mean ratio near 1 is consistent. {_sample_size(store)}"
    return Table("Diagnostics", ["cluster", "predicted", "observed", "QoI", "variance", "mean ratio"], rows, note)


def noise(store: Store) -> Table:
    found, levels = store["inversion"].attributes["noise"], store["likelihood"].read("noise")
    rows = [
        [
            str(channel),
            f"{level:.3g}",
            "stated" if found["stated"] else "estimated",
            f"{level * found['noise_factor']:.3g}",
        ]
        for channel, level in zip(store["filter/observed"].read("channel"), levels, strict=True)
    ]
    return Table("Diagnostics", ["channel", "noise", "", "as used"], rows, _sample_size(store))


def _sample_size(store: Store) -> str:
    size, accepted = float(store["inversion"].read("effective_sample_size")), store["inversion"].read("accepted").sum()
    return f"Effective sample size {size:,.0f}; {accepted:,} members accepted."


def classifiers(store: Store) -> Table:
    rows = [
        [one["kernel"], f"{one['mistakes'] / one['tested']:.2%}", f"{one['tested']:,}", "chosen" * one["chosen"]]
        for one in store["dynamics"].attributes["proposals"]
    ]
    note = "Cross-validation of a proposal stops once it has made as many mistakes as the first made in all."
    return Table("Classifiers", ["SVM kernel", "misclassified", "members tested", ""], rows, note)


def kernels(store: Store) -> Table:
    rows = [
        [
            str(label),
            one["kernel"],
            str(one["count"]),
            f"{one['explained']:.2%}",
            f"{one['information']:.2f}",
            "chosen" * one["chosen"],
        ]
        for label, about in enumerate(store["qoi"].attributes["maps"])
        for one in about["candidates"]
    ]
    note = "Information is the share of the parameters' variance that a density estimate on these QoI can resolve."
    return Table("Kernels", ["cluster", "kernel", "QoI", "variance", "information", ""], rows, note)
