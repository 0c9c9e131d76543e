"""What is stored, what is run again, and what is never lost."""

import json
import os
import shutil

import numpy as np
import pytest
import xarray
from conftest import oscillator_exact, run, small, uniform

from hpcluq import InputError, RunError

LOGGING_MODEL = """
import numpy as np
def model(times, k):
    with open({log!r}, "a") as log:
        print(k, file=log)
    if k > {limit}:
        raise ValueError("too large")
    return np.exp(-k * times)
"""


def chunk_stamps(out):
    """The times at which each group's chunks were written."""
    stamps = {}
    for path in sorted((out / "store.zarr").rglob("c.*")):
        stamps.setdefault(path.parent.parent.relative_to(out / "store.zarr").as_posix(), []).append(
            path.stat().st_mtime_ns
        )
    return stamps


def rerun(study, out):
    """The groups that the run wrote to."""
    before = chunk_stamps(out)
    run(study, out)
    return {name for name, stamps in chunk_stamps(out).items() if before.get(name) != stamps}


@pytest.fixture
def logged(write, tmp_path):
    """A study of a function that logs its calls, and a way to take the calls logged so far."""
    log = tmp_path / "calls"

    def study(members, limit=2, **model):
        file = write("model.py", LOGGING_MODEL.format(log=str(log), limit=limit))
        model = {"kind": "function", "function": f"{file}:model", "times": [0, 1, 2], **model}
        return {"model": model, "parameters": {"k": uniform(0, 1)}, "predicted": {"members": members}}

    def calls():
        lines = log.read_text().split()
        log.write_text("")
        return sorted(map(float, lines))

    return study, calls


def test_the_store_holds_the_public_names_and_opens_without_warnings(tmp_path, recwarn):
    run(small(), tmp_path)
    tree = xarray.open_datatree(tmp_path / "store.zarr", engine="zarr", consolidated=False)
    predicted = tree["predicted"]
    assert not recwarn.list
    assert (predicted.series.dims, predicted.parameters.dims) == (("member", "time"), ("member", "parameter"))
    assert tree["inversion"].weight.dims == tree["inversion"].ratio.dims == predicted.status.dims == ("member",)
    assert tree.attrs["hpcluq_format"] == 1
    assert json.loads(tree.attrs["study"])["qoi"]["choose"] == "informative"
    assert json.loads(tree.attrs["packages"])["numpy"] == np.__version__
    c, omega0 = predicted.parameters.to_numpy().T[..., None]
    np.testing.assert_allclose(predicted.series, oscillator_exact(predicted.time.to_numpy(), c, omega0), atol=1e-6)
    c, omega0 = tree["observed"].parameters.to_numpy().T[..., None]
    assert (tree["observed"].series - oscillator_exact(predicted.time.to_numpy(), c, omega0)).std() == pytest.approx(
        0.25, rel=0.02
    )


def test_a_change_reruns_only_its_stage_and_those_after_it(tmp_path):
    run(small(), tmp_path)
    assert rerun(small(), tmp_path) == set()
    after_qoi = {"qoi", "qoi/predicted", "qoi/observed", "ratio", "inversion", "updated", "summary"}
    assert rerun(small(qoi={"count": 1}), tmp_path) == after_qoi
    assert rerun(small(qoi={"count": 1}, inversion={"events": {"slow": "c < 0.5"}}), tmp_path) == {"summary"}
    learned = {"predicted", "filter/predicted", "dynamics", "dynamics/predicted", "qoi", "qoi/predicted"}
    assert not rerun(small(qoi={"count": 1}, observed={"members": 150}), tmp_path) & learned
    assert "inversion" not in run(small(qoi={"count": 1}, observed={"members": 150}, inversion=None), tmp_path)


