import numpy as np
import pandas as pd
import pytest
import xarray
from conftest import ROOT, command, run, shipped
from running import MPIEXEC, needs_mpi

from hpcluq import InputError, control_cost

CONFIGS = ROOT / "configs"
NINE = {"lower": CONFIGS / "kuramoto9.lower.csv", "upper": CONFIGS / "kuramoto9.upper.csv"}


def study(name="kuramoto5", **design):
    return shipped(name, design={"campaign": None, **(NINE if name == "kuramoto9" else {}), **design})


@pytest.mark.parametrize(
    ("name", "robust", "mocu", "best"),
    [
        ("kuramoto5", 1.15620, 0.509, {"1-2": 0.03704, "3-5": 0.00919, "2-3": 0.00553, "4-5": 0.00359, "3-4": 0.00020}),
        ("kuramoto9", 1.93739, 0.435, {"1-5": 0.00038, "1-6": 0.00030, "2-5": 0.00024, "1-7": 0.00022}),
    ],
)
def test_reference_mocu_and_ranking(tmp_path, name, robust, mocu, best):
    design = run(study(name), tmp_path)["design"]
    assert design.robust_cost == pytest.approx(robust, abs=1e-5)
    assert design.mocu == pytest.approx(mocu, abs=0.003)
    assert design.mocu_standard_error == pytest.approx(design.cost.std().item() / 20_000**0.5, rel=1e-3)
    gains = (design.mocu - design.expected_mocu).to_series().nlargest(len(best))
    assert gains.to_dict() == pytest.approx(best, abs=1e-5)
    assert list(gains.index) == list(best)


