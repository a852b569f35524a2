"""Annotations that cannot be evaluated, which Python allows, do not stop a sweep."""

import subprocess
import sys
from pathlib import Path

import pytest

from ratesweep.sweeps import InputError
from ratesweep.sweeps.spec import loading
from ratesweep.tasks.blocks import run_trial

from studies import edit

SOURCE = """
import abc
import functools
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple, TypedDict, get_args

import numpy as np

if TYPE_CHECKING:
    from numpy.random import Generator
    from numpy.typing import NDArray

LOCK = threading.Lock()  # a global that cannot be shipped, and that no trial needs

type Data = NDArray[np.float64]
type Tree[T] = list[Tree[T]] | T
type Side = Literal["left", "right"]


@dataclass(frozen=True)
class Location:
    n: int
    kind: Kind = "a"
    metrics = ("error",)

    def sample(self, rng: Generator) -> tuple[NDArray, float]:
        return rng.normal(size=self.n), 0.0

    def score(self, estimate: float, truth: Later) -> dict[str, Later]:
        return {"error": estimate - truth}


Kind = Literal["a", "b"]


class Later:
    weight: float = 1.0


@dataclass
class Model(abc.ABC):
    scale: float = 1.0
    start: NDArray | None = None

    @functools.cached_property
    def twice(self) -> NDArray:
        return 2 * self.scale

    @staticmethod
    def centre(data: NDArray) -> Model:
        return data.mean()


class Pair(NamedTuple):
    data: NDArray


class Settings(TypedDict):
    data: NDArray


@functools.cache
def cached(x: NDArray):
    return x


@functools.singledispatch
def dispatched(x: NDArray):
    return x


@np.vectorize
def vectorized(x: NDArray):
    return x


def decorate(function):
    @functools.wraps(function)
    def wrapper(*arguments, **keywords):
        return function(*arguments, **keywords)

    return wrapper


def plain(data: NDArray, rng: Generator, *, shift: np.Nothing = 1.0) -> Later | None:
    return data.mean() + shift


@decorate
def decorated(data: NDArray):
    return data.mean()


def with_helpers(data):
    return vectorized(dispatched(cached(Settings(data=Pair(data).data)["data"].mean())))[()]


def with_model(data: NDArray, *, model: Model):
    return model.centre(data) * model.twice


def with_aliases(data: Data, tree: Tree[int] = 0):
    return data.mean() + len(get_args(Side.__value__))


def generic[T: NDArray, **P, *Ts](data: T, call: Callable[P, tuple[*Ts]] = None):
    return data.mean()


def introspecting(data):
    return len(Later.__annotations__)
"""

SWEEP = """
experiment: typed.Location
estimators:
  - typed.plain
  - typed.decorated
  - typed.with_helpers
  - {_target_: typed.with_model, model: {_target_: typed.Model, scale: 3}}
  - typed.with_aliases
  - typed.generic
  - typed.introspecting
grid: {n: 5}
trials: 1
"""

WORKER = """
import pickle, sys
from ratesweep.tasks.blocks import run_trial
study = pickle.load(sys.stdin.buffer)
for index in range(len(study.estimators)):
    print(run_trial(study, index, {"n": 5, "kind": "a"}, 0)["error"])
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("typed.py").write_text(SOURCE)
    Path("sweep.yaml").write_text(SWEEP)


def test_a_process_without_the_file_gives_the_same_numbers():
    sweep = loading.load("sweep.yaml", [])
    with sweep.opened() as study:
        expected = [
            run_trial(study, index, sweep.grid.cell(0), 0)["error"]
            for index in range(len(sweep.labels))
        ]
    Path("typed.py").unlink()
    printed = subprocess.check_output([sys.executable, "-c", WORKER], input=sweep.shipped)
    assert list(map(float, printed.split())) == expected


def test_an_object_in_vary_is_labelled_by_its_arguments():
    class Model:
        def __init__(self, scale: Missing = 1):  # noqa: F821
            self.scale = scale

    entry = {"_target_": "typed.with_model", "vary": {"model": [Model(2)]}}
    sweep = {"experiment": "typed.Location", "estimators": [entry], "grid": {"n": 5}}
    assert loading.load(sweep, []).labels == ["with_model[model=Model(scale=2)]"]


def test_a_parameters_type_may_be_defined_after_the_experiment():
    assert loading.load("sweep.yaml", ["grid.kind=b"]).grid.axes["kind"] == ["b"]
    with pytest.raises(InputError, match="Unknown kind 'c'"):
        loading.load("sweep.yaml", ["grid.kind=c"])


def test_a_parameter_whose_type_does_not_exist_is_refused():
    edit("typed.py", "kind: Kind", "kind: NDArray")
    with pytest.raises(InputError, match=r"type of Location\.kind cannot be resolved.*NDArray"):
        loading.load("sweep.yaml", [])


def test_an_annotation_that_python_cannot_read_in_any_form_is_refused():
    edit("typed.py", "-> Later | None", '-> "Later" | None')
    with pytest.raises(InputError, match=r"signature of plain cannot be read.*typed\.py, line"):
        loading.load("sweep.yaml", [])


def test_a_refusal_shows_the_annotations_as_they_were_written():
    with pytest.raises(InputError, match=r"with_model\(data: NDArray, \*, model: typed\.Model\)"):
        loading.load("sweep.yaml", ["~estimators.3.model"])
