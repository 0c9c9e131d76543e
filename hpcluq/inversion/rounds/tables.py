"""The emulator and its rounds as a table."""

from collections.abc import Iterator

import numpy as np

from hpcluq.analysis import Results
from hpcluq.display.table import Table
from hpcluq.ensemble.members import Members
from hpcluq.inversion.rounds.groups import CHECK, CHOICE, EMULATOR, HISTORY, ROUNDS
from hpcluq.inversion.rounds.history import read_history
from hpcluq.inversion.rounds.review import Review
from hpcluq.inversion.rounds.verdict import movement, should_stop
from hpcluq.store.store import Store

MOST_ROWS = 12


def tables(results: Results) -> Iterator[Table]:
    store = results.store
    if not store[EMULATOR].is_complete():
        return
    reviews = read_history(store[HISTORY])
    if len(reviews) < 2:
        yield Table("Emulator", [], [], f"{store[CHOICE].attributes['reason']} {_accuracy(store)}")
        return
    header = ["round", "runs so far", "stated error", "error found", "answer moved"]
    rows = [_row(round_, reviews[round_ - 1], reviews[round_]) for round_ in range(1, len(reviews))]
    ending = "The answer has settled." if should_stop(reviews) and reviews[-1].runs > reviews[-2].runs else ""
    note = (
        f"The rounds added {Members(store[ROUNDS]).count:,} runs. {ending} Each round's runs near the answer tested "
        f"the emulator before it; movement is in standard deviations. {_accuracy(store)}"
    )
    yield Table("Rounds", header, rows[-MOST_ROWS:], " ".join(note.split()))


def _row(round_: int, before: Review, after: Review) -> list[str]:
    errors = [_percent(after.stated_error), _percent(after.test_error)]
    return [str(round_), f"{after.runs:,}", *errors, f"{movement(before, after):.2f}"]


def _accuracy(store: Store) -> str:
    runs = np.isfinite(store[EMULATOR].read("held_out_error")).sum()
    sentence = f"An emulator of {runs:,} runs stands in for the model."
    if "error" not in store[CHECK]:
        return sentence
    error = _percent(float(store[CHECK].read("error")))
    return f"{sentence} Its error at the answer is {error} of the members' spread, and the likelihood allows for it."


def _percent(share: float) -> str:
    if not np.isfinite(share):
        return ""
    return np.format_float_positional(100 * share, precision=2, fractional=False, trim="-") + "%"
