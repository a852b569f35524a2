"""The examples of failures and warnings that a store keeps in its attributes."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from ratesweep.analysis import schema
from ratesweep.sweeps.store.cube import Cube
from ratesweep.sweeps.store.editor import Editor
from ratesweep.tasks.outcomes import Failure, Warned

_MOST = 10  # failures for each estimator, and as many warnings; arbitrary


def failures(cube: Cube) -> list[Failure]:
    """Return the examples of failures."""
    return list(json.loads(cube.catalog.attributes["failures"]))


def save_failures(cube: Editor, examples: Sequence[Failure]) -> None:
    """Replace the examples of failures by the first few distinct ones of these."""
    cube.annotate({"failures": _first_distinct(examples, "error")})


def add_warnings(cube: Editor, examples: Sequence[Warned]) -> None:
    """Add examples of warnings, while there is room."""
    if examples:
        kept = schema.warning_examples(cube.catalog.attributes)
        cube.annotate({"warnings": _first_distinct([*kept, *examples], "warning")})


def not_done_since(cube: Cube, examples: Sequence[Failure]) -> list[Failure]:
    """Return the failures whose cells the cube has, and whose trials are not done in it."""
    standing = []
    for failure in examples:
        where = {"estimator": failure["estimator"], **cube.identity.defaults, **failure["cell"]}
        if cube.has(where) and cube.trial("status", where, failure["trial"]) != schema.DONE:
            standing.append(failure)
    return standing


def forget(cube: Editor, label: str) -> None:
    """Drop an estimator's examples."""
    attributes, changes = cube.catalog.attributes, {}
    for kind in attributes.keys() & {"failures", "warnings"}:
        examples = json.loads(attributes[kind])
        changes[kind] = json.dumps([kept for kept in examples if kept["estimator"] != label])
    cube.annotate(changes)


def _first_distinct(examples: Sequence[Mapping[str, Any]], key: str) -> str:
    """Return, as JSON, the first few examples of each estimator that differ in their `key`."""
    seen: dict[str, set[str]] = {}
    kept = []
    for example in examples:
        texts = seen.setdefault(example["estimator"], set())
        if len(texts) < _MOST and example[key] not in texts:
            texts.add(example[key])
            kept.append(example)
    return json.dumps(kept)
