import pytest

from hpcluq import RunError
from hpcluq.ensemble.trial import try_members
from hpcluq.study.load import load_study
from hpcluq.study.plan import plan_study
from hpcluq.study.shipped import copy_study


def try_river(folder):
    return try_members(plan_study(load_study(folder / "river.toml")).ensembles)


def test_a_trial_shows_the_programs_axes_and_keeps_only_a_failed_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    copy_study("river", tmp_path)
    predicted, _ = try_river(tmp_path).ensembles
    assert (predicted.times[-1], predicted.channels) == (72, ["flow"])
    assert not list(tmp_path.glob("hpcluq-check-*"))

    (tmp_path / "river.sh.j2").write_text("echo {{ runoff }} {{ storage }} > elsewhere.csv")
    with pytest.raises(RunError, match=r"it wrote no flow\.csv"):
        try_river(tmp_path)
    assert len(list(tmp_path.glob("hpcluq-check-*/predicted/*/elsewhere.csv"))) == 1
