"""Forecasts, sensitivity and monitoring. Name the parts to run: sobol, maps, bands, monitoring or large."""

import sys
import tempfile
from pathlib import Path

import common  # isort: skip
import netCDF4
import numpy as np
import xarray
from scipy import stats

import hpcluq

sys.path.append(str(common.ROOT / "tests"))
import known_answers as known

SEEDS = range(100, 110)
SHARED = common.ROOT.parent / "shared/data"
LEVELS = [0.05, 0.5, 0.95]


def run(study, group):
    with tempfile.TemporaryDirectory() as out, common.quiet():
        return hpcluq.run(study, out)[group].to_dataset().load()


def saltelli(model, parameters, samples, seed):
    laws = [stats.uniform(law["low"], law["high"] - law["low"]) for law in parameters.values()]
    result = stats.sobol_indices(func=lambda values: model(1.0, *values), n=samples, dists=laws, rng=seed)
    return np.array([result.first_order, result.total_order])


def sobol(folder):
    """The largest error in any first-order or total index, beside SciPy's on the model itself."""
    rows = []
    for model, parameters, runs, samples in (
        (known.borehole, known.BOREHOLE, 80, 1024),
        (known.ishigami, known.ISHIGAMI, 150, 128),
    ):
        truth = known.ISHIGAMI_INDICES if model is known.ishigami else saltelli(model, parameters, 2**19, 0)
        quick = {"kind": "function", "function": model, "vectorised": True, "times": [0, 1]}
        studies = {
            f"{runs} runs": [known.recorded(folder / f"{seed}.npz", model, parameters, runs, seed) for seed in SEEDS],
            "vectorised": [
                {"seed": seed, "model": quick, "parameters": parameters, "predicted": {"members": 2}} for seed in SEEDS
            ],
        }
        for label, group in studies.items():
            results = [run({**study, "sensitivity": {}}, "sensitivity") for study in group]
            value, lower, upper = (
                np.array([[result["first" + end][:, 0], result["total" + end][:, 0]] for result in results])
                for end in ("", "_lower", "_upper")
            )
            errors = np.abs(value - truth).max(axis=(1, 2))
            held = ((lower <= truth + 1e-5) & (truth - 1e-5 <= upper)).mean()
            widest = np.median((upper - lower).max(axis=(1, 2)))
            rows.append(
                [
                    model.__name__,
                    label,
                    f"{np.median(errors):.4f}",
                    f"{errors.max():.4f}",
                    f"{held:.0%}",
                    f"{widest:.3f}",
                ]
            )
        for count in samples // 8, samples, 8 * samples:
            errors = [np.abs(saltelli(model, parameters, count, seed) - truth).max() for seed in SEEDS]
            label = f"SciPy, {count * (len(parameters) + 2):,} runs"
            rows.append([model.__name__, label, f"{np.median(errors):.4f}", f"{max(errors):.4f}", "", ""])
    common.show(["Model", "From", "Median error", "Worst", "Intervals hold", "Widest"], rows)


