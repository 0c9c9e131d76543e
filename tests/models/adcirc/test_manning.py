import numpy as np
import pytest
from models.adcirc.cases import CONFIGS, control, load_model, make_case, member_files

from hpcluq import InputError
from hpcluq.models.adcirc.fort15 import parse_control

NAME = "mannings_n_at_sea_floor"
LABEL, X, Y, DEPTH = np.loadtxt(CONFIGS / "inlet.fort.14", skiprows=2, max_rows=315).T
OTHER = "bridge_pilings_friction_parameters"
FORT13 = f"""Two attributes
315 ! nodes
2
{NAME}
unitless
1
2.0D-2
{OTHER}
mixed
4
0 0 0 0
{OTHER}
1
7 1.5 2 3 4
{NAME}
3
1 0.050000001
2, 0.05
300 0.1
"""
OWN = np.where(LABEL <= 2, 0.05, np.where(LABEL == 300, 0.1, 0.02))


def manning_in(text):
    _, declared, listed = (part.splitlines() for part in text.split(f"{NAME}\n"))
    values = np.full(315, float(declared[2]))
    assert int(listed[0]) == len(listed) - 1
    for node, value in map(str.split, listed[1:]):
        values[int(node) - 1] = float(value)
    return values


@pytest.fixture
def case(tmp_path):
    return make_case(tmp_path / "case", "manning", fort13=FORT13)


@pytest.mark.parametrize(
    ("conditions", "selected"),
    [
        ({}, LABEL > 0),
        ({"was": 0.05}, LABEL <= 2),
        ({"was": [0.03, 0.1]}, OWN > 0.02),
        ({"depth": [6, 9]}, (DEPTH >= 6) & (DEPTH <= 9)),
        ({"polygon": [[-1, -1], [5500, -1], [-1, 5500]]}, X + Y < 5500),
        ({"was": 0.02, "depth": [16, 99]}, (X == 0) & (LABEL > 2)),
        ({"nodes": "# marsh\n3, 4\n300\n"}, np.isin(LABEL, [3, 4, 300])),
    ],
)
def test_a_region_changes_its_own_nodes_alone(case, write, conditions, selected):
    if "nodes" in conditions:
        conditions = {"nodes": write("nodes.txt", conditions["nodes"])}
    for key, expected in ("n", 0.07), ("factor", 0.07 * OWN):
        text = member_files({"case": case, "manning": [{key: "value", **conditions}]}, value=0.07)["fort.13"]
        np.testing.assert_allclose(manning_in(text), np.where(selected, expected, OWN), rtol=1e-7)
        assert text.startswith(f"Two attributes\n315\n2\n{OTHER}\nmixed\n4\n0 0 0 0\n")
        assert f"{OTHER}\n1\n7 1.5 2 3 4\n" in text


def test_a_case_without_mannings_n_is_given_it(tmp_path):
    regions = [{"n": 0.02}, {"n": "deep", "depth": [10, 99]}, {"factor": "all"}]
    files = member_files({"case": make_case(tmp_path), "manning": regions}, deep=0.01, all=2.0)
    np.testing.assert_allclose(manning_in(files["fort.13"]), np.where(DEPTH >= 10, 0.02, 0.04))
    parsed = parse_control(files["fort.15"])
    assert (parsed.attributes, parsed.obstacle) == ([NAME], None)


def test_the_fingerprint_follows_the_users_fort13_and_list_of_nodes(case, write):
    model = {"case": case, "manning": [{"n": "value", "nodes": write("nodes.txt", "1")}]}
    fingerprints = [load_model(model).fingerprint()]
    for path, text in (case / "fort.13", FORT13.replace("0.1", "0.2")), (case.parent / "nodes.txt", "2"):
        path.write_text(text)
        fingerprints.append(load_model(model).fingerprint())
    assert fingerprints[0] != fingerprints[1] != fingerprints[2]


@pytest.mark.parametrize(
    ("region", "files", "message"),
    [
        ({"n": "valeu"}, {}, "Did you mean 'value'"),
        ({"n": -0.01}, {}, "must be positive"),
        ({"n": 1, "factor": 1}, {}, "either n or factor"),
        ({"n": 1, "was": 0.03}, {}, "has no nodes.*0.02, 0.05"),
        ({"n": 1, "polygon": [[-80, 30], [-81, 30], [-81, 31]]}, {}, "has no nodes.*x = 0 to 24000"),
        ({"n": 1}, {"fort13": FORT13.replace("315 !", "316 !")}, "not a whole fort.13"),
        ({"n": 1}, {"fort13": FORT13.removesuffix("300 0.1\n")}, "not a whole fort.13"),
        ({"n": 1, "depth": [9, 99]}, {"fort13": "none\n315\n0\n"}, "leaves 211 nodes without"),
        ({"n": 1}, {"fort15": control("manning", NOLIBF=0)}, "NOLIBF = 1"),
        ({"n": 1}, {"fort15": control("manning", end="&subgridControl level0=T /")}, "lookup table"),
        ({"n": 1}, {"fort15": control("manning").replace(NAME, "chezy_friction_coefficient_at_sea_floor")}, "chezy"),
    ],
)
def test_bad_regions(tmp_path, region, files, message):
    case = make_case(tmp_path, "manning", **{"fort13": FORT13, **files})
    with pytest.raises(InputError, match=message):
        member_files({"case": case, "manning": [region]}, value=0.03)