def test_the_labs_loop_ends_when_no_experiment_can_help(tmp_path):
    outcomes, mocus = {}, []
    while chosen := (design := run(study(outcomes=outcomes), tmp_path)["design"]).attrs["next_experiment"]:
        outcomes[chosen] = "synchronised"
        mocus.append(design.robust_cost.item())
    assert list(outcomes) == ["1-2", "3-5", "2-3", "4-5", "3-4"]
    assert (np.diff(mocus) < 0).all()
    assert design.lower.sel(parameter="1-2") == pytest.approx((2.5 - 0.6667) / 2)
    arguments = [f"--set=design.outcomes.{name}=true" for name in outcomes]
    said = command("run", CONFIGS / "kuramoto5.toml", "--out", tmp_path, "--set=design.campaign.systems=2", *arguments)
    assert "No experiment can help" in said


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"outcomes": {"3-1": True}}, "outcome of 1-3 contradicts the bounds"),
        ({"outcomes": {"1-2": True, "2-1": False}}, "outcome of 1-2 contradicts"),
        ({"outcomes": {"1-6": True}}, "no experiment"),
        ({"outcomes": {"1-2": "maybe"}}, "an outcome is"),
        ({"lower": 5}, "lower is above upper for the pair 1-2"),
        ({"upper": [[0, 1], [1, 0]]}, "5 by 5"),
        ({"frequencys": [1]}, "Did you mean 'frequencies'"),
        ({"criterion": "horizon", "device": "tpu"}, "'cpu' or 'cuda'"),
    ],
)
def test_bad_designs(tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        run(study(**change), tmp_path)


def test_bounds_from_spreadsheets(tmp_path):
    inline = study(samples=100)["design"]
    labels = range(1, 6)
    pd.DataFrame(inline["lower"], labels, labels).to_csv(tmp_path / "lower.csv", sep=";", decimal=",")
    upper = pd.DataFrame(inline["upper"], list("abcde"), list("abcde"))
    upper.where(np.triu(upper) > 0).to_csv(tmp_path / "upper.csv")
    files = run(study(samples=100, lower=tmp_path / "lower.csv", upper=tmp_path / "upper.csv"), tmp_path / "files")
    np.testing.assert_array_equal(files["design"].cost, run({"design": inline}, tmp_path / "inline")["design"].cost)


def test_the_authors_estimate_by_horizon_and_trimming(tmp_path):
    design = run(study(criterion="horizon", estimate="trimmed", samples=4000), tmp_path)["design"]
    kept = np.sort(design.cost)[20:-20]
    assert (design.robust_cost, design.mocu) == pytest.approx((kept.max(), kept.max() - kept.mean()))
    assert design.attrs["next_experiment"] == "1-2"
    settings = study()["design"]
    corner = control_cost(settings["frequencies"], [settings["lower"]], control_frequency=1.16666, criterion="horizon")
    assert run(study(criterion="horizon", samples=4000), tmp_path)["design"].robust_cost == pytest.approx(
        corner[0], abs=2e-4
    )


def test_a_users_own_system_against_its_exact_values(write, tmp_path):
    file = write("cost.py", "def cost(x, y):\n    return 2 * x - (y - 0.3) ** 2")
    experiments = {"x": {"parameter": "x", "threshold": 0.75}, "y": {"parameter": "y", "threshold": 0.6}}
    section = {"cost": f"{file}:cost", "bounds": {"x": [0, 1], "y": [0, 1]}, "experiments": experiments}
    design = run({"design": section}, tmp_path)["design"]
    assert design.robust_cost == pytest.approx(2, abs=1e-5)  # At y = 0.3, inside the box.
    assert design.mocu == pytest.approx(1 + (0.7**3 + 0.3**3) / 3, abs=4 * design.mocu_standard_error.item())
    np.testing.assert_allclose(design.expected_reduction, [0.75 * 0.5, 0.4 * 0.09], atol=1e-5)


def test_a_worse_case_that_one_outcome_turns_up_counts_for_all(write, tmp_path):
    file = write("cost.py", "def cost(x, y):\n    return 0.1 * y - 0.1 * x + (abs(x - 0.61) < 1e-9) * (1 + y)")
    experiments = {"x": {"parameter": "x", "threshold": 0.61}, "y": {"parameter": "y", "threshold": 0.5}}
    section = {"cost": f"{file}:cost", "bounds": {"x": [0, 1], "y": [0, 1]}, "experiments": experiments}
    design = run({"design": section | {"samples": 100}}, tmp_path)["design"]
    assert design.robust_cost == pytest.approx(2.1 - 0.061)
    np.testing.assert_allclose(design.expected_reduction, [0, 0.5 * 0.55], atol=1e-9)


@pytest.mark.parametrize(
    ("name", "systems", "updates", "share"), [("kuramoto5", 100, 3, 0.9), ("kuramoto9", 12, 9, 0.8)]
)
def test_mocu_order_beats_entropy_and_random(tmp_path, name, systems, updates, share):
    campaign = run(study(name, campaign={"systems": systems, "updates": updates}), tmp_path)["campaign"]
    mean = campaign.mocu.mean("member")
    reranked, once, entropy, random = mean[:, 1:].mean("update")
    assert max(reranked, once) < min(entropy, random)
    assert mean[0, 0] - mean[0, -1] > share * (mean[0, 0] - campaign.floor.mean())
    command("report", tmp_path)
    assert (tmp_path / "report.html").read_text().count("<img") == 2


@needs_mpi
def test_mpi_gives_the_same_design(slow):
    settings = "--set", "design.campaign.systems=4", "--no-report"
    arguments = "run", CONFIGS / "kuramoto5.toml", "--out", slow.out, "--cluster", "mpi", *settings
    assert slow.start(*arguments, launcher=(MPIEXEC, "-n", "3")).wait(120) == 0
    assert slow.status()["complete"]
    ranks, local = (run(study(campaign={"systems": 4}), out) for out in (slow.out, slow.folder / "local"))
    for name in "design", "campaign":
        xarray.testing.assert_allclose(ranks[name].to_dataset(), local[name].to_dataset(), rtol=1e-9, atol=1e-12)