def maps(folder):
    """RMS errors in the quantile maps, and the mean error in the chances, on a coast whose answer is known."""
    x, y = known.coast(40)
    truth = known.flood(x, y, known.design(known.STORM, 2**16, 0)).astype(np.float32)

    def summary(levels):
        chances = [(levels > threshold).mean(axis=0) for threshold in (1, 2)]
        return np.quantile(levels, LEVELS, axis=0, method="inverted_cdf"), np.array(chances)

    expected, expected_chances = summary(truth)

    def errors(quantiles, chances):
        wet = np.isfinite(quantiles) & np.isfinite(expected)
        by_level = [
            100 * np.sqrt(np.mean((a[both] - b[both]) ** 2))
            for a, b, both in zip(quantiles, expected, wet, strict=True)
        ]
        return [
            *by_level,
            np.abs(chances - expected_chances).mean(),
            (np.isfinite(quantiles) != np.isfinite(expected)).mean(),
        ]

    tables = {"64 runs, emulated": [], "The 64 runs themselves": [], "1,000 random members": []}
    for seed in SEEDS[:5]:
        study = known.recorded_flood(folder / f"{seed}.nc", 40, 64, seed)
        result = run({**study, "forecast": {"thresholds": [1, 2]}}, "forecast/initial")
        tables["64 runs, emulated"].append(errors(result.zeta_max.values, result.zeta_max_exceedance.values))
        tables["The 64 runs themselves"].append(
            errors(*summary(known.flood(x, y, known.design(known.STORM, 64, seed))))
        )
        tables["1,000 random members"].append(errors(*summary(np.random.default_rng(seed).choice(truth, 1000))))
    rows = [[name, *(f"{value:.2g}" for value in np.median(table, axis=0))] for name, table in tables.items()]
    common.show(["From", "5%, cm", "50%", "95%", "Chances", "Wrongly wet or dry"], rows)
    if (SHARED / "irene/forecast.nc").exists():
        irene(folder)


def irene(folder):
    """Real ADCIRC runs have no reference. So maps from all 64 are set against those from the first 48 and 32."""
    parameters = known.uniforms(n_pamlico=(0.02, 0.035), n_albemarle=(0.02, 0.035), dlon=(-0.6, 0.6), vscale=(0.8, 1.1))
    results = {}
    for count in 64, 48, 32:
        xarray.load_dataset(SHARED / "irene/forecast.nc").isel(member=slice(count)).to_netcdf(
            folder / f"irene{count}.nc"
        )
        predicted = {"file": folder / f"irene{count}.nc", "fields": ["zeta_max"]}
        study = {"parameters": parameters, "predicted": predicted, "forecast": {"thresholds": [1, 2]}}
        results[count] = run(study, "forecast/initial")
    rows = []
    for count, result in results.items():
        shifts = 100 * np.sqrt(((result.zeta_max - results[64].zeta_max) ** 2).mean("node").values)
        chances = float(np.abs(result.zeta_max_exceedance - results[64].zeta_max_exceedance).mean())
        held_out = 100 * float(np.sqrt((result.zeta_max_error**2).mean()))
        rows.append([count, f"{held_out:.2f}", *(f"{shift:.2f}" for shift in shifts), f"{chances:.4f}"])
    common.show(["Irene runs", "Held-out error, cm", "Shift at 5%, cm", "50%", "95%", "Chances"], rows)


def damped(times, c, omega0):
    frequency = np.sqrt(omega0**2 - c**2)
    return np.exp(-c * times) * (np.cos(frequency * times) + c / frequency * np.sin(frequency * times))


def bands(folder):
    """How often the 90% band holds a hidden truth after the record has ended, over 100 truths."""
    parameters = known.uniforms(c=(0.05, 0.4), omega0=(0.8, 1.6))
    times = np.linspace(0, 12, 61)
    seen = times <= 5
    quick = {"kind": "oscillator", "initial": [1, 0], "times": times.tolist()}
    sources = {
        "A quick model": {"model": quick, "parameters": parameters, "predicted": {"members": 100}},
        "40 runs": known.recorded(folder / "runs.npz", damped, parameters, 40, 100, times),
    }
    rows = []
    for label, study in sources.items():
        held = []
        for seed in range(1000, 1100):
            rng = np.random.default_rng(seed)
            truth = damped(times, *(rng.uniform(law["low"], law["high"]) for law in parameters.values()))
            np.savez(folder / "record.npz", time=times[seen], series=[truth[seen] + rng.normal(0, 0.05, seen.sum())])
            sections = {"observed": {"file": folder / "record.npz"}, "inversion": {}, "forecast": {}}
            with common.quiet():
                tree = hpcluq.run(study | sections, folder / label)
            if "updated" in tree["forecast"].children:
                lower, _, upper = tree["forecast/updated"].series[:, ~seen, 0].values
                held.append(((lower <= truth[~seen]) & (truth[~seen] <= upper)).mean())
        rows.append([label, len(held), f"{np.mean(held):.1%}"])
    common.show(["From", "Forecasts given", "Held"], rows)


