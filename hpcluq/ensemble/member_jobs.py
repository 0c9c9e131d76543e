"""Members as SLURM jobs of their own: submitted as arrays, polled together, and found again after a restart.

An array's comment names a file that lists its members, and that file is written before the array is submitted. So the
queue itself says which members are in it, whenever the driver died.
"""

import pickle
import sys
import time
import uuid
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from hpcluq.cluster import sbatch
from hpcluq.cluster.profile import Profile
from hpcluq.cluster.threads import ONE_THREAD
from hpcluq.ensemble.member import ProgramRecipe
from hpcluq.errors import OutOfTime, RunError
from hpcluq.numerics.arrays import Floats

LARGEST_ARRAY = 1000  # SLURM's default limit.
LOST_SECONDS = 5.0  # How late an outcome may appear on a shared file system, after its job has left the queue.


@dataclass
class MemberJobs:
    recipe: ProgramRecipe
    parameters: Floats
    profile: Profile
    throttle: int
    _lists: dict[str, list[int]] = field(default_factory=dict)
    _losses: Counter[int] = field(default_factory=Counter)

    @property
    def name(self) -> str:
        return sbatch.job_name("member", self.recipe.root)

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        """An error or a stop cancels the jobs. If the driver only ran out of time, they carry on."""
        if kind and kind is not OutOfTime:
            sbatch.cancel(self.name)

    def run(self, members: list[int]) -> Iterator[int]:
        """Each member, once its folder has an outcome."""
        waiting: dict[int, None] = dict.fromkeys(members)
        launched: dict[int, tuple[str, float]] = {}  # each member's job, and when that was last seen
        last_running, first = time.monotonic(), True
        for queue in sbatch.watch(self.name):
            now = time.monotonic()
            queued = self._members_in(queue)
            launched |= {member: (job, now) for member, job in queued.items() if member in waiting}
            for member in [member for member in (waiting if first else launched) if member not in queued]:
                if not self.recipe.outcome(member, self.parameters[member]):
                    if first or now - launched[member][1] < LOST_SECONDS:
                        continue
                    if not self._give_up(member, launched.pop(member)[0]):
                        continue
                launched.pop(member, None)
                del waiting[member]
                yield member
            if not waiting:
                return
            pending = [one for one in queue.values() if one.state == "PENDING"]
            last_running, first = now if len(pending) < len(queue) or not queue else last_running, False
            if any(one.hopeless for one in pending) or now - last_running > self.profile.queue_wait:
                raise RunError(f"The members' jobs do not start: SLURM says {pending[0].reason}. Check the profile.")
            # Two arrays would each have the whole throttle, so a later one takes only the places that are free.
            room = 0 if pending else min(self.throttle - len(queue), LARGEST_ARRAY) if queue else LARGEST_ARRAY
            if batch := [member for member in waiting if member not in launched][: max(room, 0)]:
                array = self._submit(batch)
                launched |= {member: (f"{array}_{task}", now) for task, member in enumerate(batch)}

    def _list_path(self, comment: str) -> Path:
        return self.recipe.root / "arrays" / comment

    def _members_in(self, queue: dict[str, sbatch.Queued]) -> dict[int, str]:
        """Each queued member's job. Jobs for an earlier version of the study are cancelled."""
        found, outdated = {}, []
        for job, queued in queue.items():
            if queued.comment not in self._lists:
                self._lists[queued.comment] = self._read_list(queued.comment)
            if members := self._lists[queued.comment]:
                found[members[int(job.rpartition("_")[2])]] = job
            else:
                outdated.append(job)
        if outdated:
            sbatch.slurm("scancel", "--quiet", *outdated)
            time.sleep(LOST_SECONDS)
        return found

    def _read_list(self, comment: str) -> list[int]:
        if not (comment.startswith(self.recipe.key) and (path := self._list_path(comment)).exists()):
            return []
        _, members, parameters = pickle.loads(path.read_bytes())
        current = max(members) < len(self.parameters) and (self.parameters[members] == parameters).all()
        return members if current else []

    def _submit(self, members: list[int]) -> str:
        model, path = self.recipe.model, self._list_path(f"{self.recipe.key}-{uuid.uuid4().hex[:8]}")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps((replace(self.recipe, lease=None), members, self.parameters[members])))
        seconds = int(model.timeout * (model.retries + 1)) + 60 if model.timeout else self.profile.walltime
        values = {"count": len(members), "throttle": self.throttle, "ranks": model.ranks, "members": path}
        values |= {"python": sys.executable, "one_thread": ONE_THREAD}
        log = path.parent / "%A_%a.log"
        return sbatch.submit(sbatch.render("members.sh.j2", self.profile, self.name, log, seconds, **values))

    def _give_up(self, member: int, job: str) -> bool:
        """A job that left no outcome was cancelled, ran out of time or memory, or lost its node."""
        self._losses[member] += 1
        if self._losses[member] <= self.recipe.model.retries:
            return False
        self.recipe.folder(member).mkdir(exist_ok=True)
        tail = sbatch.log_tail(self._list_path(f"{job}.log"), 6)
        self.recipe.record(member, self.parameters[member], f"its job ended early\nJob {job}'s log ends:\n{tail}")
        return True
