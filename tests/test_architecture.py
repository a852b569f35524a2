import ast
import doctest
import importlib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SOURCES = sorted(
    path for part in ("tasks", "analysis", "sweeps") for path in (ROOT / part).rglob("*.py")
)


def importers(*modules):
    """The source files that import any of `modules`, or anything inside them."""
    found = set()
    for path in SOURCES:
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [f"{getattr(node, 'module', '')}.{a.name}.".lstrip(".") for a in node.names]
                if any(name.startswith(f"{module}.") for name in names for module in modules):
                    found.add(path.relative_to(ROOT).as_posix())
    return found


@pytest.mark.parametrize(
    ("modules", "allowed"),
    [
        (["ray"], "sweeps/cluster/"),
        (["hydra", "omegaconf"], "sweeps/config.py"),
        (["zarr"], "sweeps/store/"),
        (["ratesweep.sweeps"], "sweeps/"),
        (["ratesweep.analysis"], ("analysis/", "sweeps/")),
        (["ratesweep.tasks.lingam", "ratesweep.tasks.rgg"], ("tasks/", "sweeps/data/")),
    ],
)
def test_imports_run_one_way(modules, allowed):
    found = importers(*modules)
    assert found
    assert all(path.startswith(allowed) for path in found), found


@pytest.mark.parametrize(
    "path", [p for p in SOURCES if ">>>" in p.read_text()], ids=lambda p: p.stem
)
def test_docstring_examples(path):
    module = importlib.import_module(
        ".".join(["ratesweep", *path.relative_to(ROOT).with_suffix("").parts])
    )
    assert doctest.testmod(module).failed == 0
