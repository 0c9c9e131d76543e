"""The finished runs that an emulator learns from, gathered from one or more sets of members."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hpcluq.ensemble.members import Members
from hpcluq.numerics.arrays import Floats, Ints, Mask, at_most
from hpcluq.store.store import Store

MOST_RUNS = 5000  # from each set; more would add time, and little accuracy
MOST_BYTES = 2**29  # of series from each set
ALWAYS_ALLOWED = 200  # runs, however long their series


@dataclass(frozen=True)
class Runs:
    parameters: Floats  # (run, parameter)
    series: Floats  # (run, time, channel)
    round: Ints  # (run,): 0 for those of [predicted]
    times: Floats
    channels: list[str]

    def __len__(self) -> int:
        return len(self.parameters)

    def take(self, rows: Mask | Ints) -> "Runs":
        return Runs(self.parameters[rows], self.series[rows], self.round[rows], self.times, self.channels)


def read_runs(sets: Sequence[Members]) -> Runs:
    """The members that are done. All the sets have the first one's parameters, times and channels."""
    first = sets[0]
    channels = first.channels or ["y"]
    if "channel" in first.group:  # It numbers those that a file did not name.
        channels = first.group.read("channel").tolist()
    run_bytes = 8 * len(first.times) * len(channels)
    most = int(np.clip(MOST_BYTES // run_bytes, ALWAYS_ALLOWED, MOST_RUNS))
    parameters = []
    series = []
    rounds = []
    for members in sets:
        rows = at_most(members.done(), most)
        parameters.append(members.parameters(rows))
        series.append(members.series(rows))
        rounds.append(members.group.read("round")[rows] if "round" in members.group else np.zeros(len(rows), int))
    return Runs(np.vstack(parameters), np.vstack(series), np.concatenate(rounds), first.times, channels)


def study_members(store: Store) -> list[Members]:
    """The predicted members, and those that rounds have added to them.

    Simulated rounds count even once the study has no budget. Rounds read from files count while it names the files.
    """
    predicted = Members(store["predicted"])
    rounds = Members(store["rounds"])
    simulated = "model" in rounds.group.attributes.get("settings", {})
    if rounds.count and (simulated or rounds.name in store.attributes["stages"]):
        return [predicted, rounds]
    return [predicted]
