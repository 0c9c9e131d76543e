"""A member's series equals that of a run which is set up directly, in another way and with none of the product's code.

Each case has a twin that needs no ADCIRC. It checks that the member gets the input that gave that agreement, and that
ADCIRC's output for it is read rightly. `HPCLUQ_RECORD=1 pytest` records the twins anew.
"""

import json
import os
import re
import shutil
import subprocess
import tarfile
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from conftest import DATA
from models.adcirc.cases import CONFIGS, NODES, control, load_model, make_case, member_files, real, records, run_members

TWINS = DATA / "adcirc_twins.tar.xz"
HOURS = np.array([0, 2, 4, 6, 8])
SPEEDS = np.array([0, 12, 14, 34, 34])
SPIN_UP_STEPS = 480  # four hours


@dataclass
class Case:
    model: dict
    parameters: dict
    direct: dict  # the arguments of make_case
    spin_up: dict | None = None  # a run that leaves the model's `case` a fort.67
    before_direct: str = "true"
    records: int | None = None  # the member's, if it has fewer than the direct run
    outside: list = field(default_factory=list)


def at_every_node(eastward):
    return "".join(f"{node} {value} 0 10.326198\n" for value in eastward for node in range(1, NODES + 1))


def speeds():
    """One a minute, from the start of the run."""
    return np.interp(np.arange(485) / 60, HOURS, SPEEDS)


def wind_table(path, first_hour=0, day=0):
    rows = [f"{86400 * day + 3600 * h},{u},0\n" for h, u in zip(HOURS, SPEEDS, strict=True) if h >= first_hour]
    path.write_text("time,u,v\n" + "".join(rows))
    return path


def uniform_wind(folder, day=0, namelist="", parameters=(("slope", 0.067),), direct_namelist=None):
    """Directly, ADCIRC is given the wind's velocity, and applies its own drag law."""
    times = {"STATIM": day, "WTIMINC": 60, "NOUTE": "1 0 9 20"}
    case = make_case(folder / "case", fort15=control(**times, end=namelist))
    direct = {"fort15": control(**times, NWS=5, end=direct_namelist or namelist), "fort22": at_every_node(speeds())}
    return Case({"case": case, "wind": wind_table(folder / "wind.csv", day=day)}, dict(parameters), direct)


def hot_start(folder, day=0, nws=2):
    """The direct run never stops. The member takes over half way, and has no wind for the time before."""
    case = uniform_wind(folder, day)
    times = {"STATIM": day, "WTIMINC": 60, "NOUTE": "1 0 9 20", "NRAMP": 0}
    # After a hot start ADCIRC's records fall on other steps, so the direct run records every one.
    case.direct["fort15"] = control(**times | {"NOUTE": "1 0 9 1"}, NWS=5)
    case.spin_up = case.direct | {"fort15": control(**times, NWS=5, RNDAY=0.17, NHSTAR=f"1 {SPIN_UP_STEPS}")}
    (folder / "case/fort.15").write_text(control(**times, NWS=nws, IHOT=67, RNDAY=day + 0.33334, NHSTAR="1 60"))
    wind_table(folder / "wind.csv", first_hour=4, day=day)
    case.records = 23
    return case


def hot_start_with_statim(folder):
    """ADCIRC starts its scheme anew from such a checkpoint, which moves the water by a centimetre. So the direct run
    is hot-started too."""
    case = hot_start(folder, day=1)
    lines = {"STATIM": 1, "WTIMINC": 60, "NOUTE": "-1 0 9 1", "NRAMP": 0, "IHOT": 67, "RNDAY": 1.33334}
    case.direct = {"fort15": control(**lines, NWS=-5), "fort22": at_every_node(speeds()[240:])}
    case.before_direct = "cp ../case/fort.67 ."
    return case


def in_degrees():
    lines = (CONFIGS / "inlet.fort.14").read_text().splitlines()
    lines[2:317] = [f"{n} {float(x) / 111e3} {float(y) / 111e3} {h}" for n, x, y, h in map(str.split, lines[2:317])]
    return "\n".join([*lines, ""])


