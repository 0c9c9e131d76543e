from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from models.adcirc.cases import CONFIGS, control, make_case, member_files

from hpcluq import InputError
from hpcluq.models.adcirc.best_track import read_best_track
from hpcluq.models.adcirc.track import Track

SHIPPED = (CONFIGS / "hurricane.fort.22").read_text()


def changed(folder, text=SHIPPED, **track):
    """The member's track as fields, which are cut at commas and not by columns."""
    files = member_files({"case": make_case(folder, "hurricane", fort22=text), "track": track})
    return np.array([[field.strip() for field in line.split(",")] for line in files["fort.22"].splitlines()])


def place(line):
    """A unit vector from the earth's centre."""
    fields = [field.strip() for field in line.split(",")[6:8]]
    north, east = (np.radians(int(field[:-1]) / (10 if field[-1] in "NE" else -10)) for field in fields)
    return np.array([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)])


def storm_through(places):
    def spelt(tenths, hemispheres):
        return f"{abs(tenths)}{hemispheres[tenths < 0]}"

    rest = SHIPPED.splitlines()[0][46:]
    return "".join(
        f"AL, 99, 2020090{day}00,   , BEST,   0,{spelt(north, 'NS'):>5},{spelt(east, 'EW'):>6}{rest}\n"
        for day, (north, east) in enumerate(places, 1)
    )


def test_no_change_gives_the_users_own_file(tmp_path):
    assert member_files({"case": make_case(tmp_path, "hurricane"), "track": {}})["fort.22"] == SHIPPED


@given(
    start=st.tuples(st.integers(-450, 450), st.sampled_from([-1795, -800, -3, 1300, 1795])),
    step=st.tuples(st.integers(-12, 12), st.integers(-12, 12)).filter(lambda step: np.hypot(*step) > 4),
    across=st.floats(-150, 150),
    along=st.floats(-150, 150),
)
def test_shifts_are_right_on_the_sphere(tmp_path_factory, start, step, across, along):
    places = [(start[0] + k * step[0], (start[1] + k * step[1] + 1800) % 3600 - 1800) for k in range(3)]
    path = tmp_path_factory.getbasetemp() / "track"
    path.write_text(storm_through(places))
    before, middle, after = map(place, path.read_text().splitlines())
    moved = place(Track(across=across, along=along).fort22(read_best_track(path), {}).splitlines()[1])
    ahead = (after - before) / np.linalg.norm(after - before)
    shift = 6371 * (moved - middle)
    # Rounding to a tenth of a degree moves a fix by up to 8 km, and the earth's curve by up to 4.
    np.testing.assert_allclose([shift @ np.cross(ahead, middle), shift @ ahead], [across, along], atol=12)


def test_a_stalled_storm_keeps_its_heading(tmp_path):
    text = storm_through([(100, -800), (110, -800), (110, -800), (110, -800), (120, -800)])
    assert changed(tmp_path, text, across=55)[:, 7].tolist() == ["795W"] * 5


def test_factors_scale_their_own_columns(tmp_path):
    own = changed(tmp_path)
    fields = changed(tmp_path, wind=1.2, pressure=2, radius=0.6)
    wind, radii = [8, 11], [13, 14, 15, 16, 18, 19]
    np.testing.assert_allclose(fields[:, wind].astype(int), 1.2 * own[:, wind].astype(int), atol=0.5)
    np.testing.assert_allclose(fields[:, radii].astype(int), 0.6 * own[:, radii].astype(int), atol=0.5)
    np.testing.assert_array_equal(1013 - fields[:, 9].astype(int), 2 * (1013 - own[:, 9].astype(int)))
    np.testing.assert_array_equal(np.delete(fields, [9, *wind, *radii], 1), np.delete(own, [9, *wind, *radii], 1))


def test_changes_grow_over_a_forecast_whose_lines_share_a_date(tmp_path):
    line = SHIPPED.splitlines(keepends=True)[0]
    text = line + "".join(line.replace("BEST,   0", f"OFCL,{lead:4}") for lead in (0, 12, 12, 24, 48, 72))
    grow = [datetime(2020, 9, 1, tzinfo=UTC), datetime(2020, 9, 3, tzinfo=UTC)]
    assert changed(tmp_path, text, radius=3, grow=grow)[:, 19].astype(int).tolist() == [20, 20, 30, 30, 40, 60, 60]


@pytest.mark.parametrize(
    ("track", "files", "message"),
    [
        ({"wind": "strength"}, {}, "wind names 'strength'"),
        ({"radius": 0}, {}, "must be positive"),
        ({"radius": 100}, {}, "too large"),
        ({"grow": [2, 1]}, {}, "earlier first"),
        ({}, {"fort22": SHIPPED.replace(" ", "")}, "Line 1 .* columns that ADCIRC reads"),
        ({}, {"fort22": SHIPPED.splitlines()[0]}, "two times or more"),
        ({}, {"fort15": control()}, "needs NWS = 8, 19 or 20"),
    ],
)
def test_bad_tracks(tmp_path, track, files, message):
    with pytest.raises(InputError, match=message):
        member_files({"case": make_case(tmp_path, "hurricane", **files), "track": track})


def test_a_script_that_would_leave_the_vortex_stale_is_refused(tmp_path, write):
    case = make_case(tmp_path / "case", "hurricane", fort15=control("hurricane", NWS=19))
    assert "\naswip -n 19 -m 2 -z 1\n" in member_files({"case": case, "track": {}})["run.sh"]
    with pytest.raises(InputError, match="must run aswip"):
        member_files({"case": case, "track": {}, "script": write("run.sh", "adcirc")})
