"""Which edits change the digest of a user's code, and which leave it alone."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from ratesweep.sweeps.spec.fingerprint import fingerprint
from ratesweep.sweeps.spec.usercode import Importer

from studies import edit

STUDY = '''
import functools
from dataclasses import dataclass, field
from typing import NamedTuple, TypedDict

import helper

LIMIT = 3


def unrelated():
    return 7


class Pair(NamedTuple):
    low: float
    high: float = 2.5


class Settings(TypedDict):
    depth: int


@dataclass(frozen=True)
class Window:
    """Bounds."""

    left: int
    right: int
    weights: list = field(default_factory=lambda: [0.25])


class Counter:
    """Counts."""

    start: int = 4
    if LIMIT:
        step: int = 1

    def __init__(self):
        self.total, self.calls, self.name = self.start, 0, "c"


@functools.cache
def shrink(x: float, by: float) -> float:
    return max(x, by) if x > by else by


def local():
    class Inner:
        """Inside."""

        def size(self):
            return 6

    return Inner().size()


@dataclass(frozen=True)
class Experiment:
    """Draws."""

    n: int
    table: list = field(init=False, default_factory=lambda: [0.75])

    def __eq__(self, other):
        return True

    def sample(self, rng):
        """Samples."""
        import late

        data = [x * x for x in range(self.n)][1:5]
        first, last = sorted([data[0], data[-1]])
        if first in {"a", "b", "c"} or first < last:
            first = shrink(first, last) + helper.used(LIMIT) + 1000
        return first, Pair(0.0), Settings(depth=1), Counter().total, local(), late.Late.value

    def score(self, estimate, truth):
        return {"width": Window(0, 1).right}
'''

HELPER = """
def used(x):
    return x + 1


def unused():
    return 2
"""

LATE = """
class Late:
    value = 8
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("study.py").write_text(STUDY)
    Path("helper.py").write_text(HELPER)
    Path("late.py").write_text(LATE)


def digest():
    with Importer([Path.cwd()]) as importer:
        return fingerprint(importer.resolve("experiment", "study.Experiment"))


HARMLESS = {
    "a line at the top": ("study.py", "import functools", "# A comment.\nimport functools"),
    "300 lines at the top": ("study.py", "import functools", "\n" * 300 + "import functools"),
    "a line in a late import": ("late.py", "class", "# A comment.\nclass"),
    "a class's docstring": ("study.py", "Draws.", "Other words."),
    "no docstring on a class": ("study.py", '"""Counts."""', ""),
    "a method's docstring": ("study.py", "Samples.", "Other words."),
    "no docstring on a method": ("study.py", '"""Samples."""', ""),
    "a local class's docstring": ("study.py", "Inside.", "Other words."),
    "no docstring on a local class": ("study.py", '"""Inside."""', ""),
    "a comment in a call": ("study.py", "max(x, by)", "max(x,  # A comment.\n by)"),
    "a wrapped comprehension": ("study.py", "x * x for", "x * x\n for"),
    "a wrapped assignment": ("study.py", "first, last =", "(first,\n last) ="),
    "a function's annotation": ("study.py", "x: float, by: float", "x: Missing, by"),
    "a new annotation": ("study.py", "sample(self, rng)", "sample(self, rng: object)"),
    "a class's annotation": ("study.py", "start: int", "start: Missing"),
    "no annotation on a member": ("study.py", "start: int", "start"),
    "a conditional annotation": ("study.py", "step: int", "step: float"),
    "a NamedTuple's annotation": ("study.py", "low: float", "low: int"),
    "a TypedDict's annotation": ("study.py", "depth: int", "depth: float"),
    "a dataclass's annotation": ("study.py", "left: int", "left: Missing"),
    "a dataclass's docstring": ("study.py", "Bounds.", "Other words."),
    "a new field": ("study.py", "    n: int", "    n: int\n    shift: float = 0.0"),
    "an unrelated function": ("study.py", "return 7", "return 9"),
    "an unused helper": ("helper.py", "return 2", "return 9"),
}