def monitoring(folder):
    """The rank correlation between the share that is foreseen and the error then made, over gauges and windows."""
    predicted, observed = (np.load(SHARED / f"adcirc/{name}.npz") for name in ("predicted", "observed"))
    study = {
        "parameters": known.uniforms(slope=(0.0335, 0.1005), cap=(0.00125, 0.00375)),
        "predicted": {"file": SHARED / "adcirc/predicted.npz"},
        "monitoring": {"windows": 7, "noise": 0.005},
    }
    result = run(study, "monitoring")
    errors = np.empty(result.information.shape)
    for channel, window in np.ndindex(errors.shape[:2]):
        inside = (result.window_start.values[window] < predicted["time"]) & (
            predicted["time"] <= result.window_stop.values[window]
        )
        misfit = ((observed["series"][:, None, inside, channel] - predicted["series"][:, inside, channel]) ** 2).sum(
            axis=2
        )
        weights = np.exp((misfit.min(axis=1, keepdims=True) - misfit) / (2 * 0.005**2))
        guesses = weights @ predicted["parameters"] / weights.sum(axis=1, keepdims=True)
        errors[channel, window] = ((guesses - observed["parameters"]) ** 2).mean(axis=0) / predicted["parameters"].var(
            axis=0
        )
    pairs = {"slope": (result.information[..., 0], errors[..., 0]), "cap": (result.information[..., 1], errors[..., 1])}
    pairs["their mean"] = result.information.mean("parameter"), errors.mean(axis=2)
    rows = [
        [name, f"{stats.spearmanr(share.values.ravel(), -error.ravel()).statistic:.2f}"]
        for name, (share, error) in pairs.items()
    ]
    common.show(["Parameter", "Rank correlation"], rows)


def large(folder):
    """200 members of a field with 2,000,000 nodes, through the command."""
    known.recorded_flood(folder / "runs.nc", 2, 200, 0)
    small = xarray.load_dataset(folder / "runs.nc")
    small.drop_dims("node").to_netcdf(folder / "runs.nc")
    x, y = known.coast(1415)
    with netCDF4.Dataset(folder / "runs.nc", "a") as file:
        file.createDimension("node", len(x))
        for name, places in ("x", x), ("y", y):
            file.createVariable(name, "f8", ("node",))[:] = places
        field = file.createVariable("zeta_max", "f4", ("member", "node"))
        for member, parameters in enumerate(small.parameters.values):
            ripples = 0.02 * np.sin(40 * x * parameters[0] + 30 * y * parameters[2])  # So that no few components do.
            field[member] = np.maximum(known.flood(x, y, parameters[None])[0] + ripples, -99999)
    laws = "\n".join(
        f'{name} = {{ distribution = "uniform", low = {law["low"]}, high = {law["high"]} }}'
        for name, law in known.STORM.items()
    )
    sections = '[predicted]\nfile = "runs.nc"\nfields = ["zeta_max"]\n[forecast]\nthresholds = [1, 2]\n[sensitivity]\n'
    (folder / "study.toml").write_text(f"[parameters]\n{laws}\n{sections}")
    rows = []
    for arguments in ["run", "study.toml"], ["export", "results/study"]:
        seconds, peak = common.cost_of(*arguments, cwd=folder)
        rows.append([arguments[0], f"{seconds:.0f}", f"{peak:.2f}"])
    common.show(["Command", "Seconds", "GiB"], rows)
    print(f"The report has {(folder / 'results/study/report.html').stat().st_size / 1e6:.1f} MB.")


if __name__ == "__main__":
    for part in sys.argv[1:] or ["sobol", "maps", "monitoring"]:
        with tempfile.TemporaryDirectory() as scratch:
            globals()[part](Path(scratch))
