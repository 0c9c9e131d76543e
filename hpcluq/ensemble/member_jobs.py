"""Members as SLURM jobs of their own: submitted as arrays, polled together, and found again after a restart.

An array's comment names a file that lists its members, and that file is written before the array is submitted. So the
queue itself says which members are in it, whenever the driver died. Run as a program, this module is one array task.
"""

import os
import pickle
import sys
import time
import uuid
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np

from hpcluq.cluster import sbatch, squeue
from hpcluq.cluster.commands import UnansweredError
from hpcluq.cluster.partition import node_size
from hpcluq.cluster.profile import Profile
from hpcluq.cluster.squeue import QueuedJob
from hpcluq.cluster.threads import ONE_THREAD
from hpcluq.ensemble.member import ProgramRecipe
from hpcluq.errors import OutOfTime, RunError
from hpcluq.numerics.arrays import Floats
from hpcluq.store.files import read_json, write_bytes, write_json

LARGEST_ARRAY = 1000  # SLURM's default limit. A lower one is learned from its refusals.
START_SECONDS = 60  # Added to a job's time limit, for modules and imports.
SITE_FAULTS_BORNE = 5  # How often a member may be preempted or lose its node before that counts as its failure.

# A task's exit status tells the driver what to wait for. With 0, it left an outcome and readable output.
LEFT_A_FAILURE = 70
SUPERFLUOUS = 71  # Its array was queued twice, and the other's task came first.