REAL = {
    "a global": ("study.py", "LIMIT = 3", "LIMIT = 4"),
    "a small integer": ("study.py", "data[0]", "data[1]"),
    "an integer made a float": ("study.py", "depth=1", "depth=1.0"),
    "a large integer": ("study.py", "1000", "1001"),
    "the end of a slice": ("study.py", "[1:5]", "[1:6]"),
    "the step of a slice": ("study.py", "[1:5]", "[1:5:2]"),
    "a set": ("study.py", '"b", "c"', '"b", "d"'),
    "an operator": ("study.py", "x * x", "x + x"),
    "a comparison": ("study.py", "first < last", "first <= last"),
    "the order of arguments": ("study.py", "shrink(first, last)", "shrink(last, first)"),
    "the order of assignment": ("study.py", "first, last =", "last, first ="),
    "a function of the module": ("study.py", "max(x, by)", "min(x, by)"),
    "a class's member": ("study.py", "int = 4", "int = 5"),
    "a NamedTuple's default": ("study.py", "2.5", "3.5"),
    "the order of fields": ("study.py", "left: int\n    right", "right: int\n    left"),
    "a field's factory": ("study.py", "0.25", "0.5"),
    "a factory in the experiment": ("study.py", "0.75", "0.5"),
    "a method that dataclass could make": ("study.py", "return True", "return False"),
    "a local class": ("study.py", "return 6", "return 9"),
    "a helper": ("helper.py", "x + 1", "x + 2"),
    "a late import": ("late.py", "8", "9"),
}


@pytest.mark.parametrize("name", HARMLESS)
def test_an_edit_that_changes_no_result_leaves_the_digest(name):
    before = digest()
    edit(*HARMLESS[name])
    assert digest() == before


@pytest.mark.parametrize("first_line", ["", "from __future__ import annotations"])
@pytest.mark.parametrize("name", REAL)
def test_a_real_edit_changes_the_digest(name, first_line):
    Path("study.py").write_text(first_line + STUDY)
    before = digest()
    edit(*REAL[name])
    assert digest() != before


def test_where_a_jump_leads_counts():
    def inside(x, y):
        if x:
            print(x, y)
            print(y, x)
        return y

    def outside(x, y):
        if x:
            print(x, y)
        print(y, x)
        return y

    assert fingerprint(inside) != fingerprint(outside)


def test_what_a_try_covers_counts():
    def both(x):
        try:
            x.first()
            x.second()
        except ValueError:
            return

    def second_alone(x):
        x.first()
        try:
            x.second()
        except ValueError:
            return

    assert fingerprint(both) != fingerprint(second_alone)


def test_a_definition_and_its_folder_may_move(monkeypatch):
    before = digest()
    counter = STUDY[STUDY.index("class Counter") : STUDY.index("@functools.cache")]
    Path("study.py").write_text(STUDY.replace(counter, "") + counter)
    assert digest() == before
    Path("moved").mkdir()
    for file in list(Path.cwd().glob("*.py")):
        file.move_into("moved")
    monkeypatch.chdir("moved")
    assert digest() == before


def test_running_code_or_reading_its_annotations_leaves_the_digest():
    with Importer([Path.cwd()]) as importer:
        experiment = importer.resolve("experiment", "study.Experiment")
        before = fingerprint(experiment)
        for _ in range(5000):  # enough for Python to specialise the bytecode
            experiment(n=10).sample(None)
        assert importer.resolve("class", "study.Counter").__annotations__
        assert fingerprint(experiment) == before


@pytest.mark.parametrize("hash_seed", ["1", "2"])
def test_every_process_gives_the_same_digest(hash_seed):
    script = (
        "import study; from ratesweep.sweeps.spec.fingerprint import fingerprint; "
        "print(fingerprint(study.Experiment))"
    )
    environment = os.environ | {"PYTHONHASHSEED": hash_seed}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert printed.strip() == digest()


@pytest.mark.skipif(sys.version_info[:2] != (3, 14), reason="each version has its own bytecode")
def test_the_digest_that_stores_hold_is_pinned():
    def estimator(data, rng, share=0.1):
        if len(data) > 2:
            return data[1:].mean() * share
        return 0.0

    assert fingerprint(estimator) == "cf1745069565fd77 (Python 3.14)"
