import tarfile

import numpy as np
import pandas as pd
import pytest
import xarray
from conftest import DATA, ROOT, command, run, shipped, small
from ensemble.bench import Bench
from manual import assert_store_is_documented

from hpcluq.report.export import export
from hpcluq.store.store import Store


def test_csv_and_netcdf_hold_the_results_and_names_stay_text(tmp_path):
    tree = run(small(inversion={"events": {"=1+1": "c < 0.5"}}), tmp_path)
    command("export", tmp_path, "--series")
    members = pd.read_csv(tmp_path / "csv/predicted.csv", dtype=str)
    np.testing.assert_array_equal(members[["c", "omega0"]].astype(float), tree["predicted"].parameters)
    np.testing.assert_array_equal(members.weight.astype(float), tree["inversion"].weight)
    assert pd.read_csv(tmp_path / "csv/summary_by_event.csv").event.tolist() == ["'=1+1"]
    assert len(pd.read_csv(tmp_path / "csv/observed_by_member_time.csv")) == 120 * 501
    summary = pd.read_csv(tmp_path / "csv/summary_by_parameter.csv")
    assert summary.columns[:6].tolist() == ["parameter", "mean", "std", "lower", "median", "upper"]
    command("export", tmp_path, "--format", "netcdf")
    saved = xarray.open_datatree(tmp_path / "results.nc")
    assert saved["summary"]["mean"].sel(parameter="c") == tree["summary"]["mean"][0].item()
    assert "series" not in saved["predicted"]


@pytest.mark.parametrize(("name", "table"), [("kuramoto5", "design_by_experiment"), ("chain", "transfer_by_cell_set")])
def test_the_other_kinds_of_study(tmp_path, name, table):
    run(
        shipped(name, design={"campaign": {"systems": 2}}) if "kura" in name else ROOT / f"configs/{name}.toml",
        tmp_path,
    )
    assert_store_is_documented(tmp_path)
    assert f"{table}.csv" in command("export", tmp_path)
    assert "results.nc" in command("export", tmp_path, "--format", "netcdf")


def test_a_failed_study_still_gets_a_report(tmp_path):
    far = "observed.parameters.omega0={distribution='uniform', low=4, high=5}"
    assert "Report so far" in command(
        "run", ROOT / "configs/oscillator.toml", "--out", tmp_path, "--set", far, status=1
    )
    page = (tmp_path / "report.html").read_text()
    assert "of the 300 observations" in page
    assert page.count("<img") == 4


def test_a_store_of_format_1_opens_whole_and_keeps_its_members(tmp_path):
    with tarfile.open(DATA / "store_format_1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    store = Store.open(tmp_path)
    assert all(store[name].is_complete() for name in store.attributes["stages"])
    tree = store.tree()
    assert sum(node.to_dataset().load().nbytes for node in tree.subtree) > 50_000
    assert tree["inversion"].weight.sum() == pytest.approx(1)
    command("report", tmp_path)
    command("export", tmp_path)
    written = (store.path / "predicted/series/c.0.0").stat().st_mtime_ns
    run(tmp_path / "study.toml", tmp_path)
    assert (store.path / "predicted/series/c.0.0").stat().st_mtime_ns == written


def test_a_parameter_named_like_another_column_gets_a_name_of_its_own(tmp_path):
    bench = Bench(tmp_path)
    study = bench.function("return k * times", arguments="k, status, parameter_status")
    bench.table(k=[1.5], status=[2.5], parameter_status=[3.5])
    bench.run(study)
    (table,) = export(Store(bench.out), None, "csv", series=False)
    assert table.read_text() == "member,status,k,parameter_parameter_status,parameter_status\n0,1,1.5,2.5,3.5\n"


def test_rows_carry_the_users_labels_and_dates(tmp_path, write):
    write("runs.csv", "run,date,level\n7,2024-03-01 06:00,0.5\n007,2024-03-02 06:00,1.5")
    write("k.csv", "run,k\n7,0.1\n007,0.2")
    run({"predicted": {"file": tmp_path / "runs.csv", "table": tmp_path / "k.csv"}}, tmp_path / "out")
    export(Store(tmp_path / "out"), tmp_path / "csv", "csv", series=True)
    table = pd.read_csv(tmp_path / "csv/predicted_by_member_time.csv", dtype=str).dropna()
    assert table["label"].tolist() == ["7", "'007"]
    assert table["date"].tolist() == ["2024-03-01 06:00:00+00:00", "2024-03-02 06:00:00+00:00"]


def test_an_export_that_is_interrupted_replaces_nothing(tmp_path, monkeypatch):
    bench = Bench(tmp_path)
    bench.run(bench.function("return k * times"))
    earlier = {bench.write(f"to/{name}.csv", "earlier") for name in ("predicted", "predicted_by_member_time")}

    def write_half(table, path, **options):
        path.write_text("half")
        if "series" in table:
            raise KeyboardInterrupt

    monkeypatch.setattr(pd.DataFrame, "to_csv", write_half)
    with pytest.raises(KeyboardInterrupt):
        export(Store(bench.out), tmp_path / "to", "csv", series=True)
    assert {path: path.read_text() for path in (tmp_path / "to").iterdir()} == dict.fromkeys(earlier, "earlier")