def test_results_do_not_depend_on_blocks_workers_or_growth(tmp_path):
    plain = run(small(), tmp_path / "plain", workers=1)
    run(small(model={"block": 37}, predicted={"members": 100}, observed={"members": 50}), tmp_path / "grown")
    grown = run(small(model={"block": 37}), tmp_path / "grown", workers=3)
    for name in "predicted", "observed":
        np.testing.assert_array_equal(grown[name].series, plain[name].series)
    np.testing.assert_allclose(grown["inversion"].weight, plain["inversion"].weight, rtol=1e-9)


def test_each_member_runs_once_as_the_ensemble_grows(logged, tmp_path):
    study, calls = logged
    first = run(study(300), tmp_path / "out")["predicted"].parameters[:, 0]
    assert calls() == sorted(first.to_numpy())
    grown = run(study(700), tmp_path / "out")["predicted"]
    assert calls() == sorted(grown.parameters[300:, 0].to_numpy())
    np.testing.assert_array_equal(grown.series, np.exp(-grown.parameters.to_numpy() * [0, 1, 2]))


def test_failed_members_read_as_nan_and_run_again_only_on_request(logged, tmp_path):
    study, calls = logged
    tree = run(study(40, limit=0.7), tmp_path / "out")
    failed = tree["predicted"].parameters[:, 0].to_numpy() > 0.7
    np.testing.assert_array_equal(tree["predicted"].status, np.where(failed, 2, 1))
    np.testing.assert_array_equal(np.isnan(tree["predicted"].series).all(axis=1), failed)
    assert f"{failed.sum()} of 40 predicted series" in tree.attrs["said"]
    assert "ValueError: too large" in tree.attrs["said"]
    calls()
    run(study(40, limit=0.7), tmp_path / "out")
    assert calls() == []
    run(study(40, limit=0.7), tmp_path / "out", retry=True)
    assert len(calls()) == failed.sum()


def test_a_model_that_always_fails_is_an_error_and_can_be_mended(logged, tmp_path):
    study, _ = logged
    with pytest.raises(RunError, match=r"members failed.*too large"):
        run(study(20, limit=-1), tmp_path / "out")
    assert (run(study(20), tmp_path / "out")["predicted"].status == 1).all()


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"seed": 1}, "seed: 0 -> 1"),
        ({"parameters": {"c": uniform(0.1, 2)}}, r"parameters.c.high: 1.0 -> 2.0"),
        ({"model": {"rtol": 1e-4}}, "model.rtol"),
        ({"predicted": {"members": 300}}, "discard 100 finished predicted members.*members: 400 -> 300"),
        ({"observed": {"members": 120, "noise": 0.1}}, "observed members.*noise: 0.25 -> 0.1"),
    ],
)
def test_finished_members_are_discarded_only_with_the_flag(tmp_path, change, named):
    run(small(), tmp_path / "a")
    before = chunk_stamps(tmp_path / "a")
    with pytest.raises(InputError, match=f"{named}.*--discard"):
        run(small(**change), tmp_path / "a")
    assert chunk_stamps(tmp_path / "a") == before
    replaced, fresh = run(small(**change), tmp_path / "a", discard=True), run(small(**change), tmp_path / "b")
    np.testing.assert_allclose(replaced["inversion"].weight, fresh["inversion"].weight, rtol=1e-9)


def test_a_latin_hypercube_says_that_it_cannot_grow(tmp_path):
    run(small(predicted={"members": 50, "design": "lhs"}), tmp_path)
    with pytest.raises(InputError, match="Latin hypercube of 50, which can't grow"):
        run(small(predicted={"members": 60, "design": "lhs"}), tmp_path)