@dataclass(frozen=True)
class MemberList:
    """The files of one array: its members, the recipe that runs them, and each task's claim."""

    path: Path

    def write(self, recipe: ProgramRecipe, members: list[int], parameters: Floats) -> None:
        """`parameters` is (task, parameter). The list is JSON, so that any later release can read it."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        write_bytes(self._file("recipe"), pickle.dumps(replace(recipe, lease=None)))
        write_json(self.path, {"key": recipe.key, "members": members, "parameters": parameters.tolist()})

    def members_of(self, key: str, parameters: Floats) -> list[int | None] | None:
        """Each task's member, or None for one that this study does not have. None in all if it can't be read."""
        if not self.path.is_file():
            return []
        listed = read_json(self.path)
        if listed is None:
            return None
        return [
            member if listed["key"] == key and parameters[member : member + 1].tolist() == [row] else None
            for member, row in zip(listed["members"], listed["parameters"], strict=True)
        ]

    def run_task(self, task: int, job_id: str) -> int:
        """Run the task's member. Returns the task's exit status."""
        listed = read_json(self.path)
        if listed is None:
            print(f"Can't read {self.path}. The run has ended, or this node does not see its folder.")
            return 1
        claim = self._file(f"{task}.claim")
        with suppress(FileExistsError):
            claim.symlink_to(job_id)  # This is atomic on NFS too. A job that SLURM requeues keeps its id.
        if claim.readlink().name != job_id:
            return SUPERFLUOUS
        recipe = pickle.loads(self._file("recipe").read_bytes())
        result = recipe.output(listed["members"][task], np.array(listed["parameters"][task]))
        return LEFT_A_FAILURE if isinstance(result, str) else 0

    def remove(self, tasks: int) -> None:
        self.path.unlink(missing_ok=True)
        for suffix in ["recipe", *(f"{task}.claim" for task in range(tasks))]:
            self._file(suffix).unlink(missing_ok=True)

    def _file(self, suffix: str) -> Path:
        return self.path.with_name(f"{self.path.name}.{suffix}")


@dataclass
class _Launch:
    """The array task that a member was given to."""

    comment: str
    task: int
    job_id: str
    ours: bool  # Whether this run has seen it in the queue, unended. If not, its loss is not held against the member.
    last_in_queue: float = field(default_factory=time.monotonic)


@dataclass
class MemberJobs:
    """Keeps at most `throttle` members in the queue, waiting or running. `parameters` is (member, parameter)."""

    recipe: ProgramRecipe
    parameters: Floats
    profile: Profile
    throttle: int
    say: Callable[[str], None] = lambda message: None
    _waiting: dict[int, None] = field(default_factory=dict)  # the members without an outcome, in order
    _launches: dict[int, _Launch] = field(default_factory=dict)
    _lists: dict[str, list[int | None] | None] = field(default_factory=dict)  # by comment
    _losses: Counter[int] = field(default_factory=Counter)
    _site_faults: Counter[int] = field(default_factory=Counter)
    _largest_array: int = LARGEST_ARRAY
    _batch: int = LARGEST_ARRAY  # It halves when the queue is full, and doubles when it is not.
    _refusal: RunError | None = None  # why the last submission failed
    _last_running: float = field(default_factory=time.monotonic)
    _said: set[str] = field(default_factory=set)

    @property
    def name(self) -> str:
        return squeue.job_name("member", self.recipe.root)

    def __enter__(self) -> "MemberJobs":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        """An error or a stop cancels the jobs. If the driver only ran out of time, or lost SLURM, they carry on."""
        if kind and not issubclass(kind, OutOfTime | UnansweredError):
            with suppress(UnansweredError):
                squeue.cancel_all(self.name)

    def run(self, members: list[int]) -> Iterator[int]:
        """Each member, once its folder has an outcome."""
        self._waiting = dict.fromkeys(members)
        self._last_running = time.monotonic()
        folders_scanned = False
        for jobs in squeue.watch(self.name):
            unended = squeue.unended(jobs)
            self._adopt(unended if folders_scanned else jobs)
            strangers = self._clear_strangers(unended)
            finished = self._finished(jobs)
            if not folders_scanned:
                finished += [member for member in self._unlaunched() if self._has_outcome(member)]
            folders_scanned = not strangers  # They may leave outcomes, in folders that we can't name.
            for member in dict.fromkeys(finished):
                self._launches.pop(member, None)
                del self._waiting[member]
                yield member
            if not self._waiting:
                break
            if not strangers:
                self._submit_more(len(unended))
            self._check_progress(unended)
        self._remove_lists(unended)

    # What is in the queue

    def _list(self, comment: str) -> MemberList:
        return MemberList(self.recipe.root / "arrays" / Path(comment).name)

    def _listed(self, job: QueuedJob) -> list[int | None] | None:
        if job.comment not in self._lists:
            self._lists[job.comment] = self._list(job.comment).members_of(self.recipe.key, self.parameters)
        return self._lists[job.comment]

    def _member_of(self, job: QueuedJob) -> int | None:
        members = self._listed(job)
        return members[job.task or 0] if members else None

    def _adopt(self, jobs: list[QueuedJob]) -> None:
        """Take over an earlier run's jobs, with those that have just succeeded, as their outcomes may not show yet."""
        for job in sorted(jobs, key=lambda job: job.ended):
            if job.ended and job.state != "COMPLETED":
                continue
            member = self._member_of(job)
            if member is not None and member in self._waiting and member not in self._launches:
                self._launches[member] = _Launch(job.comment, job.task or 0, job.id, ours=not job.ended)

    def _clear_strangers(self, unended: list[QueuedJob]) -> bool:
        """Whether jobs of another version of the study remain. They use our folders, so we wait until they are gone.

        They are cancelled, but one that runs from a list that we can't read may well be doing our work.
        """
        strangers = [job for job in unended if self._member_of(job) is None]
        spared = [job for job in strangers if self._listed(job) is None and not job.pending]
        squeue.cancel(job for job in strangers if job not in spared)
        if spared:
            self._say_once("Waiting for jobs of an earlier run to end, as the list of their members can't be read.")
        return bool(strangers)

    def _unlaunched(self) -> Iterator[int]:
        return (member for member in self._waiting if member not in self._launches)

    # What has ended

    def _finished(self, jobs: list[QueuedJob]) -> list[int]:
        """The launched members that now have an outcome. One that is to be tried again is left unlaunched."""
        by_task = defaultdict(list)
        for job in jobs:
            if job.exit_status != SUPERFLUOUS:
                by_task[job.comment, job.task].append(job)
        finished = []
        for member, launch in list(self._launches.items()):
            its_jobs = by_task[launch.comment, launch.task] or by_task[launch.comment, None]
            if squeue.unended(its_jobs):
                launch.last_in_queue = time.monotonic()
            elif self._settle(member, its_jobs[0] if its_jobs else None):
                finished.append(member)
        return finished

    def _settle(self, member: int, job: QueuedJob | None) -> bool:
        """Whether a member whose job has ended has its outcome. `job` is None if SLURM does not list it.

        Files that a job has written may take `file_wait` to show here. That is not waited out for a job that was cut
        short, as it wrote no outcome.
        """
        in_time = time.monotonic() - self._launches[member].last_in_queue < self.profile.file_wait
        succeeded = job is not None and job.state == "COMPLETED"
        if self._has_outcome(member):
            output_is_late = succeeded and isinstance(self.recipe.output(member, self.parameters[member]), str)
            return not (output_is_late and in_time)
        if in_time and (job is None or succeeded or job.exit_status == LEFT_A_FAILURE):
            return False
        return self._give_up(member, job)

    def _has_outcome(self, member: int) -> bool:
        return bool(self.recipe.outcome(member, self.parameters[member]))

    def _give_up(self, member: int, job: QueuedJob | None) -> bool:
        """Fail a member whose job left no outcome, unless it is due another attempt."""
        launch = self._launches.pop(member)
        if not launch.ours:
            return False
        if job and job.state in squeue.SITE_FAULTS and self._site_faults[member] < SITE_FAULTS_BORNE:
            self._site_faults[member] += 1
            return False
        self._losses[member] += 1
        if self._losses[member] <= self.recipe.model.retries:
            return False
        if job is None or job.state == "COMPLETED":
            failure = f"its job left no outcome that showed within file_wait, {self.profile.file_wait} s"
        else:
            failure = f"its job ended early ({job.state})"
        tail = sbatch.log_tail(self.recipe.root / "arrays" / f"{launch.job_id}.log", 6)
        self.recipe.folder(member).mkdir(exist_ok=True)
        self.recipe.record(member, self.parameters[member], f"{failure}\nJob {launch.job_id}'s log ends:\n{tail}")
        return True

    def _remove_lists(self, unended: list[QueuedJob]) -> None:
        """So that the next run takes no ended job for one whose outcome is late."""
        for comment in self._lists.keys() - {job.comment for job in unended}:
            members = self._lists.pop(comment)
            if members:
                self._list(comment).remove(len(members))

    # What is still to do

    def _submit_more(self, queued: int) -> None:
        """Fill the free places. If the site refuses, the members that are in the queue carry on."""
        room = min(self.throttle, self.profile.max_jobs or self.throttle) - queued
        self._refusal = None
        while room > 0:
            members = list(islice(self._unlaunched(), min(room, self._batch, self._largest_array)))
            if not members:
                return
            try:
                self._submit(members)
            except sbatch.ArrayTooLargeError as error:
                if len(members) == 1:
                    raise RunError(f"{error} Remove --array from the profile's directives.") from None
                self._largest_array = len(members) // 2
            except sbatch.QueueFullError as error:
                self._refusal = error
                self._batch = max(1, len(members) // 2)
                if len(members) == 1:
                    self._say_once("The site's limit on queued jobs is reached. Members will go in as places free up.")
                    return
            except UnansweredError:
                raise
            except RunError as error:
                self._refusal = error
                if not self._launches:
                    raise
                return
            else:
                room -= len(members)
                self._batch = min(2 * self._batch, LARGEST_ARRAY)

    def _submit(self, members: list[int]) -> None:
        comment = f"{self.recipe.key}-{uuid.uuid4().hex[:8]}"
        member_list = self._list(comment)
        member_list.write(self.recipe, members, self.parameters[members])
        try:
            array_id = sbatch.Submission(self._script(member_list, len(members)), self.name, comment).send()
        except (sbatch.ArrayTooLargeError, sbatch.QueueFullError):
            member_list.remove(0)
            raise
        self._lists[comment] = list(members)
        for task, member in enumerate(members):
            job_id = f"{array_id}_{task}" if len(members) > 1 else array_id
            self._launches[member] = _Launch(comment, task, job_id, ours=True)

    def _script(self, member_list: MemberList, count: int) -> str:
        model = self.recipe.model
        seconds = self.profile.walltime
        if model.timeout:
            seconds = int(model.timeout * (model.retries + 1)) + START_SECONDS
        return sbatch.render(
            "members.sh.j2",
            self.profile,
            self.name,
            member_list.path.with_name("%A_%a.log" if count > 1 else "%j.log"),
            seconds,
            count=count,
            nodes=self._member_nodes,
            ranks=model.ranks,
            one_thread=ONE_THREAD,
            command=[sys.executable, "-m", __name__, member_list.path],
        )

    @cached_property
    def _member_nodes(self) -> int:
        ranks = self.recipe.model.ranks
        return node_size(self.profile).nodes_for(ranks) if ranks > 1 else 1

    def _check_progress(self, unended: list[QueuedJob]) -> None:
        """Raise if members will never start, but not while others run, as an error cancels them."""
        pending = [job for job in unended if job.pending]
        if len(pending) < len(unended) or (self._launches and not pending):
            self._last_running = time.monotonic()
            return
        cause = f"SLURM says {squeue.reasons(pending)}" if pending else self._refusal
        waited_too_long = time.monotonic() - self._last_running > self.profile.queue_wait
        if waited_too_long or any(job.hopeless for job in pending):
            raise RunError(f"The members' jobs do not start: {cause}. Check the profile.")

    def _say_once(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            self.say(message)


if __name__ == "__main__":
    sys.exit(MemberList(Path(sys.argv[1])).run_task(int(sys.argv[2]), os.environ["SLURM_JOB_ID"]))
