"""No files import each other in a circle, at the top of a file or inside a function."""

import ast
import graphlib
from pathlib import Path

import pytest

import cvxclass

PACKAGE = Path(cvxclass.__file__).parent


def imported(node):
    """Dotted names that running this code may import. Annotations alone import nothing."""
    match node:
        case ast.If(test=ast.Name("TYPE_CHECKING")):
            return
        case ast.Import():
            yield from (alias.name for alias in node.names)
        case ast.ImportFrom(module=str(module)):
            yield from (f"{module}.{alias.name}" for alias in node.names)
    for child in ast.iter_child_nodes(node):
        yield from imported(child)


def require_no_circle(sources):
    def module(name):
        return name if name in sources else name.rpartition(".")[0]

    graph = {k: set(map(module, imported(ast.parse(text)))) - {k} for k, text in sources.items()}
    graphlib.TopologicalSorter(graph).prepare()


def test_no_files_import_each_other_in_a_circle():
    sources = {}
    for path in PACKAGE.rglob("*.py"):
        name = ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
        sources[name.removesuffix(".__init__")] = path.read_text(encoding="utf-8")
    assert "cvxclass.engine.solve" in sources
    require_no_circle(sources)


def test_a_circle_through_a_function_is_found():
    with pytest.raises(graphlib.CycleError):
        require_no_circle({"p.a": "from p.b import x", "p.b": "def f():\n    from p import a"})
