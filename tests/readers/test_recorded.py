"""Files in a study: their copy in the store, and when it is replaced."""

import numpy as np
import pytest
import xarray
from conftest import run, uniform

from hpcluq.ensemble.members import Members
from hpcluq.store.store import Store
from hpcluq.study.load import load_study
from hpcluq.study.plan import plan_study


@pytest.fixture
def study(write):
    runs = write("runs.csv", "time,a,b\n0,1,2\n1,3,4")
    predicted = {"file": runs, "table": write("k.csv", "run,k\nb,0.7\na,0.2")}
    return {"parameters": {"k": uniform(0, 1)}, "predicted": predicted}


def test_subjects_with_their_own_times_are_stored_as_samples(study, write, tmp_path):
    rng = np.random.default_rng(0)
    times = np.sort(rng.uniform(size=(3000, 3)))
    values = rng.normal(size=times.shape)
    rows = [f"s{i},{times[i, j]},{values[i, j]},{i % 7}" for j in range(3) for i in range(3000)]
    file = write("subjects.csv", "\n".join(["subject,time,y,dose", *rows]))
    run(study | {"observed": {"file": file, "covariates": ["dose"]}}, tmp_path / "out")

    members = Members(Store.open(tmp_path / "out")["observed"])
    assert sum(path.stat().st_size for path in members.group.path.rglob("*")) < 100 * times.size
    chosen = np.array([2999, 5])
    samples = members.samples(chosen)
    assert samples.member.tolist() == [0, 0, 0, 1, 1, 1]
    assert samples.time.tolist() == times[chosen].ravel().tolist()
    assert samples.values.ravel().tolist() == values[chosen].ravel().tolist()
    assert members.covariates(chosen).tolist() == [[3], [5]]
    series = members.series(chosen)[..., 0]
    assert series[np.isfinite(series)].tolist() == values[chosen].ravel().tolist()
    assert xarray.open_zarr(members.group.path, consolidated=False).sample_time.size == times.size


def test_the_copy_is_kept_unless_the_file_is_read_differently(study, tmp_path):
    settings = plan_study(load_study(study)).ensembles[0].settings
    assert list(settings) == ["files", "variable", "columns", "timezone", "parameters"]
    run(study, tmp_path / "out")
    group = Store.open(tmp_path / "out")["predicted"]
    written = (group.path / "zarr.json").stat().st_mtime_ns
    run(study, tmp_path / "out")
    assert (group.path / "zarr.json").stat().st_mtime_ns == written

    # As a release that paired the runs by their order would have left it.
    group.write_block(0, {"parameters": np.array([[0.7], [0.2]])}, group.partials()[0])
    assert group.is_complete()
    assert run(study, tmp_path / "out")["predicted"].parameters.values.ravel().tolist() == [0.2, 0.7]