def oceanweather(folder, namelist, air_density):
    """Directly, ADCIRC is given the stress."""

    def geographic(**lines):
        text = control(ICS=2, NOUTE="1 0 9 20", **lines)
        return re.sub(r"(\d+).0 6200.0", lambda station: f"{int(station[1]) / 111e3} 0.055", text)

    pressure = velocity = f"{'Oceanweather WIN/PRE Format':55}2018010100     2018010109\n"
    for hour in range(10):
        header = f"iLat=   2iLong=   2DX=2.0000DY=2.0000SWLat=-1.00000SWLon= -1.0000DT=201801010{hour}00\n"
        pressure += header + f"{1013:10.4f}" * 4 + "\n"
        velocity += header + f"{np.interp(hour, HOURS, SPEEDS) / 2:10.4f}" * 4 + "\n" + f"{0:10.4f}" * 4 + "\n"
    owi = {"fort22": "1\n0\n2.0\n", "fort221": pressure, "fort222": velocity}
    case = make_case(folder / "case", fort14=in_degrees(), fort15=geographic(NWS=12, WTIMINC=3600, end=namelist), **owi)
    stress = air_density / 1000 * np.minimum(0.001 * (0.75 + 0.1 * speeds()), 0.003) * speeds() ** 2
    direct = {"fort14": in_degrees(), "fort15": geographic(WTIMINC=60), "fort22": at_every_node(stress)}
    return Case({"case": case}, {"slope": 0.1, "cap": 0.003}, direct)


def manning(folder):
    box = [[8500, 3500], [14500, 3500], [14500, 8500], [8500, 8500]]
    regions = [{"n": "grass", "was": 0.05}, {"factor": "inlet", "polygon": box}]
    rows = []
    for line in (CONFIGS / "manning.fort.14").read_text().splitlines()[2:317]:
        node, x, y, _ = map(float, line.split())
        n = 0.12 if x >= 14000 else 0.02
        rows.append(f"{node:.0f} {n * 2.5 if 8500 < x < 14500 and 3500 < y < 8500 else n}\n")
    name = "mannings_n_at_sea_floor"
    direct = {"name": "manning", "fort13": f"\n315\n1\n{name}\n1\n1\n1\n{name}\n315\n{''.join(rows)}"}
    case = make_case(folder / "case", "manning")
    return Case({"case": case, "manning": regions}, {"grass": 0.12, "inlet": 2.5}, direct)


def northward_storm(west=840, wind=80, pressure=973, size=1):
    isotachs = [(round(speed * wind / 80), radius * size) for speed, radius in [(40, 100), (60, 40)]]
    return "".join(
        f"AL, 99, 202009{1 + k // 4:02}{6 * (k % 4):02},   , BEST,{6 * k:4},{256 + 5 * k:4}N,{west:5}W,{wind:4},"
        f"{pressure:5}, HU,{speed:4}, NEQ,{f'{radius:5.0f},' * 4} 1013,{200 * size:5.0f},{20 * size:4.0f},"
        "   0,   0,   L,   0,    ,   0,   0,   INVENTED\n"
        for k in range(10)
        for speed, radius in isotachs
    )


def hurricane(folder, nws=8):
    """A storm that heads north moves east by 0.3 degrees, as 29.5 km is at these latitudes."""
    lines = {"NWS": nws, "YYYY": "2020 09 01 00 1 0.9 1"}
    case = make_case(folder / "case", "hurricane", fort15=control("hurricane", **lines), fort22=northward_storm())
    direct = {
        "name": "hurricane",
        "fort15": control("hurricane", **lines, end="&metControl WindDragLimit=0.002 /\n"),
        "fort22": northward_storm(west=837, wind=92, pressure=963, size=1.5),
    }
    track = {"across": "shift", "wind": "strength", "pressure": 1.25, "radius": "size"}
    parameters = {"shift": 29.5, "strength": 1.15, "size": 1.5, "cap": 0.002}
    fit = {8: "true", 20: "aswip -n 20 -m 4 -z 2 && mv NWS_20_fort.22 fort.22"}[nws]
    return Case({"case": case, "track": track}, parameters, direct, before_direct=fit)


def station_outside(folder):
    case = uniform_wind(folder)
    text = (folder / "case/fort.15").read_text().replace("5500.0 6200.0", "-9500.0 6200.0")
    (folder / "case/fort.15").write_text(text)
    case.model["edit"] = {"NFOVER": 1, "NSCREEN": 1000}
    case.outside = [1]
    return case


