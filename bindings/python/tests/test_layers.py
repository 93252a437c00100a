"""The package's modules import each other in one direction only."""

import ast
import graphlib

import pytest
from support import ROOT


def find_imported_modules(source):
    """Yields the sibling modules that `source` imports, in any scope or under TYPE_CHECKING."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom):
            parent = f"bobbin.{node.module or ''}".rstrip(".") if node.level else node.module
            paths = [f"{parent}.{alias.name}" for alias in node.names]
        else:
            paths = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        for package, *modules in (path.split(".") for path in paths):
            if package == "bobbin":
                yield modules[0] if modules else "__init__"


def sort_modules(sources):
    """Returns the module names with dependencies first. Raises CycleError on an import cycle."""
    graph = {
        name: {
            module if module in sources else "__init__" for module in find_imported_modules(text)
        }
        for name, text in sources.items()
    }
    return list(graphlib.TopologicalSorter(graph).static_order())


def test_package_has_no_import_cycle():
    paths = (ROOT / "bindings/python/bobbin").glob("*.py")
    order = sort_modules({path.stem: path.read_text() for path in paths})
    assert (order[0], order[-1]) == ("_library", "__init__")


@pytest.mark.parametrize(
    "statement",
    [
        "from . import first",
        "if TYPE_CHECKING:\n    from .first import Name",
        "def load():\n    import bobbin.first",
        "from bobbin import Name",
    ],
)
def test_cycle_is_detected_through_each_import_form(statement):
    sources = {"__init__": "from .first import Name", "first": "from . import second"}
    with pytest.raises(graphlib.CycleError):
        sort_modules({**sources, "second": statement})
