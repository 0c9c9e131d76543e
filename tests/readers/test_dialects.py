"""Random tables in random dialects are read back exactly, and damaged ones give a message and nothing worse."""

import csv
import datetime
import io
import random

import numpy as np
import pytest

from hpcluq import InputError
from hpcluq.readers import table
from hpcluq.readers.keys import ReadingKeys
from hpcluq.readers.output import read_output
from hpcluq.readers.parameters import read_parameters
from hpcluq.readers.series import read_series

DATE_FORMATS = "%Y-%m-%dT%H:%M:%SZ", "%Y/%m/%d %H:%M", "%d.%m.%Y %H:%M", "%m/%d/%Y %I:%M %p", "%d %b %Y %H:%M"
THE_13TH = 1623542400  # of June 2021, which can't be a month
DAMAGE = [
    *'"#,;\t \n.-:(*e0',
    "\0",
    "time",
    "Total",
    "NA",
    "1e999",
    "99",
    "2021-13-01",
    "25:61",
    " PM",
    "EST",
    "9" * 400,
]


def random_table(rng):
    """Its text, its times, and its series, shape (member, time)."""
    separator, decimal = rng.choice([",.", ",,", ";,", ";.", "\t.", "\t,", "|.", " .", " ,"])
    digits = rng.choice(["r", ".6f", ".8E", ".5g"])
    gap = rng.choice(["NA", "nan", "#N/A", "."] + ([] if separator == " " else [""]))
    members = rng.randint(1, 4)
    count = rng.randint(3, 12)

    def spell(number):
        return repr(number) if digits == "r" else format(number, digits)

    def draw():
        return np.nan if rng.random() < 0.15 else float(spell(rng.gauss(0, 1) * 10 ** rng.randint(-3, 2)))

    series = np.array([[draw() for _ in range(count)] for _ in range(members)])
    series[:, 0] = 0.25
    if rng.random() < 0.5:
        times = [0.5 * step for step in range(count)]
        cells = [spell(time).replace(".", decimal) for time in times]
    else:
        times = [THE_13TH + 18_000 * step for step in range(count)]
        form = rng.choice(DATE_FORMATS)
        cells = [datetime.datetime.fromtimestamp(time, datetime.UTC).strftime(form) for time in times]
    values = [
        [gap if np.isnan(value) else spell(value).replace(".", decimal) for value in row] for row in series.tolist()
    ]
    time_name = rng.choice(["time", "Time (h)", "t", "TIMESTAMP", "date_time"])
    if rng.random() < 0.5:
        header = [time_name, *(f"run {member}" for member in range(members))]
        rows = [list(row) for row in zip(cells, *values, strict=True)]
    else:
        header = ["subject", time_name, "level"]
        rows = [[f"s{member}", cell, row[step]] for step, cell in enumerate(cells) for member, row in enumerate(values)]
    return dressed(rng, header, rows, separator), times, series


def dressed(rng, header, rows, separator):
    """With some of what people and programs put around a table."""

    def sometimes():
        return rng.random() < 0.2

    if sometimes():
        header = [*header, "Notes"]
        rows = [[*row, rng.choice(["ok", "wet, windy", "two\nlines", 'a 5" pipe'])] for row in rows]
    if sometimes():
        header = ["" if separator != " " else "row", *header]
        rows = [[str(number), *row] for number, row in enumerate(rows)]
    if sometimes():
        rows.insert(rng.randrange(1, len(rows)), header)
    if sometimes():
        rows.insert(rng.randrange(len(rows)), [])
    if sometimes():
        rows.insert(0, ["[m]"] * len(header))
    if sometimes():
        rows.append(["Downloaded from the archive"])
    titles = rng.choice([[], [], [["Pond survey 2021"], []], [["Exported", "2021-07-01"], ["Site", "north"]]])
    file = io.StringIO()
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    writer = csv.writer(file, delimiter=separator, quoting=quoting, lineterminator=rng.choice(["\n", "\r\n"]))
    writer.writerows([*titles, header, *rows])
    return rng.choice(["", "", "\ufeff", "# The time is in hours\n"]) + file.getvalue()


def damaged(rng, text):
    for _ in range(rng.randint(1, 5)):
        place = rng.randrange(len(text) + 1)
        text = text[:place] + rng.choice([*DAMAGE, ""]) + text[place + rng.choice([0, 0, 1, 3, 40]) :]
    return text


def outcome(path):
    """What was read, or None if the file was refused."""
    try:
        recording = read_series(path)
    except InputError as error:
        assert not str(error).startswith("Can't read"), error  # That is for libraries' errors, not for ours.
        return None
    return recording.times.tolist(), recording.series.tobytes(), recording.labels, recording.channels


@pytest.mark.parametrize("large", [0, table.LARGE_TEXT], ids=["pandas", "row by row"])
def test_any_dialect_reads_back_exactly(tmp_path, monkeypatch, large, seeds=range(150)):
    monkeypatch.setattr(table, "LARGE_TEXT", large)
    for seed in seeds:
        text, times, series = random_table(random.Random(seed))
        (tmp_path / "table.csv").write_bytes(text.encode())
        recording = read_series(tmp_path / "table.csv", ReadingKeys())
        assert recording.times.tolist() == times, text
        np.testing.assert_array_equal(recording.series[..., 0], series, text)


def test_damage_gives_a_message_and_the_size_of_a_file_changes_nothing(tmp_path, monkeypatch, seeds=range(200)):
    path = tmp_path / "table.csv"
    for seed in seeds:
        rng = random.Random(seed)
        text = damaged(rng, random_table(rng)[0])
        path.write_bytes(text.encode())
        outcomes = []
        for large in 0, 10**9:
            monkeypatch.setattr(table, "LARGE_TEXT", large)
            outcomes.append(outcome(path))
        assert outcomes[0] == outcomes[1], text
        for read in lambda: read_output(path, 0, [1]), lambda: read_parameters(path, [], ["s0", "s1"]):
            try:
                read()
            except InputError as error:
                assert not str(error).startswith("Can't read"), text
