import re
import signal
import sys

import numpy as np
import psutil
import pytest
from conftest import command, run, uniform
from running import MPIEXEC, needs_mpi, until
from soak import alive

from hpcluq import InputError, RunError

LINE = "printf 't,y,z\\n0,0,7\\n1,%s,8\\n2,2,9\\n' {{ k }} > out.csv\n"


class Program:
    """A study of a shell script, over the values of k given. The script logs each start in `calls`."""

    def __init__(self, folder):
        self.folder, self.out, self.file = folder, folder / "out", folder / "study.toml"

    def write(self, script, values=(1, 2, 3), model='output = { file = "out.csv", time = "t", columns = ["y"] }'):
        (self.folder / "run.j2").write_text(f"#!/bin/bash\necho {{{{ member }}}} >> {self.folder}/calls\n{script}")
        (self.folder / "k.csv").write_text("\n".join(["k", *map(repr, values)]))
        self.file.write_text(f'[predicted]\ntable = "k.csv"\n[model]\nkind = "external"\nscript = "run.j2"\n{model}')
        return "run", self.file, "--out", self.out, "--no-report"

    def run(self, **options):
        return run(self.file, self.out, **options)["predicted"]

    def calls(self):
        return sorted(map(int, (self.folder / "calls").read_text().split())) if (self.folder / "calls").exists() else []


@pytest.fixture
def program(tmp_path):
    return Program(tmp_path)


def output(extra="", column="y"):
    return f'output = {{ file = "out.csv", time = "t", columns = ["{column}"] }}\n{extra}'


def test_the_shipped_study_finds_its_rate(tmp_path):
    command("init", "decay", cwd=tmp_path)
    tree = run(tmp_path / "decay.toml", tmp_path / "out")
    predicted = tree["predicted"]
    np.testing.assert_allclose(
        predicted.series, np.exp(-predicted.parameters.to_numpy() * predicted.time.to_numpy()), rtol=1e-12
    )
    assert tree["summary"]["mean"].item() == pytest.approx(0.8, abs=0.04)


def test_numbers_round_trip_and_text_stays_text(write, tmp_path):
    awkward = "a b'$(touch x);\"*"
    (folder := tmp_path / awkward).mkdir()
    (folder / "shared data").write_text("large")
    (folder / "in.j2").write_text("{{ k }} {{ label }}\r\n")
    (folder / "run.j2").write_text('printf %s {{ label }} > label\nread k _ < "sub/in put"\necho "0 $k" > {{ file }}\n')
    model = {"kind": "external", "script": folder / "run.j2", "output": {"file": awkward}}
    model |= {"inputs": {"sub/in put": folder / "in.j2"}, "links": [folder / "shared data"]}
    model["constants"] = {"label": awkward, "file": awkward}
    law = {"distribution": "log_uniform", "low": 1e-300, "high": 1e300}
    predicted = run({"model": model, "parameters": {"k": law}, "predicted": {"members": 20}}, folder / "out")[
        "predicted"
    ]
    np.testing.assert_array_equal(predicted.series.to_numpy(), predicted.parameters.to_numpy())
    member = folder / "out/members/predicted/000003"
    assert (member / "label").read_text() == awkward
    assert (member / "shared data").read_text() == "large"
    assert not list(tmp_path.rglob("x"))


