"""A file's times on the model's clock."""

import datetime
import tomllib

import numpy as np
import pytest
import xarray

from hpcluq import InputError
from hpcluq.readers.description import describe
from hpcluq.readers.keys import ReadingKeys
from hpcluq.readers.series import read_channels, read_series

IN_DAYS = 'time_origin = 2024-02-28\ntime_unit = "days"'


def keys_of(text):
    return ReadingKeys(**tomllib.loads(text))


@pytest.mark.parametrize(
    ("table", "keys", "times"),
    [
        ("date,a\n2024-02-28,1\n2024-03-01,2", IN_DAYS, [0, 2]),
        ("date,a\n2024-02-28 12:00,1\n2024-03-01 00:00,2", f'{IN_DAYS}\ntimezone = "Asia/Tokyo"', [0.5, 2]),
        ("date,a\n2024-02-28 12:00Z,1", 'time_origin = 2024-02-28T12:00:00+01:00\ntime_unit = "h"', [1]),
        ("date,a\n2024-02-28 00:01,1", "time_origin = 2024-02-28", [60]),
        ("time,a\n09:30,1\n11:00,2", 'time_origin = 32400\ntime_unit = "hours"', [0.5, 2]),
        ("Time (ms),a\n0,1\n250,2", 'time_unit = "seconds"', [0, 0.25]),
        ("time,a\nmin,mg\n0,1\n90,2", 'time_unit = "Hour"', [0, 1.5]),
        ("year,a\n1900,1\n1902,2", "time_origin = 1900", [0, 2]),
    ],
)
def test_times_are_put_on_the_models_clock(write, table, keys, times):
    assert read_series(write("data.csv", table), keys_of(keys)).times.tolist() == pytest.approx(times)


@pytest.mark.parametrize(
    ("table", "keys", "message"),
    [
        ("date,a\n2024-02-28,1", 'time_unit = "days"', "has dates.*time_origin"),
        ("date,a\n2024-02-28,1", "time_origin = 2024", "has dates.*time_origin"),
        ("day,a\n1,1", IN_DAYS, "time_origin is a date"),
        ("time,a\n1,1", 'time_unit = "days"', "does not state the unit"),
        ("time (µs),a\n1,1", 'time_unit = "seconds"', "does not state the unit"),
        ("time (1e-3 s),a\n1,1", 'time_unit = "seconds"', "does not state the unit"),
    ],
)
def test_a_clock_that_can_not_be_converted_is_refused(write, table, keys, message):
    with pytest.raises(InputError, match=message):
        read_series(write("data.csv", table), keys_of(keys))


def test_every_kind_of_source_is_converted(write, tmp_path):
    dates = np.array(["2024-02-29", "2024-03-02"], "datetime64[s]")
    xarray.Dataset({"a": ("time", [1.0, 2.0])}, {"time": dates}).to_netcdf(tmp_path / "data.nc")
    np.savez(tmp_path / "data.npz", time=dates, a=[1.0, 2.0])
    (tmp_path / "folder").mkdir()
    table = write("folder/data.csv", "date,a\n2024-02-29,1\n2024-03-02,2")
    recordings = [read_series(tmp_path / name, keys_of(IN_DAYS)) for name in ("data.nc", "data.npz", "folder")]
    for recording in [*recordings, read_channels({"a": table}, keys_of(IN_DAYS))]:
        assert recording.times.tolist() == recording.samples.time.tolist() == [1, 3]
    assert "in days since 2024-02-28 00:00:00: 2 times from 1 to 3" in describe(recordings[0])[0]


def test_series_with_times_of_their_own_are_converted(write):
    start = datetime.date(2024, 2, 28)
    rows = [f"s{day},{start + datetime.timedelta(day)},1" for day in range(600)]
    recording = read_series(write("data.csv", "\n".join(["subject,date,a", *rows])), keys_of(IN_DAYS))
    assert recording.values.time.tolist() == recording.times.tolist() == list(range(600))
