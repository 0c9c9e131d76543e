import ast

from conftest import ROOT

LAYERS = [
    {"cli", "report", "luq"},
    {"study"},
    {"stages"},
    {"models"},
    {"store", "cluster", "readers"},
    {"numerics"},
    {"section", "errors"},
]
DEPTH = {name: depth for depth, layer in enumerate(LAYERS) for name in layer}


def imports(package):
    for path in [*(ROOT / "hpcluq").glob(f"{package}/**/*.py"), *(ROOT / "hpcluq").glob(f"{package}.py")]:
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                for name in [node.module] if isinstance(node, ast.ImportFrom) else [a.name for a in node.names]:
                    yield path.name, name.split(".")


def test_imports_point_down():
    upward = [
        (package, file, parts)
        for package in DEPTH
        for file, parts in imports(package)
        if parts[0] == "hpcluq" and parts[1:] and DEPTH[parts[1]] < DEPTH[package]
    ]
    assert upward == []


def test_stages_and_numerics_know_nothing_of_dask_or_mpi():
    used = {parts[0] for package in ("stages", "numerics") for _, parts in imports(package)}
    assert not used & {"dask", "distributed", "mpi4py"}
    assert not {parts[0] for _, parts in imports("numerics")} & {"zarr", "pydantic"}
