"""When rounds may stop, and when an emulator's answer must be withheld."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from hpcluq.display.finding import Finding
from hpcluq.inversion.rounds.maths.trust import moved
from hpcluq.inversion.rounds.review import Review, Trust

# Movements are in the answer's standard deviations. Two rough inferences differ by about 0.1 by chance alone.
SETTLED_MOVEMENT = 0.3
LOST_MOVEMENT = 0.15
MOST_UNEXPLORED = 0.5
OVERCONFIDENCE = 3.0  # A test fails if the error is this many times what was stated, unless it is still slight.

# These errors are shares of how much the outputs vary over the answer.
SLIGHT_ERROR = 0.1  # can't move the answer by much
NEGLIGIBLE_ERROR = 0.01  # can't move it visibly

STALLED_ROUNDS = 3
STALLED_ERROR = 0.8  # Rounds have stalled if so many of them leave this share of the error.
FAILED_ROUNDS = 2  # After this many in which every run fails, the rest of the budget is spared.


@dataclass(frozen=True)
class Supply:
    """How the study could get more runs."""

    budget: int
    spent: int
    batch: int
    awaited: str  # What to do with the next round's table, if there is one to run elsewhere.

    def remedy(self, more: int) -> str:
        count = f"About {more:,} more runs would help"
        if self.awaited:
            return f"{count}. {self.awaited}"
        return f"{count}: set [inversion] budget = {max(self.budget, self.spent + more):,}, and run again."


def movement(before: Review, after: Review) -> float:
    return moved(before.mean, before.std, after.mean, after.std)


def fruitful(reviews: Sequence[Review]) -> list[Review]:
    """Without the rounds in which every run failed. The answer stood still in those, but that shows nothing."""
    return [*reviews[:1], *(after for before, after in pairwise(reviews) if after.runs > before.runs)]


def should_stop(reviews: Sequence[Review]) -> bool:
    """Whether further rounds are pointless: the answer has settled and can't be sharpened, or no run succeeds."""
    if _only_failures(reviews):
        return True
    reviews = fruitful(reviews)
    last = reviews[-1]
    if len(reviews) < 2 or any(_doubts(last.trust, reviews)) or movement(*reviews[-2:]) > SETTLED_MOVEMENT:
        return False
    return last.trust.removable_error <= NEGLIGIBLE_ERROR * last.trust.variation or _stalled(reviews)


def judge(trust: Trust, runs: int, reviews: Sequence[Review], supply: Supply) -> list[Finding]:
    """Of a final answer, from an emulator of so many runs. There are no `reviews` if the study has had no rounds."""
    findings = []
    if _only_failures(reviews):
        sentence = f"The rounds stopped, as every run of the last {FAILED_ROUNDS} failed."
        findings.append(Finding(sentence, "Mend the cause, and run again with --retry."))
    if doubts := list(_doubts(trust, fruitful(reviews))):
        remedy = supply.remedy(_more_runs(trust, runs, supply.batch))
        findings.append(Finding(" ".join(doubts), remedy, sound=False))
    elif trust.removable_error > trust.variation:
        sentence = "The emulator's error is larger than what the observations resolve, and it widens the intervals."
        findings.append(Finding(sentence, supply.remedy(2 * supply.batch)))
    elif supply.awaited:
        findings.append(Finding("Another round would test the emulator, and may sharpen the answer.", supply.awaited))
    return findings


def _doubts(trust: Trust, reviews: Sequence[Review]) -> Iterator[str]:
    """Each reason to withhold the answer."""
    if trust.lost_movement > LOST_MOVEMENT:
        share = f"{trust.lost_share:.0%}" if trust.lost_share >= 0.01 else "a far part"
        yield f"The runs are too sparse for the emulator to predict the model over {share} of the updated distribution."
    elif trust.unexplored_share > MOST_UNEXPLORED:
        yield f"The emulator can't rule out a far better fit over {trust.unexplored_share:.0%} of the initial range."
    if len(reviews) < 2:
        return
    last = reviews[-1]
    slight = SLIGHT_ERROR * trust.variation
    if last.test_error > max(OVERCONFIDENCE * last.stated_error, slight):
        ratio = last.test_error / last.stated_error
        yield f"On the last round's runs, the emulator's error was {ratio:.0f} times what it had stated."
    distance = movement(*reviews[-2:])
    confirmed = last.test_error <= slight and trust.removable_error <= slight
    if distance > SETTLED_MOVEMENT and not confirmed:
        yield f"The rounds have not settled: the last one moved the answer by {distance:.1f} standard deviations."


def _only_failures(reviews: Sequence[Review]) -> bool:
    return len(reviews) > FAILED_ROUNDS and reviews[-1].runs == reviews[-1 - FAILED_ROUNDS].runs


def _stalled(reviews: Sequence[Review]) -> bool:
    """As with a noisy model: rounds at the answer neither move it nor lessen the error."""
    if len(reviews) <= STALLED_ROUNDS:
        return False
    recent = reviews[-1 - STALLED_ROUNDS :]
    still = all(after.tests and movement(recent[0], after) <= SETTLED_MOVEMENT for after in recent[1:])
    return still and recent[-1].trust.error > STALLED_ERROR * recent[0].trust.error


def _more_runs(trust: Trust, runs: int, batch: int) -> int:
    """A rough guess, in whole rounds: two to confirm an answer, and up to as many runs again where it is still lost."""
    groping = max(trust.lost_share, trust.unexplored_share)
    return batch * max(2, math.ceil(groping * runs / batch))
