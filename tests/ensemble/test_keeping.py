"""Ordinary slips lose no finished member, and pass no old one off as new."""

import shutil
import subprocess
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import psutil
import pytest
from conftest import DATA
from ensemble.bench import Bench
from running import until
from soak import alive

from hpcluq import InputError, RunError
from hpcluq.engine.job import Job
from hpcluq.ensemble import block, recipe, shared, simulate
from hpcluq.ensemble.recipe import member_seeds
from hpcluq.ensemble.rounds import Rounds
from hpcluq.report.export import export
from hpcluq.store.lock import own
from hpcluq.store.store import Store
from hpcluq.study.estimate import estimate
from hpcluq.study.load import load_study
from hpcluq.study.plan import plan_study

ECHO = "echo 1 {{ k }} > out.txt"


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


def values(members):
    return members.series()[:, 0, 0].tolist()


def test_purged_output_and_a_mistake_in_reading_leave_the_store_alone(bench):
    bench.run(bench.program(ECHO))
    with pytest.raises(InputError, match="member 0 can't be read again: it wrote no misspelt"):
        bench.run(bench.program(ECHO, output={"file": "misspelt"}), retry=True)
    (bench.out / "members/predicted/000001/out.txt").unlink()
    with pytest.raises(InputError, match=r"discard 1 finished.*member 1 can't be read again"):
        bench.run(bench.program(ECHO, times=[1.0]))
    assert values(bench.run(bench.program(ECHO))) == [1.5, 2.5, 3.5]
    assert values(bench.run(bench.program(ECHO, times=[1.0]), discard=True)) == [1.5, 2.5, 3.5]
    assert bench.ran() == ["0", "1", "2", "1"]


def test_a_failure_to_read_never_runs_the_program_again(bench):
    for flags in ({}, {"retry": True}, {"retry": True, "discard": True}):
        with pytest.raises(RunError, match=r"(?s)wrote no misspelt.*--fresh"):
            bench.run(bench.program(ECHO, output={"file": "misspelt"}, retries=2), **flags)
    assert values(bench.run(bench.program(ECHO))) == [1.5, 2.5, 3.5]
    assert bench.ran() == ["0", "1", "2"]


def test_retry_runs_a_program_that_left_nothing_but_not_one_that_cannot_be_read(bench):
    study = bench.program(f"{ECHO}\ncase {{{{ member }}}} in 1) rm out.txt;; 2) echo 1 nan > out.txt;; esac")
    bench.run(study)
    bench.run(study, retry=True)
    assert bench.ran() == ["0", "1", "2", "1"]
    assert "delete its folder" in bench.said[0]


def test_folders_that_no_store_holds_are_reused_with_a_word_and_guarded(bench):
    bench.run(bench.program(ECHO))
    shutil.rmtree(bench.out / "store.zarr")
    with pytest.raises(InputError, match="discard 3 finished"):
        bench.run(bench.program(f"{ECHO}; true"))
    bench.run(bench.program(ECHO))
    assert len(bench.ran()) == 3
    assert "Warning: 3 predicted members" in bench.said[0]
    assert "--fresh" in bench.said[0]


def test_output_that_could_not_be_read_is_set_aside_when_the_script_is_mended(bench):
    with pytest.raises(RunError):
        bench.run(bench.program("echo 1 {{ k }} > elsewhere"))
    assert values(bench.run(bench.program(ECHO))) == [1.5, 2.5, 3.5]
    assert len(list(bench.out.glob("members/predicted/replaced/*/elsewhere"))) == 3


def test_fresh_acts_once_until_the_study_is_done(bench):
    full = f"[ ! -e {bench.folder}/full ] || {{ echo No space left on device >&2; exit 1; }}"
    study = bench.program(f"{ECHO}\n{{% if member == 2 %}}{full}{{% endif %}}")
    bench.run(study)
    bench.write("full", "")
    with pytest.raises(RunError, match="A disk is full, so member 2"):
        bench.run(study, fresh=True)
    (bench.folder / "full").unlink()
    assert values(bench.run(study, fresh=True)) == [1.5, 2.5, 3.5]
    assert bench.ran() == ["0", "1", "2", "0", "1", "2", "2"]
    bench.run(study, fresh=True)
    assert bench.ran() == ["0", "1", "2"]


