"""Random edits, reruns, kills and flags. No history may change a result, or spend a finished run again.

A longer trial: PYTHONPATH=tests python tests/ensemble/test_history.py STUDIES STEPS
"""

import random
import shutil
import sys
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass, replace
from unittest import mock

import numpy as np
import pytest
from conftest import uniform
from ensemble.bench import Bench

from hpcluq import InputError, RunError
from hpcluq.ensemble.members import DONE, Members
from hpcluq.store import files
from hpcluq.store.store import Store

SCRIPT = """#!/bin/sh
# {comment}
{{# {comment} #}}
data=$(cat mesh {folder}/north/data {folder}/south/data | tr -d '\\n')
echo {{{{ member }}}} {{{{ a }}}} {{{{ b }}}} {{{{ gain }}}} $data {code} {seed} >> {log}
{{% if member == 2 %}}exit 1{{% endif %}}
printf 't y z\\n0 %s %s\\n1 %s %s\\n' {{{{ a }}}} {{{{ b }}}} {{{{ gain }}}}$data{code} {seed} > out.txt
"""
FUNCTION = '''
import pathlib
data = "".join(pathlib.Path("{folder}", side, "data").read_text() for side in ("north", "south"))

def f(times, a, b, gain, seed=0):
    """{comment}"""
    with open("{log}", "a") as log:  # {comment}
        print(a, b, gain, data, {code}, seed, file=log)
    if a > 0.8:
        raise ValueError("too large")
    return [a + 10 * b, float(f"{{gain}}{{data}}{code}.{{seed}}")]
'''


@dataclass(frozen=True)
class Draft:
    """What the user has written."""

    # These can't alter a member.
    comment: str = "one"
    order: str = "ab"
    unused: int = 0
    block: int | None = None
    # These change how a program's output is read.
    column: str = "y"
    noise: float = 0.0
    # These alter members, or which there are.
    members: int = 5
    edited_row: int | None = None
    gain: int = 1
    code: int = 1
    mesh: int = 1
    north: int = 1
    seed: int = 0


CHOICES = {
    "comment": ["one", "two"],
    "order": ["ab", "ba"],
    "unused": [0, 1],
    "block": [None, 1, 3],
    "column": ["y", "y", "z", "misspelt"],
    "noise": [0.0, 0.1],
    "members": [4, 5, 7],
    "edited_row": [None, 1, 4],
    "gain": [1, 2],
    "code": [1, 2],
    "mesh": [1, 2],
    "north": [1, 2],
    "seed": [0, 1],
}
HARMLESS = {"comment", "order", "unused", "block"}


class Killed(BaseException):
    pass


@contextmanager
def killed_after(writes):
    """As kill -9 would, it lets this many files reach the disk, and no more."""
    left = iter(range(writes))

    def flush(*paths):
        if next(left, None) is None:
            raise Killed

    with mock.patch.object(files, "flush", flush):
        yield


