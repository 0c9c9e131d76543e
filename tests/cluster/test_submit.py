"""What a study asks of SLURM, and the profile that says what a site is like."""

import re
import subprocess
from pathlib import Path

import pytest
from conftest import ROOT, command
from hypothesis import given
from hypothesis import strategies as st
from running import ScriptStudy, needs_slurm

from hpcluq import InputError
from hpcluq.cluster.allocation import cpus_by_node, share_out, steps_at_once
from hpcluq.cluster.partition import NodeSize, fill_nodes, node_size
from hpcluq.cluster.profile import Profile
from hpcluq.study.driver import Options
from hpcluq.study.load import load_profile, load_study
from hpcluq.study.plan import plan_study
from hpcluq.study.submit import StudyJobs


@pytest.fixture
def script_for(tmp_path):
    def script_for(site, model="", cluster="allocation", workers=None, members=500, first=True, **options):
        study = ScriptStudy(tmp_path)
        study.write(members, model=model)
        run_options = Options(study.out, cluster, workers, load_profile(Path(site)), retry=True)
        script = StudyJobs.of(plan_study(load_study(study.file)), run_options, [], **options).script(first)
        assert subprocess.run(["bash", "-n"], input=script, text=True).returncode == 0
        return script

    return script_for


def directives(script):
    return dict(re.findall(r"^#SBATCH --([\w-]+)=?(.*)", script, re.MULTILINE))


def test_durations_and_profile_errors(write):
    spellings = {"90": 5400, "1:30": 90, "2:00:05": 7205, "1-12": 129600, "1-0:30": 88200}
    assert {text: load_profile(write("p.toml", f'walltime = "{text}"')).walltime for text in spellings} == spellings
    errors = {'walltime = "2h"': "as SLURM does", 'acount = "x"': "mean 'account'", 'site = "alpin"': "mean 'alpine'"}
    for text, message in errors.items():
        with pytest.raises(InputError, match=message):
            load_profile(write("p.toml", text))


def test_a_profile_starts_from_its_site(write):
    profile = load_profile(write("p.toml", 'site = "Stampede3"\naccount = "ocean"\npartition = "spr"\ncores = 112'))
    assert (profile.account, profile.partition, profile.cores, profile.nested_sbatch) == ("ocean", "spr", 112, False)


def test_a_dry_run_prints_a_valid_script_with_the_sites_settings(slow):
    settings = {"account": "ocean", "partition": "long", "walltime": "1-0", "modules": ["gcc/12"], "memory": "2G"}
    profile = slow.profile(**settings, launcher="ibrun", cores=48, whole_nodes=False)
    study = ROOT / "configs/selkov.toml"
    script = command("submit", study, "--dry-run", "--cluster", "mpi", "--workers", 95, "--out", slow.out, *profile)
    expected = {"account": "ocean", "partition": "long", "time": "1440", "nodes": "2", "ntasks": "96"}
    assert directives(script).items() >= (expected | {"mem-per-cpu": "2G"}).items()
    assert "\nmodule load gcc/12" in script
    assert "\nibrun " in script
    assert subprocess.run(["bash", "-n"], input=script, text=True).returncode == 0
    assert not slow.out.exists()


@pytest.mark.parametrize(
    ("options", "nodes", "cores", "run_as"),
    [
        ({}, 1, 48, "--cluster=local --workers=48"),
        ({"workers": 100}, 3, 144, "--cluster=allocation --workers=144"),
        ({"nodes": 2, "model": "ranks = 5"}, 2, 90, "--cluster=allocation --workers=18"),
        ({"nodes": 2, "workers": 10}, 2, 10, "--cluster=allocation --workers=10"),
        ({"workers": 3, "model": 'ranks = 96\nlaunch = "srun"'}, 6, 288, "--cluster=local --workers=3"),
        ({"workers": 50, "cluster": "mpi"}, 2, 96, "--cluster=mpi"),
    ],
)
def test_stampede3_gets_whole_nodes_and_no_option_that_its_guide_forbids(script_for, options, nodes, cores, run_as):
    script = script_for("stampede3", **options)
    asked = directives(script)
    tasks = int(asked.get("ntasks") or nodes * int(asked["ntasks-per-node"]))
    assert (int(asked["nodes"]), tasks * int(asked.get("cpus-per-task", 1))) == (nodes, cores)
    assert run_as in script
    assert asked["partition"] == "skx"
    assert int(asked["time"]) <= 48 * 60
    assert not asked.keys() & {"mem", "mem-per-cpu", "export", "gres"}
    assert "sbatch" not in script