def test_discard_replaces_only_the_row_that_changed(bench):
    bench.run(bench.function("return k * times"))
    bench.ran()
    assert values(bench.run(bench.function("return k * times", [1.5, 9.5, 3.5]), discard=True)) == [1.5, 9.5, 3.5]
    assert bench.ran() == ["9.5"]


@pytest.mark.parametrize("kind", ["program", "function"])
def test_an_input_that_changes_in_mid_study_stops_it(bench, kind):
    data = bench.write("data", "1")
    if kind == "program":
        study = bench.program(f"{{% if k > 3 %}}echo 2 > {data}{{% endif %}}\ntouch {data}\n{ECHO}", depends=[data])
    else:
        body = f"return (k > 3 and open({str(data)!r}, 'w').write('2')) + times"
        study = bench.function(body, depends=[data], block=1)
    with pytest.raises(RunError, match="data changed while the study ran"):
        bench.run(study)
    bench.write("data", "1")
    bench.ran()
    with pytest.raises(RunError, match="data changed"):
        bench.run(study)
    assert len(bench.ran()) == 1


def test_a_template_that_is_edited_in_mid_study_is_reported(bench):
    bench.run(bench.program(f"echo >> {bench.folder}/run.j2\n{ECHO}"))
    assert "run.j2 was written to while the study ran" in bench.said[-1]


@pytest.mark.parametrize(
    "files",
    [
        {"links": ["a/x", "b/x"]},
        {"inputs": ["a/x"], "links": ["b/x"]},
        {"inputs": {"./x": "a/x", "x": "b/x"}},
        {"links": ["a/x"], "copies": ["b/x"]},
        {"links": {"d": "a", "d/x": "b/x"}},
    ],
)
def test_two_files_of_one_name_are_refused(bench, monkeypatch, files):
    bench.write("a/x", "1")
    bench.write("b/x", "2")
    monkeypatch.chdir(bench.folder)
    with pytest.raises(InputError, match=r"would both be|of that name already|written into the shared folder"):
        bench.run(bench.program(ECHO, **files))


def test_no_member_and_no_check_can_alter_a_users_file(bench, monkeypatch):
    monkeypatch.chdir(bench.folder)
    large = bench.write("mesh", "m" * (shared.SMALL_BYTES + 1))
    small = bench.write("case/hot", "start\n")
    (bench.folder / "case/inner").symlink_to(small)
    reads = bench.program(f"echo x >> case/inner; wc -l < case/inner > lines\n{ECHO}", links=[large, small.parent])
    bench.run(reads)
    folders = sorted(bench.out.glob("members/predicted/0*"))
    assert [(folder / "lines").read_text().strip() for folder in folders] == ["2"] * 3
    assert len({(folder / "mesh").resolve() for folder in folders} - {large}) == 1

    writes = "echo x >> mesh; echo 1 $(wc -l < mesh) > out.txt # {{ k }}"
    with pytest.raises(RunError, match=r"wrote to 'mesh'.*copies"):
        estimate(plan_study(load_study(bench.program(writes, links=[large]))))
    with pytest.raises(RunError, match="wrote to 'mesh'"):
        bench.run(bench.program(writes, links=[large]), discard=True)
    assert values(bench.run(bench.program(writes, copies=[large]))) == [1, 1, 1]
    assert (large.stat().st_size, small.read_text()) == (shared.SMALL_BYTES + 1, "start\n")


def test_a_parameter_that_changes_nothing_is_reported_first(bench):
    study = bench.program(ECHO)
    bench.write("run.j2", "echo 1 1 > out.txt {# k #}")
    with pytest.raises(InputError, match="No template uses the parameter 'k'"):
        bench.run(study)
    bench.run(bench.program("echo 1 {{ '%.0f' % (k / 100) }} > out.txt"))
    assert "'k' changes no file" in bench.said[0]
    bench.run(bench.program("echo 1 {{ 1 if k > 38 else 0 }} > out.txt", range(40)), bench.folder / "other")
    assert not bench.said


@pytest.mark.skipif(not shutil.which("setsid"), reason="needs Linux")
@pytest.mark.parametrize("pause", [0.02, 0.3])
def test_a_daemon_does_not_outlive_its_member(bench, pause):
    bench.run(bench.program(f"setsid sleep 30 &\necho 1 $! > out.txt; sleep {pause} # {{{{ k }}}}", [1]))
    daemon = int((bench.out / "members/predicted/000000/out.txt").read_text().split()[1])
    assert not psutil.pid_exists(daemon) or not alive(psutil.Process(daemon))


