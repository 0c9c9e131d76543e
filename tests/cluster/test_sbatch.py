"""Submitting and watching, in process, on a real SLURM behind awkward_site.sh."""

from dataclasses import replace

import pytest
from conftest import run
from running import ScriptStudy, awkward_site, needs_slurm, until

from hpcluq import RunError
from hpcluq.cluster import sbatch, squeue
from hpcluq.ensemble.member_jobs import SUPERFLUOUS

pytestmark = needs_slurm

HELD = "#!/bin/sh\n#SBATCH --nodes=1\n#SBATCH --hold\n#SBATCH --output=/dev/null\n{}\ntrue\n"


@pytest.fixture
def name(tmp_path):
    name = squeue.job_name("test", tmp_path)
    yield name
    squeue.cancel(squeue.look(name))


@pytest.fixture
def site(tmp_path, monkeypatch, name):
    def site(faults="ok", limit=1000):
        for variable, value in awkward_site(tmp_path, faults, limit).items():
            monkeypatch.setenv(variable, value)

    monkeypatch.setattr(sbatch, "LANDING_SECONDS", 0.1)
    yield site
    monkeypatch.undo()


def queued(name):
    return squeue.unended(next(squeue.watch(name)))


@pytest.mark.parametrize("faults", ["ok", "landed ok", "lost down ok"])
def test_a_submission_is_queued_once_and_its_id_is_known(site, name, faults):
    """The banner has a line that is only a number, the partition is hidden, and the shell names other ones."""
    site(faults)
    job_id = sbatch.Submission(HELD.format("#SBATCH --partition=aside"), name).send()
    assert [(job.id, job.partition) for job in queued(name)] == [(job_id, "aside")]


def test_the_shells_partition_counts_where_the_script_names_none(name, monkeypatch):
    monkeypatch.setenv("SBATCH_PARTITION", "short")
    sbatch.Submission(HELD.format(""), name).send()
    assert queued(name)[0].partition == "short"


def test_limits_are_told_apart(site, name):
    site(limit=2)
    for array, error in ("0-8", sbatch.ArrayTooLargeError), ("0-2", sbatch.QueueFullError):
        with pytest.raises(error):
            sbatch.Submission(HELD.format(f"#SBATCH --partition=aside\n#SBATCH --array={array}"), name).send()
    assert queued(name) == []
    # Waiting would not help here, though SLURM's sentence also speaks of a "job submit limit".
    too_long = "QOSMaxWallDurationPerJobLimit\nJob violates accounting/QOS policy (job submit limit, user's size"
    assert sbatch._raise_if_over_a_limit(too_long) is None


def test_only_a_job_that_no_partition_can_take_is_hopeless(name):
    script = HELD.replace("#SBATCH --hold\n", "").format("#SBATCH --partition=short\n#SBATCH --time=10")
    sbatch.Submission(script, name).send()
    (job,) = until(lambda: [job for job in queued(name) if job.reason == "PartitionTimeLimit"])
    assert job.hopeless
    assert not replace(job, partition="debug,short").hopeless
    assert not replace(job, reason="PartitionNodeLimit").hopeless


def test_a_member_whose_array_was_queued_twice_runs_once(tmp_path, monkeypatch):
    """The twin is what a request leaves that lands long after it timed out."""
    study = ScriptStudy(tmp_path)
    study.write(2, model='launch = "jobs"')
    send = sbatch.Submission.send
    monkeypatch.setattr(sbatch.Submission, "send", lambda submission: min(send(submission), send(submission)))
    run(study.file, study.out)
    study.assert_each_ran_once(2)
    jobs = squeue.look(squeue.job_name("member", study.out / "members/predicted"))
    assert sorted(job.exit_status for job in jobs) == [0, 0, SUPERFLUOUS, SUPERFLUOUS]


def test_a_refusal_lets_the_running_members_finish(tmp_path, monkeypatch):
    """As when the project's hours run out."""
    study = ScriptStudy(tmp_path)
    study.write(
        3, f"{{% if member == 1 %}}until [ -e {tmp_path}/refused ]; do sleep 0.1; done{{% endif %}}", 'launch = "jobs"'
    )
    send = sbatch.Submission.send

    def send_once(submission):
        if study.calls():
            (tmp_path / "refused").touch()
            raise RunError("AssocGrpCPUMinutesLimit")
        return send(submission)

    with monkeypatch.context() as patch, pytest.raises(RunError, match="AssocGrpCPUMinutesLimit"):
        patch.setattr(sbatch.Submission, "send", send_once)
        run(study.file, study.out, workers=2)
    run(study.file, study.out)
    study.assert_each_ran_once(3)
