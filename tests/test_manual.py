"""The manual's snippets run, and it names the keys, options, Python names and variables that the product has."""

import inspect
import re
import shlex
import shutil
import tomllib
import typing
from operator import attrgetter

import pytest
import typer
from conftest import ROOT, command, run, shipped
from manual import WORD, Page, assert_store_is_documented, quoted, stored_variables

import hpcluq
from hpcluq import InputError, cli
from hpcluq.cluster.profile import Profile
from hpcluq.section import Section
from hpcluq.study.load import load_study, validate
from hpcluq.study.schema import Study

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SELF_CONTAINED = [page for page in PAGES if page.name != "tutorial.md"]  # It has tests of its own.
# A key belongs on the page of the first of these that starts the name of the module which declares it.
HOMES = {
    "hpcluq.cluster": "clusters.md",
    "hpcluq.design": "design.md",
    "hpcluq.forecast": "forecast.md",
    "hpcluq.inversion.rounds": "few-runs.md",
    "hpcluq.models.adcirc": "adcirc.md",
    "hpcluq.models.distributions": "study.md",
    "hpcluq.models.programs": "programs.md",
    "hpcluq.models": "models.md",
    "hpcluq.monitoring": "forecast.md",
    "hpcluq.readers": "data.md",
    "hpcluq.sensitivity": "forecast.md",
    "hpcluq.transfer": "transfer.md",
    "hpcluq": "study.md",
}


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


def sections_in(annotation):
    if inspect.isclass(annotation) and issubclass(annotation, Section):
        annotation.model_rebuild()
        yield annotation
        inner = [field.annotation for field in annotation.model_fields.values()]
    else:
        inner = typing.get_args(annotation)
    for part in inner:
        yield from sections_in(part)


def home_of(section, key):
    declaring = next(base for base in section.__mro__ if key in inspect.get_annotations(base))
    return next(page for package, page in HOMES.items() if declaring.__module__.startswith(package))


@pytest.fixture(scope="module")
def sections():
    return {*sections_in(Study), *sections_in(Profile)}


@pytest.mark.parametrize("page", sorted(set(HOMES.values())))
def test_every_key_is_on_its_page(sections, page):
    keys = {key for section in sections for key in section.model_fields if home_of(section, key) == page}
    assert keys
    assert keys - Page(page).code == set()


def stated_default(row):
    """The value in its Default cell, or None if that is in words."""
    try:
        text = re.sub(r"(?<=\d),(?=\d{3})", "", row.get("Default", "")).strip("`")
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return None


@pytest.mark.parametrize("page", sorted(set(HOMES.values())))
def test_every_key_in_a_table_exists_with_that_default(sections, page):
    of_the_page = [section for section in sections if page in (home_of(section, key) for key in section.model_fields)]
    rows = list(Page(page).rows("Key"))
    assert rows
    for row in rows:
        for key in quoted(row[""]):
            defaults = [section.model_fields[key].default for section in of_the_page if key in section.model_fields]
            assert defaults, f"There is no key {key}."
            is_worked_out = None in defaults
            assert is_worked_out or stated_default(row) in (None, *defaults), key


def test_every_option_is_in_the_reference():
    commands = typer.main.get_command(cli.app).commands.values()
    parameters = [parameter for command in commands for parameter in command.params]
    spellings = {(parameter.secondary_opts or parameter.opts)[0] for parameter in parameters}
    options = {spelling for spelling in spellings if spelling.startswith("--")}
    assert set(re.findall(r"(?<![\w|-])--[a-z-]*[a-z]", Page("study.md").text)) == options


def arguments_of(function):
    parameters = inspect.signature(function).parameters.values()
    return [(parameter.name, parameter.kind, parameter.default) for parameter in parameters if parameter.name != "self"]


def test_every_python_name_is_in_the_reference_with_its_arguments():
    text = Page("python.md").text
    assert set(re.findall(r"`hpcluq\.(\w+)`", text)) == set(hpcluq.__all__)
    calls = dict(re.findall(r"`([\w.]+)\(([^`]*)\)`", text))
    assert {f"LUQ.{name}" for name in vars(hpcluq.LUQ) if not name.startswith("_")} <= calls.keys()
    for name, arguments in calls.items():
        stated = eval(f"lambda {arguments}: None")
        assert arguments_of(stated) == arguments_of(attrgetter(name)(hpcluq)), name


def test_every_variable_is_in_the_reference(clone, monkeypatch):
    """The tutorial's tests, and the export's, check the groups of the other analyses."""
    monkeypatch.chdir(clone / "configs")
    run(shipped("epidemic", inversion={"windows": 2}, monitoring={"noise": 10}), clone / "more")
    assert_store_is_documented(clone / "more")


def test_every_variable_in_the_reference_is_in_the_source():
    source = " ".join(path.read_text() for path in (ROOT / "hpcluq").rglob("*.py"))
    stems = {name.strip("*_").removesuffix("_by_time") for names in stored_variables().values() for name in names}
    words = set(WORD.findall(source))
    assert {stem for stem in stems if WORD.fullmatch(stem)} - words == set()
