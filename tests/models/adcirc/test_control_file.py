import f90nml
import pytest
from hypothesis import given
from hypothesis import strategies as st
from models.adcirc.cases import control, inlet, load_model, make_case, member_files

from hpcluq import InputError
from hpcluq.models.adcirc.edits import edit_control
from hpcluq.models.adcirc.fort15 import parse_control
from hpcluq.models.adcirc.namelists import read_group, with_group_values

ROUGHNESS = "surface_directional_effective_roughness_length"


def without_comments(text):
    return "".join(line.partition("!")[0] + "\n" for line in text.splitlines())


@pytest.mark.parametrize("name", ["inlet", "manning", "hurricane"])
def test_every_labelled_line_is_found_without_its_label(name):
    labelled = control(name).splitlines()
    parsed = parse_control(without_comments(control(name)))
    assert parsed.obstacle is None
    for setting in "IHOT", "NWS", "STATIM", "RNDAY", "CF", "ANGINN", "NOUTE", "NSTAV", "NOUTGV", "NHSTAR", "ITITER":
        assert f"! {setting}" in labelled[parsed.records[setting].line]


@given(
    attributes=st.integers(0, 3),
    tau0=st.sampled_from(["0.005", "-5\n0.005 0.2"]),
    wind=st.sampled_from([(0, ""), (300, "600"), (-12, "900"), (12312, "900 600 3600"), (20, "2020 1 1 0 1 0.9 1")]),
    tides=st.integers(0, 2),
    flux=st.sampled_from(["", "0", "1\nQ\n0 1 0\nQ\n1.5 0\n1.5 0", "1\nQ\n0 1 0\nQ\n1 0 1 0\n1 0 1 0"]),
    gap=st.sampled_from(["\n", " a remark with no mark, 1 2\n", "\t! 3 4\n"]),
)
def test_a_file_is_followed_whatever_lines_its_settings_add(attributes, tau0, wind, tides, flux, gap):
    nws, wind_line = wind
    met = ["0 0 0 0"] if nws % 100 else []
    lines = [
        *["1 2", "3", "1", "1", "0", "0", "2", "511112", "1", "2", "1", "1", str(attributes), *["name"] * attributes],
        *["1", "1", str(nws), "3", "9.81", tau0, "2.D0", "0", "0", wind_line, "31.5", "1,2,3,4", ".35 .3 .35"],
        *["0.1 0 0 0.1", "-80 30", "0.001", "-0.2", "0", "1", "K1", "1 1 1 1 1", str(tides), *["M2", "1 1 0"] * tides],
        *["2N2", "0.1 20", "0.1 30", "0.1 40"] * tides,
        *["110", flux, "-1 0 99 7", "2", "-80 30", "-81 30", "0 0 0 0", "-4", *met, *["0"] * len(met)],
        *["0 0 0 0", "0 0 0 0", *met, "1", "M2", "1 1 0", "0 0 0 0", "0 0 0 0", "5 43200", "1 0 1e-7 25"],
    ]
    parsed = parse_control(gap.join(filter(None, lines)))
    assert parsed.obstacle is None
    values = [parsed.number(name) for name in ("DTDP", "RNDAY", "DRAMPINTFLUX", "NSPOOLE", "NHSINC", "ITMAX")]
    assert values == [2, 31.5, 4, 7, 43200, 25]
    assert (len(parsed.stations), len(parsed.attributes)) == (2, attributes)


def test_an_edit_changes_its_own_values_and_nothing_else():
    text = without_comments(control()).replace("30.0  ", "{{ 2 * step }}")
    edited = edit_control(text, {"NSPOOLE": "{{ every + 1 }}", "noute": -1, "RNDAY": 2, "B00": "0.5 0.15", "DT": 3})
    changed = [new.strip() for old, new in zip(text.split("\n"), edited.split("\n"), strict=True) if old != new]
    assert changed == ["3", "2", "0.35 0.5 0.15", "-1 0.0 1.0 {{ every + 1 }}"]


def test_a_name_counts_before_a_stale_comment_and_a_comment_serves_where_no_name_does():
    text = control().replace("! STATIM", "! RNDAY").replace("! RNDAY: eight", "! eight")
    edited = parse_control(edit_control(text, {"RNDAY": 2, "shelf": "1 2"}))
    assert (edited.number("STATIM"), edited.number("RNDAY"), edited.stations[1]) == (0, 2, " 1 2 ! shelf")