COMMENTED = "! &metControl WindDragLimit=0.001, rhoAir=9 /\n"
OWN = "&metControl ! it's ours / not theirs\n  rhoair = 1.15D0,\n  WindDragLimit = 2.D-3 DragLawString='Garratt'\n/\n"
CASES = {
    "cold": partial(
        uniform_wind,
        namelist=COMMENTED,
        parameters={"cap": 0.0025},
        direct_namelist="&metControl WindDragLimit=0.0025 /\n",
    ),
    "own_namelist": partial(uniform_wind, namelist=COMMENTED + OWN),
    "statim": partial(uniform_wind, day=1),
    "hot": hot_start,
    "hot_with_negative_nws": partial(hot_start, nws=-2),
    "hot_with_statim": hot_start_with_statim,
    "rescaled_with_commented_namelist": partial(oceanweather, namelist=COMMENTED, air_density=1.293),
    "rescaled_with_own_namelist": partial(oceanweather, namelist=COMMENTED + OWN, air_density=1.15),
    "manning": manning,
    "holland": hurricane,
    "asymmetric_vortex": partial(hurricane, nws=20),
    "station_outside": station_outside,
}


def run_directly(folder, arguments, before="true"):
    subprocess.run(
        f"{before} && adcirc", shell=True, cwd=make_case(folder, **arguments), check=True, capture_output=True
    )
    return folder


def assert_agrees(case, times, series, direct):
    truth = records(direct)
    assert len(times) == (case.records or len(truth))
    expected = np.array([truth[time] for time in np.round(times, 3).tolist()])
    expected[expected == -99999] = np.nan
    assert np.nanmax(expected) - np.nanmin(expected) > 0.5
    expected[:, case.outside] = np.nan
    np.testing.assert_allclose(series, expected, atol=0.001, rtol=0)
    print(f"Largest difference: {1000 * np.nanmax(abs(series - expected)):.4f} mm")


def sampled_input(case):
    """Of a long file, some thousand lines."""
    files = {name: text.splitlines() for name, text in member_files(case.model, **case.parameters).items()}
    return {name: lines[:: 1 + len(lines) // 1000] for name, lines in files.items() if name != "run.sh"}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    folder = tmp_path_factory.mktemp("twins")
    if TWINS.exists():
        with tarfile.open(TWINS) as archive:
            archive.extractall(folder, filter="data")
    yield folder
    if "HPCLUQ_RECORD" in os.environ:
        with tarfile.open(TWINS, "w:xz") as archive:
            for twin in sorted(folder.iterdir()):
                archive.add(twin, twin.name)


def record(twin: Path, case, member, direct):
    shutil.rmtree(twin, ignore_errors=True)
    twin.mkdir()
    (twin / "input.json").write_text(json.dumps(sampled_input(case)))
    shutil.copyfile(direct / "fort.61", twin / "direct.61")
    for name in "fort.15", "fort.61", "stdout.log", "stderr.log":
        shutil.copyfile(member / name, twin / name)
    if case.spin_up:
        shutil.copyfile(case.model["case"] / "fort.67", twin / "fort.67")


@real
@pytest.mark.parametrize("name", CASES)
def test_real_member_equals_a_direct_run(tmp_path, twins, name):
    case = CASES[name](tmp_path)
    if "aswip" in case.before_direct and not shutil.which("aswip"):
        pytest.skip("needs aswip")
    if case.spin_up:  # The user's folder holds all that the spin-up wrote.
        for path in run_directly(tmp_path / "spin_up", case.spin_up).iterdir():
            if not (case.model["case"] / path.name).exists():
                shutil.copy(path, case.model["case"])
    direct = run_directly(tmp_path / "direct", case.direct, case.before_direct)
    before = contents(case.model["case"])
    predicted = run_members(tmp_path, case.model, **case.parameters)["predicted"]
    assert_agrees(case, predicted.time.to_numpy(), predicted.series[0].to_numpy(), direct / "fort.61")
    assert contents(case.model["case"]) == before
    if "HPCLUQ_RECORD" in os.environ:
        record(twins / name, case, tmp_path / "out/members/predicted/000000", direct)


@pytest.mark.parametrize("name", CASES)
def test_recorded_member_equals_a_direct_run(tmp_path, twins, name):
    case = CASES[name](tmp_path)
    if case.spin_up:
        shutil.copy(twins / name / "fort.67", case.model["case"])
    assert sampled_input(case) == json.loads((twins / name / "input.json").read_text())
    output = load_model(case.model).read(twins / name)
    assert_agrees(case, output.times, output.series, twins / name / "direct.61")
