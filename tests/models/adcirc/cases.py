"""Small ADCIRC cases, and the models that take them."""

import re
import shutil

import pandas as pd
import pytest
from conftest import ROOT, run

from hpcluq.study.load import load_study

CONFIGS = ROOT / "configs"
NODES = 315
real = pytest.mark.skipif(not shutil.which("adcirc"), reason="needs adcirc; its recorded runs are replayed instead")


def inlet(**model):
    files = {"mesh": "inlet.fort.14", "control": "inlet.fort.15", "wind": "inlet.wind.csv"}
    settings = {"kind": "adcirc", **{key: CONFIGS / name for key, name in files.items()}, **model}
    return {key: value for key, value in settings.items() if value is not None}


def control(name="inlet", end="", **lines):
    """A shipped fort.15 with other values on the lines that have these labels, and more text at its end."""
    text = (CONFIGS / f"{name}.fort.15").read_text()
    for label, values in lines.items():
        text, count = re.subn(rf"(?m)^.*(?=! {label}\b)", f"{values} ", text)
        assert count == 1, label
    return text + end


def make_case(folder, name="inlet", **files):
    """A folder with a shipped study's ADCIRC files. `fort15="..."` gives fort.15 that text."""
    folder.mkdir(parents=True, exist_ok=True)
    for path in CONFIGS.glob(f"{name}.fort.*"):
        shutil.copyfile(path, folder / path.name.removeprefix(f"{name}."))
    for key, text in files.items():
        (folder / key.replace("fort", "fort.")).write_text(text)
    return folder


def load_model(model):
    return load_study({"model": {"kind": "adcirc", **model}, "predicted": {"table": CONFIGS / "inlet.wind.csv"}}).model


def member_files(model, **parameters):
    model = load_model(model)
    model.check(parameters)
    return model.files(model.template_values(parameters, 0, "predicted"))


def run_members(folder, model, **parameters):
    """Each parameter is a number, or a list with one for each member."""
    folder.mkdir(exist_ok=True)
    pd.DataFrame({name: pd.Series(values) for name, values in parameters.items()}).to_csv(folder / "p.csv", index=False)
    return run({"model": {"kind": "adcirc", **model}, "predicted": {"table": folder / "p.csv"}}, folder / "out")


def records(path):
    """A text fort.61 with a header, as each time's values. It is read line by line."""
    rows = [line.split() for line in path.read_text().splitlines()[1:]]
    size = int(rows[0][1]) + 1
    return {float(rows[i][0]): [float(row[1]) for row in rows[i + 1 : i + size]] for i in range(1, len(rows), size)}