@pytest.mark.skipif(not shutil.which("setsid"), reason="needs Linux")
def test_a_daemon_does_not_outlive_a_worker_that_is_killed(bench):
    script = "setsid sleep 30 & echo $! > daemon; sleep 0.2; kill -KILL $PPID; sleep 30"
    worker = f"run_program(['sh', '-c', {script!r}], Path(), None, lambda: False)"
    imports = "from pathlib import Path; from hpcluq.models.programs.processes import run_program"
    subprocess.run([sys.executable, "-c", f"{imports}; {worker}"], cwd=bench.folder)
    daemon = int((bench.folder / "daemon").read_text())
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(daemon)
        until(lambda: not alive(process), 20)


def test_output_that_repeats_a_time_is_a_jump_and_one_that_goes_back_is_named(bench):
    script = "printf '0 0\\n2 2\\n2 10\\n{{ k }} 12\\n{{ k }} 12\\n' > out.txt"
    members = bench.run(bench.program(script, [4, 1], times=[1, 2, 3]))
    assert members.series()[0].ravel().tolist() == pytest.approx([1, 10, 11])
    assert "times go back, from 2 to 1" in members.failures()[1]


def test_whole_numbers_arrive_whole(bench):
    rows = [40, 2**53 + 1]
    members = bench.run(bench.program("echo 1 $(( {{ k }} % 1000 )) > out.txt", rows))
    assert values(members) == [40, 993]
    members = bench.run(bench.function("return [len(range(k % 1000))]", rows), bench.folder / "other")
    assert values(members) == [40, 993]


def test_seeds_are_distinct_and_the_same_for_programs_and_functions(bench):
    seeds = np.concatenate([member_seeds(np.arange(300_000), 5, name) for name in ("predicted", "observed", "rounds")])
    assert len(set(seeds.tolist())) == len(seeds)
    assert 1 <= seeds.min() < seeds.max() < 2**31
    assert abs(np.corrcoef(seeds[1:], seeds[:-1])[0, 1]) < 0.005
    program = bench.program("echo 1 {{ seed }} > out.txt")
    assert values(bench.run(program | {"seed": 5})) == seeds[:3].tolist()
    with pytest.raises(InputError, match="seed: 5 -> 6"):
        bench.run(program | {"seed": 6})
    function = bench.function("return [seed]", arguments="k, seed", block=2)
    assert values(bench.run(function | {"seed": 5}, bench.folder / "other")) == seeds[:3].tolist()


def test_slow_members_behind_quick_ones_are_shared_out_and_stored_as_they_end(bench, monkeypatch):
    monkeypatch.setattr(block, "SHARE_TOTAL_SECONDS", 0.1)
    stored = f"len(__import__('ensemble.bench').bench.stored({str(bench.out)!r}))"
    study = bench.function(f"return [k > 1 and (time.sleep(0.06) or {stored})]", [0.5] * 20 + [1.5] * 8, block=28)
    members = bench.run(study)
    assert bench.executor.submitted.count("run_share") >= 4
    assert len(bench.ran()) == 28
    assert values(members)[-1] >= 21


def test_a_slow_first_call_does_not_make_blocks_of_one(bench, monkeypatch):
    monkeypatch.setattr(block, "SAVE_SECONDS", 0.0)  # Any first call now counts as slow.
    monkeypatch.setattr(simulate, "UNTIMED_BLOCKS", 2)
    members = bench.run(bench.function("return k * times", np.arange(12.5, 24).tolist()))
    assert (members.group.attributes["block"], len(bench.ran())) == (6, 12)
    assert values(members) == np.arange(12.5, 24).tolist()


def test_a_chunk_follows_the_members_present(bench):
    bench.run(bench.function("return k * times", times={"start": 0, "stop": 1, "count": 1000}, block=100_000))
    assert (bench.out / "store.zarr/predicted/series/c.0.0").stat().st_size < 10**6


def test_a_leak_is_not_the_members_failure(bench, monkeypatch):
    monkeypatch.setattr(recipe, "_memory", recipe._ProcessMemory())
    body = "f.calls = getattr(f, 'calls', 0) + 1; return k * times if f.calls < 4 else bytes(2**60)"
    assert values(bench.run(bench.function(body, [1.5, 2.5, 3.5, 4.5, 5.5]))) == [1.5, 2.5, 3.5, 4.5, 5.5]


