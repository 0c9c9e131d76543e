"""What all methods share: the draws, the summary and withholding. A toy method stands in for most of them."""

import numpy as np
import pytest
from conftest import small
from oscillators import WIDE, from_files, oscillators, run
from scipy import stats

from hpcluq import InputError
from hpcluq.analysis import Results
from hpcluq.display.finding import Finding
from hpcluq.inversion import methods
from hpcluq.inversion.analysis import INVERSION
from hpcluq.inversion.estimate import Estimate, Sample
from hpcluq.inversion.maths.events import holds
from hpcluq.inversion.method import Method
from hpcluq.store.store import Store
from hpcluq.study.load import load_study
from hpcluq.study.plan import plan_study

PLAIN = {"filter": None, "dynamics": None, "qoi": None}


@pytest.fixture
def answering(tmp_path, monkeypatch):
    """Runs a small study under a new method, which answers with the given estimate."""

    def run_with(estimate, **changes):
        toy = Method("toy", lambda sections, inputs: iter(()), lambda job, sections, inputs: estimate)
        monkeypatch.setattr(methods, "TOY", toy, raising=False)
        monkeypatch.setitem(methods.METHODS, "toy", "hpcluq.inversion.methods:TOY")
        inversion = {"method": "toy", "events": {"slow": "c < 0.5"}}
        return run(small(inversion=inversion, **PLAIN, **changes), tmp_path)

    return run_with


def shown(folder):
    results = Results.of(Store.open(folder))
    return list(INVERSION.tables(results)), [chart.title for chart in INVERSION.charts(results)]


def test_a_new_method_gets_draws_a_summary_and_charts(answering, tmp_path):
    draws = np.random.default_rng(0).normal([0.5, 0.8], [1e-4, 0.02], (4000, 2))
    tree = answering(Estimate(Sample(draws)))
    summary = tree["summary"]
    np.testing.assert_array_equal(tree["updated"].parameters, draws)
    np.testing.assert_allclose(summary["mean"], draws.mean(axis=0))
    np.testing.assert_allclose([summary.lower, summary.upper], np.quantile(draws, [0.025, 0.975], axis=0))
    assert summary.probability.sel(event="slow") == (draws[:, 0] < 0.5).mean()
    assert summary.initial_probability.sel(event="slow") == pytest.approx(4 / 9, abs=1e-3)
    assert summary.sound
    assert summary.informed.all()
    assert tree["inversion"].weight.sum() == pytest.approx(1)
    grid = summary.grid[0].to_numpy()
    assert np.trapezoid(np.abs(summary.updated_density[0] - stats.norm.pdf(grid, 0.5, 1e-4)), grid) < 0.06
    np.testing.assert_allclose(np.trapezoid(summary.initial_density, summary.grid), 1)
    assert shown(tmp_path)[1] == ["Updated densities", "Joint density"]


def test_weighted_points_become_equally_weighted_draws(answering):
    points = np.random.default_rng(0).uniform([0.1, 0.5], 1, (3000, 2))
    weight = stats.norm.pdf(points[:, 0], 0.4, 0.05)
    draws = answering(Estimate(Sample(points, weight)))["updated"].parameters
    np.testing.assert_allclose(draws.mean("draw"), np.average(points, axis=0, weights=weight), atol=1e-3)


POINTS = np.random.default_rng(0).uniform([0.1, 0.5], 1, (400, 2))


@pytest.mark.parametrize(
    ("estimate", "said"),
    [
        (Estimate(None, [Finding("Too few runs.", "Add 30.", sound=False)]), "Too few runs. Add 30."),
        (Estimate(Sample(POINTS, 1.0 * (np.arange(400) < 2))), "sample of 2.0, and needs 20. Use at least 20,000"),
        (Estimate(Sample(POINTS, effective_size=5)), "sample of 5.0"),
        (Estimate(Sample(POINTS * [0, 1] + [0.25, 0])), "the one value c = 0.25"),
    ],
)
def test_an_unsupported_estimate_is_withheld(answering, tmp_path, estimate, said):
    tree = answering(estimate)
    summary = tree["summary"]
    assert said in tree.attrs["said"]
    assert not summary.sound
    assert "updated" not in tree
    for name in "mean", "std", "lower", "median", "upper", "probability", "updated_density", "updated_density_upper":
        assert summary[name].isnull().all()
    tables, charts = shown(tmp_path)
    assert tables[0].rows[0] == ["c", "0.55", "withheld"]
    assert charts == []


def test_draws_come_and_go_with_the_support(tmp_path):
    def with_spread(spread):
        return from_files(tmp_path, *WIDE, oscillators(100, (0.5, 0.5 + spread), (0.7, 0.7 + spread))[1])

    assert "updated" in with_spread(0.25)
    assert "updated" not in with_spread(0.001)
    assert "updated" in with_spread(0.25)


def test_a_store_without_draws_is_still_shown(tmp_path):
    run(small(dynamics=None), tmp_path)
    Store.open(tmp_path)["updated"].remove()
    assert shown(tmp_path)[1][:2] == ["Updated densities", "Joint density"]


@pytest.mark.parametrize(
    ("sections", "stage"),
    [({}, "likelihood"), ({"filter": {}}, "likelihood"), ({"qoi": {}}, "ratio"), ({"dynamics": {}}, "ratio")],
)
def test_the_default_method(sections, stage):
    stages = plan_study(load_study(small(**PLAIN) | {"inversion": {}} | sections)).stage_names
    assert {"ratio", "likelihood"} & set(stages) == {stage}


@pytest.mark.parametrize(
    ("inversion", "message"),
    [
        ({"method": "likelyhood"}, "Did you mean 'likelihood'"),
        ({"errors": "Log-Normal"}, 'errors needs method = "likelihood".* default beside'),
        ({"method": "ratio", "budget": 8}, 'budget needs method = "likelihood"'),
        ({"method": "likelihood", "shared": "omega"}, "Did you mean 'omega0'"),
    ],
)
def test_keys_are_checked_before_anything_runs(inversion, message):
    with pytest.raises(InputError, match=message):
        plan_study(load_study(small() | {"inversion": inversion}))


def test_events():
    values = {"a": np.array([0.1, 0.5, 0.9]), "b": np.array([1.0, 0.0, -1.0])}
    assert holds("0.2 < a <= 0.9 and not b < -sqrt(a) or a ** 2 > 1", values).tolist() == [False, True, False]
    for text, message in (
        ("aa < 1", "Did you mean 'a'"),
        ("print(a) < 1", "not allowed"),
        ("a +", "valid"),
        ("a", "compare"),
    ):
        with pytest.raises(InputError, match=message):
            holds(text, values)
