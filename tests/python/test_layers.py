"""A folder depends only on those below it in the tables of docs/architecture.md."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

import gramian

PROJECT = Path(__file__).parents[2]
PACKAGE = Path(gramian.__file__).parent
MODULES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}
SOURCES = PROJECT / "cpp" / "src"


def documented(parent):
    """The folders of `parent` as the architecture page lists them, from the top down."""
    page = (PROJECT / "docs" / "architecture.md").read_text(encoding="utf-8")
    return re.findall(rf"^\| `{parent}/(\w+)` \|", page, re.M)


def imports(path):
    """The package's own modules that a file imports, within functions too."""
    found = set()
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            for name in (f"{node.module}.{alias.name}" for alias in node.names):
                found.add(name if name in (*MODULES, "gramian._core") else node.module)
    return found & MODULES.keys()


def upwards(edges, order):
    """The edges, between paths, that lead from a folder to one above it."""
    depth = {folder: k for k, folder in enumerate(order)}
    inner = [edge for edge in edges if all(path.parts[0] in depth for path in edge)]
    assert inner
    return [(a, b) for a, b in inner if depth[b.parts[0]] < depth[a.parts[0]]]


def test_every_folder_is_documented():
    packages = {path.parent.name for path in PACKAGE.glob("*/__init__.py")}
    assert packages == set(documented("python/gramian"))
    assert {path.name for path in SOURCES.iterdir() if path.is_dir()} == set(documented("cpp/src"))


def test_few_modules_are_in_no_folder():
    assert len([*PACKAGE.glob("*.py"), *PACKAGE.glob("*.pyi")]) <= 6


def test_no_import_runs_upwards():
    edges = [
        (path.relative_to(PACKAGE), MODULES[other].relative_to(PACKAGE))
        for path in MODULES.values()
        for other in imports(path)
    ]
    assert upwards(edges, documented("python/gramian")) == []


def test_no_imports_form_a_cycle():
    graph = {module: imports(path) for module, path in MODULES.items()}
    assert set(TopologicalSorter(graph).static_order()) == MODULES.keys()


def test_no_include_runs_upwards():
    edges = [
        (path.relative_to(SOURCES), Path(header))
        for path in SOURCES.rglob("*.?pp")
        for header in re.findall(r'^#include "(.+)"', path.read_text(encoding="utf-8"), re.M)
    ]
    assert upwards(edges, documented("cpp/src")) == []