def test_the_users_code_and_data_count_but_its_comments_do_not(write, tmp_path):
    source = "from rates import scale\ndef rhs(t, y, k):\n    return [-scale * k * y[0]]\n"
    model = {"kind": "ode", "rhs": f"{write('model.py', source)}:rhs", "initial": [1], "times": [1.0]}
    model["depends"] = [write("data.txt", "1")]
    study = {"model": model, "parameters": {"k": uniform(0, 1)}, "predicted": {"members": 5}}
    write("rates.py", "scale = 1.0")
    run(study, tmp_path / "out")
    write("model.py", f"# A comment.\n{source}")
    assert rerun(study, tmp_path / "out") == set()
    write("rates.py", "scale = 2.00")
    write("data.txt", "2")
    with pytest.raises(InputError, match=r"model.rhs.code differs; model.depends.data.txt differs"):
        run(study, tmp_path / "out")
    result = run(study, tmp_path / "out", discard=True)["predicted"]
    np.testing.assert_allclose(result.series, np.exp(-2 * result.parameters.to_numpy()), rtol=1e-6)


def test_a_table_of_parameters_can_gain_rows_but_not_change_them(write, tmp_path):
    table = write("design.csv", "omega0,c\n1,0.2\n0.7,0.3\n")
    study = {"model": {"kind": "oscillator", "times": [1.0]}, "predicted": {"table": table}}
    run(study, tmp_path / "out")
    write("design.csv", "omega0,c\n1,0.2\n0.7,0.3\n0.5,0.1\n")
    series = run(study, tmp_path / "out")["predicted"].series[:, 0]
    np.testing.assert_allclose(
        series, oscillator_exact(1.0, np.array([0.2, 0.3, 0.1]), np.array([1, 0.7, 0.5])), rtol=1e-7
    )
    write("design.csv", "omega0,c\n1,0.2\n0.7,0.4\n0.5,0.1\n")
    with pytest.raises(InputError, match="row 2 of the table differs"):
        run(study, tmp_path / "out")


def rot(path):
    """Flip a byte, and leave the file's size and time as they were."""
    status, content = path.stat(), bytearray(path.read_bytes())
    content[3] ^= 0xFF
    path.write_bytes(content)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize("damage", [lambda path: path.unlink(), lambda path: path.write_bytes(b"junk"), rot])
@pytest.mark.parametrize("chunk", ["predicted/series/c.1.0", "predicted/time/c.0", "filter/observed/filtered/c.0.0.0"])
def test_a_damaged_chunk_is_computed_again(tmp_path, damage, chunk):
    study = small(model={"block": 150})
    whole = run(study, tmp_path)
    kept = (tmp_path / "store.zarr/predicted/series/c.0.0").stat().st_mtime_ns
    run(
        small(model={"block": 150}, filter=None, dynamics=None, qoi=None, inversion=None)
        if "predicted" in chunk
        else {**study, "dynamics": None, "qoi": None, "inversion": None},
        tmp_path,
    )
    damage(tmp_path / "store.zarr" / chunk)
    np.testing.assert_array_equal(run(study, tmp_path)["inversion"].weight, whole["inversion"].weight)
    assert (tmp_path / "store.zarr/predicted/series/c.0.0").stat().st_mtime_ns == kept


def test_a_copied_store_or_one_without_records_loses_no_member(logged, tmp_path):
    study, calls = logged
    run(study(30), tmp_path / "out")
    calls()
    shutil.copytree(tmp_path / "out", tmp_path / "copy", copy_function=shutil.copyfile)
    assert rerun(study(30), tmp_path / "copy") == set()
    shutil.rmtree(tmp_path / "copy/store.zarr/records")
    assert (run(study(30), tmp_path / "copy")["predicted"].status == 1).all()
    assert calls() == []


def test_a_foreign_or_newer_store_is_left_alone(tmp_path):
    xarray.Dataset({"mine": 1}).to_zarr(tmp_path / "store.zarr", consolidated=False)
    with pytest.raises(InputError, match="not an hpcluq store"):
        run(small(), tmp_path)
    root = tmp_path / "store.zarr/zarr.json"
    root.write_text(json.dumps({**json.loads(root.read_text()), "attributes": {"hpcluq_format": 99}}))
    with pytest.raises(InputError, match=r"format 99.*Upgrade"):
        run(small(), tmp_path)
    assert xarray.open_zarr(tmp_path / "store.zarr", consolidated=False).mine == 1
