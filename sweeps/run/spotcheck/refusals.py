"""What a spot check says when it stops a run."""

import shlex
from collections.abc import Mapping, Sequence

from ratesweep.analysis.schema import spell
from ratesweep.sweeps.run.spotcheck.comparison import Difference
from ratesweep.tasks.errors import InputError
from ratesweep.tasks.metrics import Metrics, spell_column, variable_of
from ratesweep.tasks.observation import Place, Probe
from ratesweep.tasks.trials import Study

_WAY_OUT = "If the code cannot repeat, as when it measures time, set `repeatable: false`."


class Refusal(InputError):
    """The spot check has failed."""


def not_repeating(study: Study, probe: Probe, difference: Difference) -> Refusal:
    """Return the refusal for a new trial whose two runs differ."""
    place = difference.place
    culprit = _sample(study) if difference.in_draw else _estimator(study, place)
    return Refusal(
        f"{culprit} does not repeat, so nothing was added to the store.\n"
        f"{_trial(study, probe, place)} ran twice: {spell_column(difference.quantity)} was "
        f"{difference.first!r}, and then {difference.second!r}. The likely causes:\n"
        "  - A generator with no seed: default_rng(), scipy.stats.qmc, or a child process's, as\n"
        "    under joblib. Pass it `rng`, or a seed drawn from `rng`.\n"
        "  - State from an earlier call in a global, a cache or a file, such as a warm start.\n"
        "  - The clock, hash() of a string, or the order of a set.\n"
        f"{_WAY_OUT}"
    )


def stale(
    study: Study,
    probe: Probe,
    differences: Sequence[Difference],
    upgrades: Mapping[str, str],
    adds_metrics: bool,
) -> Refusal:
    """Return the refusal for stored trials that now come out differently.

    `upgrades` says how each library has changed since the store's latest run. In a run that
    `adds_metrics`, an edit to `score` has been let through, and may be the cause.
    """
    first = differences[0]
    labels = dict.fromkeys(study.estimators[each.place.estimator].label for each in differences)
    redo = " ".join(f"--redo {shlex.quote(label)}" for label in labels)
    changed = ", ".join(f"{name} {change}" for name, change in upgrades.items())
    upgraded = f"A library was upgraded ({changed})" if changed else "A library was upgraded"
    metrics = dict.fromkeys(variable_of(each.quantity) for each in differences)
    rescore = " ".join(f"--redo {shlex.quote(metric)}" for metric in metrics)
    edited = f"  - score() was edited. Then pass {rescore}, to score them again.\n"
    return Refusal(
        f"The stored results of {_estimator(study, first.place)} do not come out again, so "
        "nothing was added to the store.\n"
        f"{_trial(study, probe, first.place)} has {spell_column(first.quantity)} = {first.first!r} "
        f"in the store, and {first.second!r} now. The likely causes:\n"
        f"{edited if adds_metrics else ''}"
        f"  - A data file or script that the estimator or {_sample(study)} reads was edited.\n"
        f"  - {upgraded}.\n"
        "  - The code has a generator with no seed, or keeps state between calls.\n"
        f"Pass {redo} to compute them again, or choose another store, or pass --keep if the "
        f"difference does not matter. {_WAY_OUT}"
    )


def other_data(study: Study, probe: Probe, difference: Difference) -> Refusal:
    """Return the refusal for a stored trial whose data are now drawn differently."""
    place = difference.place
    return Refusal(
        f"{_sample(study)} draws other data than the store's estimators were given, so nothing "
        "was added to the store.\n"
        f"In trial {place.trial} at {spell(probe.cells[place.cell])}, {difference.quantity} was "
        f"{difference.first!r}, and is {difference.second!r} now. The likely cause is an edited "
        "data file or an upgraded library.\n"
        "Run every estimator of the store with --redo, or choose another store, or pass --keep if "
        "the difference does not matter."
    )


def all_the_same(study: Study, probe: Probe, place: Place, metrics: Sequence[float]) -> Refusal:
    """Return the refusal for a cell in which every trial is the same."""
    metric = spell_column(Metrics(study.experiment).columns[0])
    return Refusal(
        f"Every trial draws the same data at {spell(probe.cells[place.cell])}, and gives "
        f"{metric} = {metrics[0]!r}, so nothing was added to the store.\n"
        f"Neither {_sample(study)} nor {_estimator(study, place)} draws from the `rng` that it is "
        "given. Draw from it, in place of a generator with a fixed seed such as default_rng(0), "
        "np.random.seed(0) or random_state=0.\n"
        "If this estimator is deterministic here, run it on a grid with `trials: 1`."
    )


def fixed_data(study: Study) -> str:
    """Return the remark for a cell in which only the estimators are random."""
    return (
        f"{_sample(study)} gives the same data in every trial of a cell, so the Monte Carlo errors "
        "there cover only the estimators' own randomness."
    )


def _sample(study: Study) -> str:
    return f"{study.experiment.__name__}.sample"


def _estimator(study: Study, place: Place) -> str:
    estimator = study.estimators[place.estimator]
    name = getattr(estimator.function, "__name__", estimator.label)
    return name if name == estimator.label else f"{estimator.label} ({name})"


def _trial(study: Study, probe: Probe, place: Place) -> str:
    label = study.estimators[place.estimator].label
    return f"Trial {place.trial} of {label} at {spell(probe.cells[place.cell])}"
