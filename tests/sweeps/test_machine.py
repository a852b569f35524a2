"""The store against a dict, under any order of growth, writes, kills and changes of layout."""

import tempfile
from dataclasses import replace
from itertools import product
from unittest import mock

import numpy as np
import xarray as xr
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from ratesweep import analysis, sweeps
from ratesweep.sweeps.store import editor, folder, local, shapes
from ratesweep.sweeps.store.identity import Definition, Identity
from ratesweep.sweeps.store.request import Extent, Request, Space
from ratesweep.sweeps.store.writer import writing
from ratesweep.tasks.outcomes import Outcomes


class Killed(BaseException):
    pass


def some(*values):
    return st.lists(st.sampled_from(values), min_size=1, max_size=3, unique=True)


def value(label, n, x, trial):
    """Return a trial's metric, or NaN for a failure."""
    return np.nan if (n + trial) % 11 == 0 else ord(label) + n * 1e3 + x * 1e6 + trial / 1e3


class Store(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.directory = tempfile.TemporaryDirectory()
        self.path = f"{self.directory.name}/store"
        self.identity = Identity("Test", 0, {"n": "int"}, ["m"], "", {})
        self.sure = set()  # the trials that the store must hold
        self.possible = set()  # and those that it may, after a kill
        self.patches = [
            mock.patch.multiple(shapes, _MOST_SLOTS=256, _ROOMY_SLOTS=64),
            mock.patch.object(editor, "_RECHUNK_FROM", 3),
            mock.patch.object(local, "_SYNCS_AT_ONCE", 1),
        ]
        for patch in self.patches:
            patch.start()

    def teardown(self):
        for patch in self.patches:
            patch.stop()
        self.directory.cleanup()

    @precondition(lambda self: "x" not in self.identity.parameters)
    @rule()
    def add_a_field(self):
        self.identity = replace(
            self.identity, parameters={"n": "int", "x": "float"}, defaults={"x": 0.0}
        )

    @rule(
        labels=some("a", "b", "c"),
        sizes=some(1, 2, 3, 5, 8, 13),
        xs=some(0.0, 1.0, 2.0),
        trials=st.sampled_from([1, 3, 65, 130]),
        redo=st.booleans(),
        writes=st.none() | st.integers(0, 60),
    )
    def run(self, labels, sizes, xs, trials, redo, writes):
        """Run a grid, which is killed after `writes` files if it writes that many."""
        axes = {"n": sizes} | ({"x": xs} if self.identity.defaults else {})
        space, extent = Space(labels, axes), Extent({"estimator": labels, **axes}, trials)
        cells = np.arange(np.prod(space.shape))
        counts = np.full((len(labels), len(cells)), trials)
        request = Request(space, cells, counts, np.zeros(len(cells)), {})
        identity = replace(
            self.identity, estimators={k: Definition(code="", options={}) for k in labels}
        )
        asked = set(product(labels, sizes, axes.get("x", [0.0]), range(trials)))
        redone = labels[:1] if redo else []
        self.sure = {key for key in self.sure if key[0] not in redone}
        real, writes_left = local._replace, np.inf if writes is None else writes

        def until_killed(*arguments):
            nonlocal writes_left
            writes_left -= 1
            if writes_left < 0:
                raise Killed
            real(*arguments)

        try:
            place = folder.folder_at(self.path)
            with (
                mock.patch.object(local, "_replace", until_killed),
                writing(place, identity, extent, redone) as store,
            ):
                store.drop_stale()
                self.possible = {key for key in self.possible if key[0] not in redone}
                store.declare(request)
                todo = store.missing(request)
                keys = [
                    (
                        labels[at],
                        space.cell(span.cell)["n"],
                        space.cell(span.cell).get("x", 0.0),
                        trial,
                    )
                    for span in todo.spans
                    for trial, at in product(span.trials, span.estimators)
                ]
                assert asked - self.possible <= set(keys) <= asked - self.sure
                self.possible |= asked
                if keys:
                    metrics = np.array([[value(*key)] for key in keys])
                    seconds = np.ones(len(keys), "f4")
                    store.append(space, [Outcomes(todo.spans, metrics, seconds, [], [])])
                self.sure |= asked
        except Killed:
            pass

    @precondition(lambda self: self.possible)
    @invariant()
    def holds_what_it_must_and_nothing_else(self):
        plain = xr.open_zarr(self.path, chunks=None)[["m", "status"]].load()
        table = plain.to_dataframe().query("status > 0").reset_index()
        keys = list(
            zip(
                table["estimator"],
                table["n"],
                table.get("x", 0.0 * table["n"]),
                table["trial"],
                strict=True,
            )
        )
        assert self.sure <= set(keys) <= self.possible
        np.testing.assert_array_equal(table["m"], [value(*key) for key in keys])
        assert (table["m"].isna() == (table["status"] == 2)).all()
        summary = analysis.summarize(sweeps.open(self.path))
        assert summary["done"].sum() + summary["failed"].sum() == len(keys)
        np.testing.assert_allclose((summary["mean"] * summary["done"]).sum(), table["m"].sum())


TestStore = Store.TestCase
TestStore.settings = settings(max_examples=15, stateful_step_count=8)
