from conftest import ROOT, run, shipped


def test_a_record_in_hours_beside_a_model_in_days(write, tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT / "configs")
    record = write("hours.csv", "hours,ill\n24,3\n48,8\n72,8\n96,17\n120,22")
    study = shipped("epidemic", observed={"file": record, "time": "hours"}, forecast=None)
    assert "3 of the 5 observed times are not used" in run(study, tmp_path / "out").attrs["said"]
    study["observed"]["time_unit"] = "days"
    assert "not used" not in run(study, tmp_path / "out").attrs["said"]
