"""The manual's snippets run, its studies are valid, and its commands exist."""

import re
import shlex
import shutil
import tomllib

import pytest
import typer
from conftest import ROOT, command

from hpcluq import InputError, cli
from hpcluq.cluster.profile import Profile
from hpcluq.study.load import load_study, validate

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SELF_CONTAINED = [page for page in PAGES if page.name != "tutorial.md"]  # It has tests of its own.


def snippets(language):
    found = [
        (page.name, code)
        for page in SELF_CONTAINED
        for code in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)
    ]
    return pytest.mark.parametrize("code", [code for _, code in found], ids=[name for name, _ in found])


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A folder in which the README's first command has been run."""
    shutil.copytree(ROOT / "configs", (folder := tmp_path_factory.mktemp("clone")) / "configs")
    first = re.search(r"bin/hpcluq (run .*)", PAGES[0].read_text())[1]
    command(*first.split(), cwd=folder)
    assert (folder / "results/epidemic/report.html").exists()
    return folder


@snippets("python")
def test_python(code, clone, monkeypatch):
    monkeypatch.chdir(clone)
    exec(code, names := {})
    assert len(names) > 1


def completed(table):
    """A snippet, with the sections that it takes for granted. A [model] without a kind is part of ADCIRC's."""
    needed = {"parameters": {"k": {"distribution": "beta", "a": 1, "b": 1}}, "predicted": {"members": 1}}
    if "model" in table and "kind" not in table["model"]:
        return needed | table | {"model": {"kind": "adcirc", "case": "irene", **table["model"]}}
    if "model" in table:
        return needed | table
    if table.keys() & {"predicted", "design", "transfer"}:
        return table
    return needed | {"model": {"kind": "oscillator", "times": [1]}} | table


@snippets("toml")
def test_toml(code, tmp_path, monkeypatch):
    table = tomllib.loads(code)
    if "walltime" in table:
        assert validate(Profile, table, "The profile").walltime > 0
        return
    monkeypatch.chdir(tmp_path)
    for name in re.findall(r'"([\w.]+\.[a-z][a-z\d]+)(?::\w+)?"', code):
        (tmp_path / name).touch()
    (tmp_path / "irene").mkdir()
    for name in "fort.14", "fort.15", "fort.22":
        shutil.copy(ROOT / f"configs/hurricane.{name}", tmp_path / "irene" / name)
    try:
        load_study(completed(table))
    except InputError as error:
        pytest.fail(str(error))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_commands_and_links():
    commands, seen = typer.main.get_command(cli.app).commands, set()
    for page in PAGES:
        text = page.read_text()
        for name, rest in re.findall(r"(?:^|`|/)hpcluq ([a-z]+)([^`#\n]*)", text, re.M):
            if name in commands:
                seen.add(name)
                options = {option for parameter in commands[name].params for option in parameter.opts}
                assert {word.strip("[]") for word in shlex.split(rest) if word.lstrip("[").startswith("--")} <= options
        for link, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            target = page.parent / link if link else page
            assert target.exists(), link
            assert not anchor or anchor in anchors(target), f"{page.name}: {link}#{anchor}"
    assert seen == commands.keys()
