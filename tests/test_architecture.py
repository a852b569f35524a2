import ast
import doctest
import importlib
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SOURCES = sorted(
    path for part in ("tasks", "analysis", "sweeps") for path in (ROOT / part).rglob("*.py")
)


LAYERS = ["cli", "run", "designs", "executors", "spec", "store", "tabular"]
"""The folders of `sweeps`, from the top. Each may import only those after it."""


def imported_by(path):
    """Return the full names that a file imports, anywhere in it."""
    names = set()
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            names |= {f"{node.module}.{alias.name}" for alias in node.names}
    return names


IMPORTS = {path.relative_to(ROOT).as_posix(): imported_by(path) for path in SOURCES}


def importers(*modules):
    """Return the source files that import any of `modules`, or anything inside them."""
    prefixes = tuple(f"{module}." for module in modules)
    return [
        path
        for path, names in IMPORTS.items()
        if any(f"{name}.".startswith(prefixes) for name in names)
    ]


@pytest.mark.parametrize(
    ("modules", "allowed"),
    [
        (["ray"], "sweeps/executors/cluster/"),
        (["hydra", "omegaconf"], "sweeps/spec/"),
        (["zarr"], "sweeps/store/"),
        (["ratesweep.sweeps"], "sweeps/"),
        (["ratesweep.analysis"], ("analysis/", "sweeps/")),
        (["ratesweep.tasks.lingam", "ratesweep.tasks.rgg"], ("tasks/", "sweeps/cli/")),
    ],
)
def test_a_library_or_a_part_is_imported_only_where_it_belongs(modules, allowed):
    paths = importers(*modules)
    assert paths
    assert [path for path in paths if not path.startswith(allowed)] == []


@pytest.mark.parametrize("layer", LAYERS)
def test_no_layer_is_imported_from_below(layer):
    below = tuple(f"sweeps/{lower}/" for lower in LAYERS[LAYERS.index(layer) + 1 :])
    paths = importers(f"ratesweep.sweeps.{layer}")
    assert paths
    assert [path for path in paths if path.startswith(below)] == []


def test_every_folder_of_sweeps_is_a_layer():
    folders = {path.split("/")[1] for path in IMPORTS if re.match(r"sweeps/\w+/", path)}
    assert folders == set(LAYERS)


def test_no_layer_goes_through_the_public_functions_of_sweeps():
    allowed = tuple(f"ratesweep.sweeps.{layer}." for layer in LAYERS)
    for path, names in IMPORTS.items():
        if path.startswith(tuple(f"sweeps/{layer}/" for layer in LAYERS[1:])):
            of_sweeps = [name for name in names if name.startswith("ratesweep.sweeps")]
            assert [name for name in of_sweeps if not name.startswith(allowed)] == [], path


def test_the_private_names_of_ray_are_in_one_file():
    is_private = re.compile(r"ray(\.\w+)*\._").match
    paths = [path for path, names in IMPORTS.items() if any(map(is_private, names))]
    assert paths == ["sweeps/executors/cluster/private.py"]


@pytest.mark.parametrize("part", ["sweeps", "analysis"])
def test_a_part_has_few_loose_modules(part):
    assert len(list((ROOT / part).glob("*.py"))) <= 8


@pytest.mark.parametrize(
    "path", [p for p in SOURCES if ">>>" in p.read_text()], ids=lambda p: p.stem
)
def test_docstring_examples(path):
    module = importlib.import_module(
        ".".join(["ratesweep", *path.relative_to(ROOT).with_suffix("").parts])
    )
    assert doctest.testmod(module).failed == 0
