"""Turn a sweep's `estimators` into labelled functions whose options are known to fit."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from ratesweep.sweeps.spec import calls, signatures, values, vary
from ratesweep.sweeps.spec.entries import Entry, read_entry
from ratesweep.sweeps.spec.fingerprint import fingerprint
from ratesweep.sweeps.spec.usercode import Importer
from ratesweep.tasks import global_generators
from ratesweep.tasks.errors import InputError, unknown
from ratesweep.tasks.protocol import Estimator
from ratesweep.tasks.trials import Labelled


def resolve(given: Any, short_names: Mapping[str, Estimator], importer: Importer) -> list[Labelled]:
    """Return the estimators, with options that are yet to be `built`.

    `short_names` holds the experiment's estimators. An entry that is repeated counts once.
    """
    entries = [
        read_entry(written, short_names, importer) for written in values.items("estimators", given)
    ]
    by_label: dict[str, Labelled] = {}
    all_labels = []
    for entry in entries:
        for variant in vary.variants(entry):
            all_labels.append(variant.label)
            if entry.only in (None, variant.label):
                _add(by_label, _estimator(entry, variant, importer))
    for entry in entries:
        if entry.only is not None and entry.only not in by_label:
            raise unknown("estimator", entry.only, all_labels)
    return list(by_label.values())


def built(estimator: Labelled, seed: int) -> Labelled:
    """Return the estimator with the objects that its options describe."""
    if not calls.targets(estimator.options):
        return estimator
    # A constructor may draw, as a network's does. Numba's generators could not be put back.
    generators = [
        generator for generator in global_generators.loaded() if generator.module != "numba"
    ]
    with _blaming(estimator.label), global_generators.borrowed():
        global_generators.seed(generators, f"{seed} {estimator.label}".encode(), 0)
        return replace(estimator, options=calls.built(estimator.options))


def _estimator(entry: Entry, variant: vary.Variant, importer: Importer) -> Labelled:
    with _blaming(variant.label):
        options = vary.written_options(entry, variant)
        for name, option in options.items():
            if entry.recursive and calls.holds_call(option):
                options[name] = calls.read(option, name, importer)
    return signatures.labelled(variant.label, entry.function, options)


@contextmanager
def _blaming(label: str) -> Iterator[None]:
    """Put an estimator's label before the message of any refusal."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{label}, {error}") from error


def _add(by_label: dict[str, Labelled], estimator: Labelled) -> None:
    if estimator.label not in by_label:
        by_label[estimator.label] = estimator
    elif not _same(by_label[estimator.label], estimator):
        raise InputError(
            f"Two estimators are labelled {estimator.label!r}. Give one its own label, as "
            "in {name: other, _target_: ...}, or give an object in vary a _label_."
        )


def _same(first: Labelled, second: Labelled) -> bool:
    """Say whether two estimators are one. 1 and 1.0 differ: whoever lists both means two things."""
    if first.function != second.function:
        return False
    return fingerprint(_sorted_keys(first.options)) == fingerprint(_sorted_keys(second.options))


def _sorted_keys(option: Any) -> Any:
    """Return an option in a form that does not depend on the order of any of its keys."""
    if isinstance(option, calls.Call):
        return option.target, option.partial, _sorted_keys([option.arguments, option.keywords])
    children = {key: _sorted_keys(item) for key, item in calls.children(option).items()}
    if type(option) is dict:
        return {key: children[key] for key in sorted(children, key=str)}
    return calls.with_children(option, children)
