"""Source files without whatever can't change a function's results: comments, docstrings, and unused definitions."""

import ast
from collections.abc import Collection, Iterator, Mapping

from hpcluq.errors import InputError
from hpcluq.models.code.modules import Source
from hpcluq.section import file_digest

# Code that has one of these names may reach a definition without naming it.
_LOOKUPS = {"globals", "vars", "locals", "eval", "exec", "getattr", "getmembers", "dir", "__dict__", "modules"}
_LOOKUPS |= {"import_module", "__import__", "run_path", "module_from_spec"}
_PURE_CALLS = {"array", "linspace", "arange", "zeros", "ones", "sqrt", "exp", "log"}  # of NumPy and math


def normal_forms(
    sources: Mapping[str, Source], used: Collection[str], entry: tuple[str, int] | None = None
) -> dict[str, str]:
    """Each module's text in a standard form. A file that is not Python is given as its digest.

    `used` are the names that are needed from outside. `entry` is a function that only we call, and how many arguments
    we pass it by position. The order of its others does not matter.
    """
    trees = {}
    forms = {}
    for name, source in sources.items():
        tree = _tree(source)
        if tree:
            trees[name] = tree
        else:
            forms[name] = file_digest(source.content)
    scripts = [tree for name, tree in trees.items() if name.endswith(".py")]
    modules = [tree for tree in trees.values() if tree not in scripts]
    for tree in modules:
        _drop_main_block(tree)
    if not _mentioned(trees.values()) & {"__doc__", "getdoc"}:
        for tree in trees.values():
            _drop_docstrings(tree)
    if not _mentioned(trees.values()) & _LOOKUPS and not _passes_a_module(trees):
        while _drop_unused(modules, _mentioned(trees.values()).union(used)):
            pass
        if entry and entry[0] not in _mentioned(trees.values()):
            _sort_arguments(modules[0], *entry)
    return forms | {name: ast.unparse(tree) for name, tree in trees.items()}


def _tree(source: Source) -> ast.Module | None:
    if not source.is_python:
        return None
    try:
        return source.parse()
    except InputError:
        return None


def _nodes(trees: Collection[ast.Module]) -> Iterator[ast.AST]:
    for tree in trees:
        yield from ast.walk(tree)


def _mentioned(trees: Collection[ast.Module]) -> set[str]:
    """Every name that the code may read, as a variable, an attribute, an import or a string."""
    names = set()
    for node in _nodes(trees):
        match node:
            case (
                ast.Name(name, ast.Load() | ast.Del())
                | ast.AugAssign(ast.Name(name))
                | ast.Attribute(attr=name)
                | ast.alias(name)
                | ast.Constant(str(name))
            ):
                names.add(name)
    return names


def _passes_a_module(trees: Mapping[str, ast.Module]) -> bool:
    """Whether one of these modules is used as a value, as in `solver.run(settings)`, so that all of it may be read."""
    module_names = {part for name in trees for part in name.split(".")}
    nodes = list(_nodes(trees.values()))
    for node in nodes:
        if isinstance(node, ast.alias) and node.asname and node.name.rpartition(".")[2] in module_names:
            module_names.add(node.asname)
    qualifiers = {node.value for node in nodes if isinstance(node, ast.Attribute)}
    callees = {node.func for node in nodes if isinstance(node, ast.Call)}
    values = set(nodes) - qualifiers - callees
    return any(getattr(node, "id", getattr(node, "attr", None)) in module_names for node in values)


def _drop_main_block(tree: ast.Module) -> None:
    for statement in list(tree.body):
        match statement:
            case ast.If(ast.Compare(ast.Name("__name__"), [ast.Eq()], [ast.Constant("__main__")]), orelse=[]):
                tree.body.remove(statement)


def _drop_docstrings(tree: ast.Module) -> None:
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
            node.body = [statement for statement in node.body if not _does_nothing(statement)]


def _does_nothing(statement: ast.stmt) -> bool:
    match statement:
        case ast.Pass() | ast.Expr(ast.Constant()):
            return True
    return False


def _drop_unused(trees: list[ast.Module], needed: set[str]) -> bool:
    """Returns whether anything was dropped, which may have left more unused."""
    dropped = False
    for tree in trees:
        for statement in list(tree.body):
            name = _only_defines(statement)
            if name and name not in needed and not name.startswith("__"):
                tree.body.remove(statement)
                dropped = True
    return dropped


def _only_defines(statement: ast.stmt) -> str | None:
    """The name that a statement binds, if it has no other effect."""
    match statement:
        case ast.FunctionDef(name, arguments, decorator_list=[]) if _is_pure(arguments):
            return name
        case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
            if _is_pure(value):
                return name
    return None


def _is_pure(expression: ast.AST) -> bool:
    for node in ast.walk(expression):
        match node:
            case ast.Call(ast.Attribute(ast.Name("np" | "numpy" | "math"), name), _, []) if name in _PURE_CALLS:
                continue
            case ast.Call() | ast.NamedExpr():
                return False
    return True


def _sort_arguments(tree: ast.Module, name: str, by_position: int) -> None:
    for statement in tree.body:
        if isinstance(statement, ast.FunctionDef) and statement.name == name and not statement.decorator_list:
            signature = statement.args
            if signature.posonlyargs or len(signature.defaults) > len(signature.args) - by_position:
                return
            named = signature.args[by_position:]
            defaults = [None] * (len(named) - len(signature.defaults)) + signature.defaults
            pairs = zip(named + signature.kwonlyargs, defaults + signature.kw_defaults, strict=True)
            ordered = sorted(pairs, key=lambda pair: pair[0].arg)
            signature.args = signature.args[:by_position]
            signature.defaults = []
            signature.kwonlyargs = [argument for argument, _ in ordered]
            signature.kw_defaults = [default for _, default in ordered]
