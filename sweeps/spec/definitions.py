"""What a store remembers of an estimator, so that it can refuse other code or other options."""

from inspect import Parameter
from typing import Any, NamedTuple

from ratesweep.sweeps.spec import calls
from ratesweep.sweeps.spec.fingerprint import fingerprint, with_targets
from ratesweep.sweeps.spec.signatures import signature_of
from ratesweep.sweeps.store.identity import Definition
from ratesweep.tasks.streams import canonical
from ratesweep.tasks.trials import Labelled


class _Digests(NamedTuple):
    """The two digests of an option. They differ only if it holds an object of a library's."""

    outline: str
    """The digest without the contents of such objects. Older stores hold this one alone."""
    whole: str


def definition_of(estimator: Labelled) -> Definition:
    """Return the digests of an estimator whose options are yet to be built.

    Options at their defaults stay out, so that spelling one out changes nothing.
    """
    parameters = signature_of(estimator.function).parameters
    options, contents = {}, {}
    for name, option in estimator.options.items():
        if calls.targets(option):
            options[name] = calls.text(option)
            continue
        given = _digests(option)
        default = _digests(parameters[name].default if name in parameters else Parameter.empty)
        if given.outline != default.outline:
            options[name] = given.outline
        if given.whole not in (given.outline, default.whole):
            contents[name] = given.whole
    code = with_targets(estimator.function, calls.targets(estimator.options))
    definition = Definition(code=code, options=options)
    if contents:
        definition["contents"] = contents
    return definition


def _digests(option: Any) -> _Digests:
    value = canonical(option)
    return _Digests(outline=fingerprint(value, contents=False), whole=fingerprint(value))