@pytest.mark.parametrize(
    ("edit", "message"), [({"RNDAYS": 1}, "Did you mean 'RNDAY'"), ({"C00": "1 2"}, "too many values.*A00 B00 C00")]
)
def test_bad_edits(edit, message):
    with pytest.raises(InputError, match=message):
        edit_control(control(), edit)


@pytest.mark.parametrize(
    "group",
    [
        "&metControl rhoAir=1.1, DragLawString='a/b!' /",
        '  &METCONTROL ! it\'s / here\n rhoair = 1.1D0\n ! rhoAir = 9\n DragLawString = "a/b!"\n&end',
        "$metControl rhoAir=1.1 WindDragLimit=1 DragLawString='a/b!' $end",
    ],
)
def test_a_namelist_keeps_its_other_keys_and_its_neighbours(group):
    before, after = "Tom's & Ann's run\n! &metControl rhoAir=7 /\n", "\n&other rhoAir=3 /\n"
    text = with_group_values(before + group + after, "metControl", {"WindDragLimit": 0.002})
    assert text.startswith(before)
    assert text.endswith(after)
    written = f90nml.reads(text.removeprefix(before))["metControl"]
    assert dict(written) == {"rhoair": 1.1, "winddraglimit": 0.002, "draglawstring": "a/b!"}


def test_a_namelist_that_is_not_closed_is_refused():
    with pytest.raises(InputError, match="no closing"):
        read_group("&metControl rhoAir=1.1\n&other a=1 /\n", "metControl")


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ({"NWP": f"1\n{ROUGHNESS}\n"}, ROUGHNESS),
        ({"NWS": 312, "WTIMINC": "3600 600"}, "wave model"),
        ({"end": "&metControl DragLawString='Powell' /\n"}, "asks for Powell"),
        ({"NWS": 5}, "NWS = 5. To vary the drag's slope"),
    ],
)
def test_a_slope_that_rescaling_would_get_wrong_is_refused(tmp_path, lines, message):
    text = control(**{"NWS": 12, **lines}).replace("\n ! NWP", "")
    case = {"case": make_case(tmp_path, fort15=text, fort22="1\n0\n1\n")}
    with pytest.raises(InputError, match=message):
        member_files(case, slope=0.05)
    if "end" not in lines:
        assert read_group(member_files(case, cap=0.002)["fort.15"], "metControl")["WindDragLimit"] == 0.002


def test_a_template_may_use_the_names_cap_and_slope_for_itself(tmp_path):
    text = control("hurricane", CF="{{ cap }}", ESLM="{{ slope }}")
    files = member_files({"case": make_case(tmp_path, "hurricane", fort15=text)}, cap=0.003, slope=7.0)
    assert files["fort.15"] == control("hurricane", CF=0.003, ESLM=7.0)


@pytest.mark.parametrize(
    ("lines", "parameters", "fault"),
    [
        ({}, ["slope", "cap"], None),
        ({"STATIM": 0.01, "RNDAY": 0.3}, ["slope"], "STATIM"),
        ({"end": "&metControl rhoAir=1.15 /\n"}, ["slope"], "rhoAir"),
        ({"end": "&metControl WindDragLimit=0.002 /\n"}, ["slope"], "WindDragLimit"),
        ({"end": "&metControl WindDragLimit=0.002 /\n"}, ["cap"], None),
        ({"NWS": 12}, ["slope"], None),
        ({"NWS": 12, "end": "&metControl WindDragLimit=0.002 /\n"}, ["slope"], None),
        ({"NWS": 12, "end": "&metControl rhoAir=1.15 /\n"}, ["cap"], "rhoAir"),
        ({"NWS": 12, "end": "&metControl rhoAir=1.15 /\n"}, ["other"], None),
        ({"NWS": 12, "end": "! &metControl /\n"}, ["slope"], "does not read"),
        ({"NWS": 12, "IHOT": 68, "NHSTAR": "1 10"}, ["other"], "overwrite"),
        ({"NWS": 12, "IHOT": 68}, ["other"], None),
    ],
)
def test_only_members_that_were_wrong_are_outdated(write, lines, parameters, fault):
    model = inlet(control=write("fort.15", control(**lines)), links=[write("fort.68", "")])
    if "NWS" in lines:
        del model["wind"]
    said = load_model(model).former_fault(dict.fromkeys(parameters, 0.05))
    assert said is None if fault is None else fault in said
