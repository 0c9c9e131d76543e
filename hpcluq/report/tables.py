"""A store's results as tables of text, for the terminal and the page alike."""

from dataclasses import dataclass

import numpy as np

from hpcluq.stages.ensemble import failures
from hpcluq.stages.movie import rescaled
from hpcluq.store.store import Store


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    note: str = ""


def headline_tables(store: Store) -> list[Table]:
    found = []
    if store["summary"].attributes:
        found += [parameters(store), *([events(store)] if "event" in store["summary"] else [])]
        found.append(clusters(store) if "mean_ratio" in store["inversion"] else noise(store))
    elif store["predicted"].attributes:
        found.append(ensembles(store))
    if store["design"].attributes:
        found += [uncertainty(store), experiments(store)]
    if store["transfer"].attributes:
        found += [coherent_sets(store), forecasts(store)]
    return found + ([campaigns(store)] if store["campaign"].is_complete() else [])


def ensembles(store: Store) -> Table:
    rows = []
    for group in store["predicted"], store["observed"]:
        if group.attributes:
            done = sum(partial["done"] for partial in group.partials(complete=False).values())
            rows.append([group.name, f"{group.attributes['members']:,}", f"{done:,}", f"{len(failures(group)):,}"])
    note = "Observations are inverted if the study has an [inversion] section, which may be empty." * (len(rows) > 1)
    return Table("Ensembles", ["ensemble", "members", "done", "failed"], rows, note)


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


def uncertainty(store: Store) -> Table:
    robust, mocu, error = (float(store["design"].read(key)) for key in ("robust_cost", "mocu", "mocu_standard_error"))
    row = [f"{robust:.6g}", f"{robust - mocu:.4g}", f"{mocu:.4g} ± {error:.1g}"]
    return Table("Cost of uncertainty", ["robust cost", "mean cost", "MOCU"], [row])


def experiments(store: Store) -> Table:
    design = store["design"]
    names, gains, left, chances = map(design.read, ("experiment", "expected_reduction", "expected_mocu", "probability"))
    best = [index for index in np.argsort(-gains, kind="stable") if 0 < chances[index] < 1][:8]
    rows = [[str(names[i]), f"{gains[i]:.3g}", f"{left[i]:.4g}", f"{chances[i]:.2f}"] for i in best]
    chosen = design.attributes["next_experiment"]
    note = f"Next experiment: {chosen}" if chosen else "No experiment can help: none is expected to lower MOCU."
    return Table("Experiments", ["experiment", "expected reduction", "expected MOCU", "chance of true"], rows, note)


def campaigns(store: Store) -> Table:
    group = store["campaign"]
    means, floor = group.read("mocu").mean(axis=0), group.read("floor").mean()
    shown = [count for count in (1, 2, 3, 5, 9, 18) if count < means.shape[1]]
    possible = means[0, 0] - floor
    rows = [
        [str(name), *(f"{(curve[0] - curve[count]) / possible:.1%}" if possible > 0 else "" for count in shown)]
        for name, curve in zip(group.read("strategy"), means, strict=True)
    ]
    note = f"The share of the way from MOCU {means[0, 0]:.5g} to its floor, {floor:.5g}, on average over true systems."
    return Table("Campaigns", ["order", *(f"after {count}" for count in shown)], rows, note)


def coherent_sets(store: Store) -> Table:
    transfer = store["transfer"]
    membership, matrix, density = (np.nan_to_num(transfer.read(key)) for key in ("membership", "matrix", "stationary"))
    rows = []
    for label in range(membership.shape[1]):
        own = (membership.argmax(axis=1) == label) & membership.any(axis=1)
        stays = f"{(matrix @ own)[own].mean():.1%}" if own.any() else ""
        rows.append(
            [
                str(label),
                f"{own.sum():,}",
                f"{(membership[own, label] < 0.9).sum():,}",
                stays,
                f"{density[own].sum():.2f}",
            ]
        )
    note = "Leading eigenvalues: " + ", ".join(f"{value:.3f}" for value in transfer.read("eigenvalue")[: len(rows) + 3])
    return Table(
        "Coherent sets", ["set", "cells", "under 90% sure", "stays for a frame", "stationary mass"], rows, note
    )


def forecasts(store: Store) -> Table:
    prior = store["prior"]
    errors, about = prior.read("held_out_error"), prior.attributes
    rows = [
        [str(name), f"{one.mean():.3f}"] for name, one in zip(prior.read("forecaster"), errors, strict=True) if len(one)
    ]
    scales = (f"{name} {value:.3g}" for name, value in rescaled(about["scales"], about["unit"]).items())
    return Table(
        "Held-out frames", ["forecast", "Hellinger distance"], rows, f"The prior's scales: {', '.join(scales)}."
    )
