"""The reference folder's faulty files. Each kind has an invented twin in the other tests."""

import tomllib

import numpy as np
import pytest
from conftest import ROOT

from hpcluq import InputError
from hpcluq.ensemble.recorded import read_recorded
from hpcluq.ensemble.section import ObservedSection

CASES = ROOT.parent / "shared/faults/files"
NAN = np.nan
HOURS = 3600 * np.arange(8)

pytestmark = pytest.mark.skipif(not CASES.exists(), reason="needs the sample files in ../shared")


def read(case, ensemble="predicted"):
    table = tomllib.loads((CASES / case / "study.toml").read_text())[ensemble]
    return read_recorded(ensemble, ObservedSection.model_validate(table, context=CASES / case), ["rate"])


def at(date):
    return np.datetime64(date, "s").astype(float)


@pytest.mark.parametrize(
    ("case", "times", "values"),
    [
        ("am_pm_clock", [41400, 43200, 46800], [0.1, 0.2, 0.4]),
        ("compact_dates", at("2021-01-30") + 24 * HOURS[:3], [1.5, 2.5, 3.5]),
        ("gesla_layout", at("2011-03-01") + HOURS, [1.0, 1.1, 1.2, 1.3, 1.4, 1.5, 1.6, 1.7]),
        ("gmt_header_shifted", at("2021-06-01") + HOURS[:2] / 10, [1.1, 1.2]),
        ("headerless_pick", HOURS[:3], [1.2, 1.43, 1.73]),
        ("logger_hash_column", at("2021-06-14T18") + HOURS[:3] / 2, [11.5, 11.7, 11.9]),
        ("ndbc_layout", at("2021-03-01") + HOURS[:3], [0.9, NAN, 1.2]),
        ("netcdf_noleap", at("2000-01-01") + 24 * HOURS[:4], [1, 2, 3, 4]),
        ("netcdf_point_lat_lon", [0, 1, 2, 3], [1, 2, 3, 4]),
        ("nonmem_dot", [1], [2.5, 2.7]),
        ("openfoam_vector_probe", [0.1, 0.2, 0.3, 0.4, 0.5], [[u, 0.2, 0] for u in (1.1, 1.2, 1.3, 1.4, 1.5)]),
        ("pandas_numbered_members", at("2021-01-01") + 24 * HOURS[:3], [1.1, 0.9, 0.5, 1.2, 0.8, 0.4, 1.3, 0.7, 0.3]),
        ("temperature_column_as_time", [0, 30, 60, 90], [301.5, 296.25, 294.0, 293.5]),
        ("time_and_T_refused", [0, 30, 60], [301.5, 296.25, 294.0]),
        ("xlsx_na_cell", [0, 1, 2, 3], [1.5, NAN, 2.5, 3.5]),
        ("zone_column_ignored", at("2021-06-01T04") + HOURS[:3] / 4, [2.5, 2.65, 2.8]),
    ],
)
def test_times_and_values(case, times, values):
    recording = read(case).recording
    assert recording.times.tolist() == list(times)
    np.testing.assert_array_equal(recording.series.ravel(), np.ravel(values))


@pytest.mark.parametrize(
    ("case", "first", "gaps"),
    [("pandas_index_as_time", 0, 0), ("repeated_header", 0, 0), ("sentinel_values", 0, 8), ("nonmem_dose_rows", 1, 0)],
)
def test_untidy_observations_are_the_clean_ones(case, first, gaps):
    clean = read("control_clean", "observed").recording
    untidy = read(case, "observed").recording
    measured = np.isfinite(untidy.series)
    assert untidy.times.tolist() == clean.times[first:].tolist()
    assert (~measured).sum() == gaps
    assert untidy.series[measured].tolist() == clean.series[:, first:][measured].tolist()


def test_names():
    assert read("table_ids_ignored").parameters[1, 0] == 1.8593
    assert read("label_case_splits_series", "observed").recording.labels == ["Alder", "Birch"]


@pytest.mark.parametrize(
    ("case", "message"),
    [("clock_past_midnight", "passed midnight"), ("json_download", "JSON"), ("uhslc_layout", "several columns")],
)
def test_refusals(case, message):
    with pytest.raises(InputError, match=message):
        read(case)