@pytest.mark.parametrize(
    ("code", "model"),
    [
        ("np.save('o.npy', table)", 'output = { file = "o.npy", columns = [2, 1] }'),
        ("np.savetxt('o.dat', table, header='a title')", 'output = { file = "o.dat", columns = [2, 1] }'),
        ("open('o', 'w').write(f'0 1D0 0D0\\n1 1.0D+00 {k}\\n')", 'output = { file = "o", columns = [2, 1] }'),
        (
            "import xarray; xarray.Dataset({'u': ('s', [0, k]), 'v': ('s', [1, 1]), 's': [0, 1]}).to_netcdf('o.nc')",
            'output = { file = "o.nc", time = "s", columns = ["u", "v"] }',
        ),
        ("table.tofile('raw')", 'reader = "reader.py:read"\nchannels = ["u", "v"]'),
    ],
)
def test_each_kind_of_output(program, write, code, model):
    write(
        "reader.py",
        "import numpy as np\ndef read(f):\n    return [0, 1], np.fromfile(f / 'raw').reshape(2, 3)[:, :0:-1]",
    )
    source = f"import numpy as np\nk = {{{{ k }}}}\ntable = np.array([[0, 1, 0], [1, 1, k]])\n{code}"
    program.write(f"{sys.executable} - <<'E'\n{source}\nE", [5.0, 6.0], model)
    assert program.run().series.to_numpy().tolist() == [[[0, 1], [5, 1]], [[0, 1], [6, 1]]]


def test_stated_times_are_interpolated_to(program):
    program.write("printf 't,y\\n0,0\\n{{ k }},{{ k }}\\n' > out.csv", [3, 4, 1], output("times = [0.5, 2]"))
    np.testing.assert_array_equal(program.run().series, [[0.5, 2], [0.5, 2], [np.nan, np.nan]])


@pytest.mark.parametrize(
    ("script", "model", "message"),
    [
        ("{% if k > 99 %}{{ kk }}{% endif %}", "", "uses 'kk'.*Did you mean 'k'"),
        ("{{ k ", "", "line 3"),
        ("true", 'inputs = { "../x" = "run.j2" }', "inside the member's folder"),
        ("{{ k }}", 'links = { "run.sh" = "k.csv" }', "one of that name already"),
        ("{{ k }}", 'links = { data = "." }\ninputs = { "data/x" = "run.j2" }', "shared folder"),
    ],
)
def test_a_bad_template_fails_before_any_run(program, script, model, message):
    program.write(script, model=output(model))
    with pytest.raises(InputError, match=message):
        program.run()
    assert not program.out.exists()


def test_each_kind_of_failure_fails_its_member_alone(program):
    script = f"""
        {LINE}
        case {{{{ member }}}} in
            0) head -3 out.csv > cut && mv cut out.csv;;
            1) echo "the solver is unhappy" >&2; exit 3;;
            2) rm out.csv;;
            3) sed -i s/2,2/2,NaN/ out.csv;;
            4) (trap '' TERM; exec sleep 100) & echo $! > child; sleep 100;;
            5) kill -SEGV $$;;
            6) [ -e ../again ] || {{ touch ../again; exit 1; }};;
        esac
    """
    program.write(script, range(9), output('timeout = 2\nretries = 1\nkeep = "failed"'))
    predicted = program.run()
    assert predicted.status.to_numpy().tolist() == [2] * 6 + [1] * 3
    assert predicted.series[6:, 1].to_numpy().tolist() == [6, 7, 8]
    assert program.calls() == [0, 1, 1, 2, 3, 4, 4, 5, 5, 6, 6, 7, 8]
    said = command("status", program.out)
    for reason in "short", "exit status 3", "the solver is unhappy", "wrote no out.csv", "NaN", "timed out", "SIGSEGV":
        assert reason in said
    members = program.out / "members/predicted"
    assert sorted(path.name for path in members.glob("0*")) == [f"00000{i}" for i in range(6)]
    child = int((members / "000004/child").read_text())
    assert not psutil.pid_exists(child) or not alive(psutil.Process(child))


def test_when_the_first_members_all_fail_the_run_stops(program):
    program.write(f"[ -e ../../../../licence ] || {{ echo no licence >&2; exit 9; }}\n{LINE}", range(200))
    with pytest.raises(RunError, match=r"first 6 predicted members all failed(.|\n)*no licence"):
        program.run()
    assert len(program.calls()) == 6
    (program.folder / "licence").touch()
    assert (program.run().status == 1).all()