def test_a_shared_campus_node_is_asked_only_for_what_is_used(script_for):
    asked = directives(script_for("alpine", workers=41))
    assert asked.items() >= {"partition": "acpu", "qos": "cpu-normal", "nodes": "2", "ntasks": "41"}.items()
    assert int(asked["time"]) <= 24 * 60
    assert directives(script_for("alpine", members=6))["ntasks-per-node"] == "6"


@pytest.mark.parametrize(
    ("site", "options", "message"),
    [
        ("stampede3", {"cluster": "slurm"}, "this site forbids.*leave out --cluster"),
        ("stampede3", {"model": 'launch = "jobs"'}, "this site forbids.*model.launch=srun"),
        ("stampede3", {"model": "ranks = 96"}, "takes 96 cores.*48 on a node"),
        ("alpine", {"nodes": 2, "workers": 65}, "holds 64 members"),
        ("alpine", {"nodes": 3, "workers": 2}, "nodes idle"),
        ("alpine", {"nodes": 2, "cluster": "slurm"}, "--nodes sizes one job"),
        ("alpine", {"cluster": "alocation"}, "Did you mean 'allocation'"),
    ],
)
def test_a_job_that_could_not_work_is_refused_before_the_queue(script_for, site, options, message):
    with pytest.raises(InputError, match=message):
        script_for(site, **options)


def test_only_the_first_job_of_a_chain_retries_and_none_requeues(script_for):
    assert "scontrol requeue" in script_for("alpine")
    first = script_for("alpine", chain=2)
    assert "--retry" in first
    assert "requeue" not in first
    assert "--retry" not in script_for("alpine", chain=2, first=False)


@given(st.integers(1, 128), st.booleans(), st.integers(1, 128), st.integers(1, 2000))
def test_the_fewest_nodes_hold_the_workers_and_whole_ones_are_full(cores, whole, ranks, workers):
    ranks = min(ranks, cores)
    shape = fill_nodes(NodeSize(cores, whole), ranks, workers, None)
    on_a_node = cores // ranks
    assert (shape.nodes - 1) * on_a_node < workers <= shape.nodes * on_a_node
    assert shape.workers == (shape.nodes * on_a_node if whole else workers)
    counts = share_out(shape.workers, [on_a_node] * shape.nodes)
    assert sum(counts) == shape.workers
    assert max(counts) - min(counts) <= 1


def test_workers_fit_an_uneven_allocation(monkeypatch):
    monkeypatch.setenv("SLURM_JOB_CPUS_PER_NODE", "8(x2),3")
    monkeypatch.delenv("SLURM_NTASKS", raising=False)
    assert cpus_by_node() == [8, 8, 3]
    assert (share_out(None, [4, 4, 1]), share_out(6, [4, 4, 1])) == ([4, 4, 1], [3, 2, 1])
    assert (steps_at_once(4, None), steps_at_once(4, 2), steps_at_once(4, 100)) == (4, 2, 4)


@needs_slurm
def test_slurm_says_how_large_a_node_is_and_whether_it_is_shared():
    sizes = [node_size(Profile(partition=partition)) for partition in (None, "aside", "whole")]
    assert sizes == [NodeSize(4, whole=False), NodeSize(4, whole=False), NodeSize(4, whole=True)]