def test_a_replaced_studys_report_and_exports_go_but_the_users_files_stay(bench):
    bench.run(bench.function("return k * times"))
    export(Store(bench.out), None, "csv", series=True)
    export(Store(bench.out), None, "netcdf", series=True)
    bench.write("out/report.html", "")
    bench.write("out/csv/mine.csv", "")
    bench.run(bench.function("return k * times"), discard=True)
    assert len([*bench.out.glob("re*"), *bench.out.glob("csv/*")]) == 5
    bench.run(bench.function("return 2 * k * times"), discard=True)
    assert [*bench.out.glob("re*"), *bench.out.glob("csv/*")] == [bench.out / "csv/mine.csv"]


def add_round(bench, study, rows, number):
    plan = plan_study(load_study(study))
    rounds = Rounds.of(plan.study.model, plan.inputs.predicted, plan.study.seed)
    with own(bench.out) as lease, ThreadPoolExecutor(1) as executor:
        job = Job(Store(bench.out, lease), lambda: executor, 0, lambda *_: None)
        rounds.add(job, np.array(rows, float).reshape(-1, 1), number)
    return rounds.members(Store(bench.out))


@pytest.mark.parametrize("kind", ["program", "function"])
def test_rounds_grow_and_are_guarded_like_any_members(bench, kind):
    def study(gain, rows=(1.5, 2.5)):
        if kind == "program":
            return bench.program(f"echo 1 {{{{ {gain} * k }}}} > out.txt", rows)
        return bench.function(f"return {gain} * k * times", rows)

    bench.run(study(1))
    add_round(bench, study(1), [7, 8], 1)
    bench.run(study(1, [1.5, 3.5]), discard=True)
    members = add_round(bench, study(1), [9], 2)
    assert (values(members), len(bench.ran())) == ([7, 8, 9], 6)
    assert Store(bench.out).tree()["rounds"]["round"].values.tolist() == [1, 1, 2]
    Store(bench.out)["predicted"].remove()
    shutil.rmtree(bench.out / "members/predicted", ignore_errors=True)
    with pytest.raises(InputError, match="discard 3 finished rounds members"):
        bench.run(study(2))
    bench.run(study(2), discard=True)
    assert not members.exists
    assert values(add_round(bench, study(2), [7], 1)) == [14]


def test_older_folders_are_adopted_and_then_survive_a_comment(bench, monkeypatch):
    with tarfile.open(DATA / "store_format_1_program.tar.xz") as archive:
        archive.extractall(bench.folder, filter="data")
    study = bench.folder / "study.toml"
    before = Store(bench.out).tree()["predicted"].series.values
    bench.run(study)
    bench.write("run.j2", (bench.folder / "run.j2").read_text() + "# A comment.\n")
    shutil.rmtree(bench.out / "store.zarr")
    np.testing.assert_array_equal(bench.run(study).series()[..., 0], before)
    assert not (bench.out / "ran").exists()


def test_a_damaged_chunk_and_a_purged_folder_cost_that_member_alone(bench):
    study = bench.program(ECHO, links=[bench.write("mesh", "")])
    bench.run(study)
    (bench.out / "store.zarr/predicted/series/c.0.0").unlink()
    (bench.out / "members/predicted/000000/out.txt").unlink()
    shutil.rmtree(bench.out / "members/shared")
    assert values(bench.run(study)) == [1.5, 2.5, 3.5]
    assert bench.ran() == ["0", "1", "2", "0"]


def test_an_ensemble_that_the_study_drops_stays_until_its_model_is_discarded(bench):
    study = bench.function("return k * times")
    bench.run(study | {"observed": study["predicted"]})
    bench.run(bench.function("return k * times", [4.5]), discard=True)
    assert Store(bench.out)["observed"].is_complete()
    bench.run(bench.function("return 2 * k * times"), discard=True)
    assert not Store(bench.out)["observed"].attributes


def test_rounds_are_kept_if_an_input_changes_before_they_go_on(bench):
    study = bench.function("return k * times", depends=[bench.write("data", "1")])
    bench.run(study)
    members = add_round(bench, study, [7], 1)
    bench.write("data", "2")
    with pytest.raises(RunError, match="changed while the study ran"):
        add_round(bench, study, [8], 2)
    assert values(members) == [7]