class History:
    def __init__(self, folder, kind, tabled, seeded):
        self.bench = Bench(folder)
        self.kind = kind
        self.tabled = tabled
        self.seeded = seeded
        self.fresh_runs = {}
        self.spent = set()  # the inputs that have been run, and that the user has not asked to run again
        self.last_finished = None  # the draft whose results the store has in full

    def study(self, draft):
        bench = self.bench
        depends = [bench.write("north/data", str(draft.north)), bench.write("south/data", "7")]
        text = {"comment": draft.comment, "code": draft.code, "folder": bench.folder, "log": bench.log}
        model = {"kind": self.kind, "depends": depends, "block": draft.block, "constants": {"gain": draft.gain}}
        if self.kind == "external":
            model["script"] = bench.write("run.j2", SCRIPT.format(**text, seed="{{ seed }}" if self.seeded else 0))
            model["links"] = [bench.write("mesh", str(draft.mesh))]
            model["output"] = {"file": "out.txt", "time": "t", "columns": [draft.column]}
            model["constants"]["unused"] = draft.unused
        else:
            source = FUNCTION.format(**text)
            if not self.seeded:
                source = source.replace(", seed=0):", "):").replace("import pathlib", "import pathlib\nseed = 0")
            model |= {"function": f"{bench.write('model.py', source)}:f", "times": [0, 1]}
        study = {"seed": draft.seed, "model": model, "predicted": {"noise": draft.noise}}
        if self.tabled:
            rows = range(draft.members)
            columns = {"a": [(row + 0.5) / 7 for row in rows], "b": [0.5 + (row == draft.edited_row) for row in rows]}
            study["predicted"]["table"] = bench.table(**{name: columns[name] for name in draft.order})
        else:
            study["predicted"]["members"] = draft.members
            study["parameters"] = {name: uniform(0, 1) for name in draft.order}
        return study

    def fresh_run(self, draft):
        """Its contents, or None if it fails, and the inputs that it ran."""
        if draft not in self.fresh_runs:
            with tempfile.TemporaryDirectory(dir=self.bench.folder) as out, killed_after(sys.maxsize):
                try:
                    result = contents(self.bench.run(self.study(draft), Bench(out).out))
                except RunError:
                    result = None
            self.fresh_runs[draft] = result, set(self.ran(draft))
        return self.fresh_runs[draft]

    def ran(self, draft):
        """The inputs of each run since the last call. A function's output is not kept apart from its noise."""
        noise = f" {draft.noise} {draft.seed}" if self.kind == "function" and draft.noise else ""
        return [line + noise for line in self.bench.ran()]

    def delete(self, what):
        """What the user deletes may have to be run again."""
        if what == "outputs":
            for path in self.bench.out.glob("members/*/*/out.txt"):
                path.unlink()
            self.spent.clear()
        elif (self.bench.out / "store.zarr").exists():
            shutil.rmtree(self.bench.out / "store.zarr")
            self.last_finished = None
            if self.kind == "function":
                self.spent.clear()

    def run(self, draft, flags, writes):
        expected, inputs = self.fresh_run(draft)
        stored = Members(Store(self.bench.out)["predicted"])
        before = stored.group.attributes, done_count(stored)
        outcome = "finished"
        try:
            with killed_after(writes):
                self.bench.run(self.study(draft), **flags)
        except InputError:
            outcome = "refused"
        except RunError:
            outcome = "failed"
        except Killed:
            outcome = "killed"
        ran = self.ran(draft)

        if outcome == "refused":
            assert not flags.get("discard") and not ran
            assert before == (stored.group.attributes, done_count(stored))
            assert not self.last_finished or changes(draft, self.last_finished) - HARMLESS
            return outcome
        if outcome == "finished":
            np.testing.assert_equal(contents(stored), expected)
            assert flags.get("discard") or flags.get("fresh") or done_count(stored) >= before[1]
        assert outcome != "failed" or expected is None
        self.last_finished = draft if outcome == "finished" else None
        self.count_runs(ran, inputs, flags, outcome, draft)
        return outcome

    def count_runs(self, ran, inputs, flags, outcome, draft):
        if flags.get("fresh"):
            self.spent.clear()
        succeeded = [line for line in ran if not self.fails(line)]
        assert len(set(succeeded)) == len(succeeded)
        assert self.spent.isdisjoint(succeeded)
        if flags.get("discard") or draft.column == "misspelt":
            self.spent &= inputs
        if self.kind == "external" or outcome != "killed":  # A quick function's last members die with the run.
            self.spent |= set(succeeded)

    def fails(self, line):
        first = float(line.split()[0])
        return first == 2 if self.kind == "external" else first > 0.8


def changes(draft, other):
    return {key for key in CHOICES if getattr(draft, key) != getattr(other, key)}


def done_count(members):
    return int((members.status() == DONE).sum()) if members.exists else 0


def contents(members):
    return members.parameter_names, members.parameters(), members.series(), members.status(), sorted(members.failures())


def live_through(folder, kind, seed, steps):
    rng = random.Random(seed)
    history = History(folder, kind, tabled=seed % 2 == 0, seeded=seed % 4 < 2)
    draft = Draft()
    outcomes = []
    for _ in range(steps):
        previous = draft
        for key in rng.sample(sorted(CHOICES), rng.choice([0, 1, 2, 2])):
            if kind == "external" or key != "column":
                draft = replace(draft, **{key: rng.choice([new for new in CHOICES[key] if new != getattr(draft, key)])})
        if rng.random() < 0.1:
            history.delete(rng.choice(["outputs", "store"]))
        flags = {
            flag: True for flag, share in [("discard", 0.3), ("retry", 0.2), ("fresh", 0.05)] if rng.random() < share
        }
        writes = rng.randrange(36) if rng.random() < 0.4 else sys.maxsize
        print({key: getattr(draft, key) for key in changes(draft, previous)}, flags, writes)
        outcomes.append(history.run(draft, flags, writes))
        print(outcomes[-1])
        if outcomes[-1] == "refused":
            draft = previous
    return outcomes


@pytest.mark.parametrize(("kind", "seed"), [("external", 0), ("external", 3), ("function", 1), ("function", 2)])
def test_any_history_gives_a_fresh_runs_results_and_repeats_no_run(tmp_path, kind, seed):
    assert {"finished", "refused", "killed"} <= set(live_through(tmp_path, kind, seed, steps=20))


if __name__ == "__main__":
    for seed in range(int(sys.argv[1])):
        for kind in ("external", "function"):
            with tempfile.TemporaryDirectory() as folder:
                print(kind, seed)
                live_through(folder, kind, seed, int(sys.argv[2]))
