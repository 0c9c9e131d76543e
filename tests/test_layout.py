"""Imports point down the table in docs/contributing.md, and the mathematics stays apart from the plumbing."""

import ast
import subprocess
import sys

from conftest import ROOT

PACKAGE = ROOT / "hpcluq"
SUBJECTS = {"inversion", "forecast", "sensitivity", "monitoring", "design", "transfer"}
ROWS = [
    {"__main__"},
    {"cli", "luq"},
    {"report"},
    {"study"},
    SUBJECTS,
    {"emulator"},
    {"analysis"},
    {"ensemble"},
    {"models"},
    {"engine", "display"},
    {"store", "cluster", "readers"},
    {"numerics"},
    {"section"},
    {"errors"},
]
DEPTH = {name: depth for depth, row in enumerate(ROWS) for name in row}
SOURCES = [
    path
    for path in PACKAGE.rglob("*.py")
    if path != PACKAGE / "__init__.py" and "configs" not in path.relative_to(PACKAGE).parts
]


def package_of(path):
    return path.relative_to(PACKAGE).parts[0].removesuffix(".py")


def imports(path):
    """Each imported name's dotted path, as a list, wherever in the file it is imported."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def own_imports(path):
    return [parts[1:] for parts in imports(path) if parts[0] == "hpcluq" and parts[1] != "__version__"]


def is_mathematics(parts):
    return parts[0] == "numerics" or "maths" in parts


def test_imports_point_down_and_never_along_a_row():
    wrong = [
        (path.relative_to(PACKAGE).as_posix(), parts[0])
        for path in SOURCES
        for parts in own_imports(path)
        if parts[0] != package_of(path) and DEPTH[parts[0]] <= DEPTH[package_of(path)]
    ]
    assert wrong == []


def test_the_mathematics_imports_no_store_cluster_or_settings():
    mathematics = [path for path in SOURCES if is_mathematics(path.relative_to(PACKAGE).parts)]
    assert len(mathematics) > 30
    for path in mathematics:
        assert all(is_mathematics(parts) or parts[0] == "errors" for parts in own_imports(path)), path
        assert not {parts[0] for parts in imports(path)} & {"zarr", "xarray", "pandas", "pydantic", "matplotlib"}, path


def test_only_the_cluster_package_knows_dask_or_mpi():
    users = {
        package_of(path)
        for path in SOURCES
        if {parts[0] for parts in imports(path)} & {"dask", "distributed", "mpi4py"}
        and path != PACKAGE / "study/api.py"  # It names Dask's client in an annotation.
    }
    assert users == {"cluster"}


def test_the_runner_and_the_report_import_no_analysis():
    naming = {
        path.relative_to(PACKAGE).as_posix()
        for path in SOURCES
        for parts in own_imports(path)
        if parts[0] in SUBJECTS - {package_of(path)}
    }
    assert naming == {"luq.py"}


def test_validating_a_study_imports_no_compiler():
    studies = [str(path) for path in (ROOT / "configs").glob("*.toml") if path.stem != "shinnecock"]
    probe = f"""
import sys
from hpcluq.study.load import load_study
print(len([load_study(path) for path in {studies}]), sorted({{"numba", "matplotlib"}} & set(sys.modules)))
"""
    printed = subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True, check=True).stdout
    assert printed.strip() == f"{len(studies)} []"
