"""Imports run one way: the command line, tables, models, inputs, the core."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import gramian

ROOT = Path(gramian.__file__).parent
FILES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in ROOT.rglob("*.py")
}
# From the bottom up. A package stands for its modules, and any other module is among the models.
LAYERS = [
    {"_arrays", "_dask", "_design", "_errors", "_frames", "_inputs", "_keys", "_layout"},
    {"models"},
    {"_tables"},
    {"_loading", "gramian"},
    {"cli", "__main__"},
]


def imports(path):
    """The package's own modules that a file imports, within functions too."""
    found = set()
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            for name in (f"{node.module}.{alias.name}" for alias in node.names):
                found.add(name if name in (*FILES, "gramian._core") else node.module)
    return found & FILES.keys()


def layer(module):
    name = module.removeprefix("gramian.").partition(".")[0]
    return next((k for k, names in enumerate(LAYERS) if name in names), 1)


def test_no_module_imports_from_a_layer_above():
    edges = [(module, other) for module, path in FILES.items() for other in imports(path)]
    assert ("gramian._model", "gramian._plot") in edges
    assert [(module, other) for module, other in edges if layer(other) > layer(module)] == []


def test_no_imports_form_a_cycle():
    graph = {module: imports(path) for module, path in FILES.items()}
    assert set(TopologicalSorter(graph).static_order()) == FILES.keys()