def test_quick_failures_do_not_make_slow_members_share_a_block(program):
    program.write(f"[ {{{{ member }}}} -gt 3 ] || exit 1\nsleep 0.6\n{LINE}", range(6))
    predicted = program.run()
    assert (predicted.status.to_numpy().tolist(), predicted.attrs["block"]) == ([2] * 4 + [1] * 2, 1)


def test_retry_runs_only_the_failed(program):
    program.write(f"[ {{{{ member }}}} != 1 -o -e ../../../../mended ] || exit 1\n{LINE}")
    assert program.run().status.to_numpy().tolist() == [1, 2, 1]
    (program.folder / "mended").touch()
    assert program.run().status.to_numpy().tolist() == [1, 2, 1]
    assert (program.run(retry=True).status == 1).all()
    assert program.calls() == [0, 1, 1, 2]


def test_kept_output_is_read_again_without_running(program):
    program.write(LINE)
    program.run()
    program.write(LINE, model=output(column="misspelt"))
    with pytest.raises(InputError, match="has no 'misspelt'"):
        program.run()
    program.write(LINE, model=output("timeout = 5", column="z"))
    assert program.run().series.to_numpy().tolist() == [[7, 8, 9]] * 3
    (program.out / "store.zarr/predicted/time/c.0").unlink()
    assert program.run().time.to_numpy().tolist() == [0, 1, 2]
    assert program.calls() == [0, 1, 2]
    program.write(f"{LINE}true")
    with pytest.raises(InputError, match=r"discard 3 finished.*run.sh differs"):
        program.run()


def test_failures_that_cluster_make_the_result_unsound(program, write):
    model = {"kind": "external", "output": {"file": "o"}}
    study = {"parameters": {"k": uniform(0, 1)}, "predicted": {"members": 300}, "inversion": {"method": "ratio"}}
    study["observed"] = {"members": 60, "parameters": {"k": uniform(0.2, 0.6)}}
    for name, condition, sound in ("clustered", "k > 0.8", False), ("scattered", "member % 5 == 4", True):
        script = write("s.j2", f"{{% if {condition} %}}exit 1{{% endif %}}\nprintf '0 0\\n1 {{{{ k }}}}\\n' > o")
        tree = run({**study, "model": {**model, "script": script}}, program.folder / name)
        assert tree["summary"].sound == sound
        assert bool(re.search(r"not sound.*cluster at k from 0.8\d* to 0.9", tree.attrs["said"])) != sound
    command("report", program.folder / "clustered")
    assert "Failed members" in (program.folder / "clustered/report.html").read_text()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_slow_members_are_kept_one_by_one_and_none_outlives_the_driver(program, slow, number):
    arguments = program.write(
        f"{{% if member == 4 %}}[ -e ../../../../go ] || sleep 100{{% endif %}}\n{LINE}", range(8)
    )
    driver = slow.start(*arguments, "--workers", 2)
    until(lambda: slow.done() == 7)
    family = driver.children(recursive=True)
    assert "sleep" in [process.name() for process in family]
    driver.send_signal(number)
    driver.wait(10)
    until(lambda: not any(map(alive, family)), 5)
    (program.folder / "go").touch()
    assert (program.run().status == 1).all()
    assert program.calls() == [0, 1, 2, 3, 4, 4, 5, 6, 7]


# One rank writes, as the output of several may interleave.
RANKS = f"""{{{{ launcher }}}} {sys.executable} -c '
from mpi4py.MPI import COMM_WORLD as world
total = world.reduce(world.size)
if world.rank == 0:
    print(0, total)
' > out.csv"""


@needs_mpi
def test_an_mpi_program_started_from_an_mpi_rank(program, slow):
    arguments = program.write(RANKS, model=f'output.file = "out.csv"\nranks = 2\nlauncher = "{MPIEXEC}"')
    assert slow.start(*arguments, "--cluster", "mpi", launcher=(MPIEXEC, "-n", "2")).wait(100) == 0
    assert (program.run().series == 4).all()
