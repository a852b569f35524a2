"""The command `direction`: read two columns, and say which causes the other."""

import json
import math
import re
from pathlib import Path

from ratesweep.sweeps.cli.console import notes_on
from ratesweep.sweeps.cli.readers.pairs import ColumnPair, read_pair
from ratesweep.sweeps.tabular.options import TableOptions
from ratesweep.tasks import lingam
from ratesweep.tasks.errors import InputError

# The library calls its arguments x and y. After an apostrophe, the letter begins a quoted word.
_ARGUMENT_NAME = re.compile(r"(?<!')\b[xy]\b")


def report(path: Path, options: TableOptions, *, method: str | None, as_json: bool) -> str:
    """Return the verdict on a file as the command prints it. Notes go to standard error."""
    if method in ("covariance", "minimax"):
        raise InputError(
            f"{method} depends on the columns' units and needs the model's class stated. Call "
            "lingam.direction from Python for that, or leave out --method."
        )
    with notes_on(path) as notes:
        pair = read_pair(path, options, notes)
        verdict = _decide(pair, method)
        # Still inside, since a verdict computes its fields when they are first read.
        return _json(verdict, pair) if as_json else _text(verdict, pair)


def _decide(pair: ColumnPair, method: str | None) -> lingam.Direction:
    """Return the library's verdict. Its errors are reworded to use the columns' own names."""
    try:
        if method:
            return lingam.direction(pair.x, pair.y, method)
        return lingam.direction(pair.x, pair.y)
    except InputError as error:
        names = dict(zip("xy", pair.names, strict=True))
        message = _ARGUMENT_NAME.sub(lambda letter: repr(names[letter[0]]), str(error))
        if pair.dropped:
            message += f" {pair.dropped:,} rows with a missing value were dropped."
        raise InputError(message) from error


def _cause_and_effect(verdict: lingam.Direction, pair: ColumnPair) -> list[str]:
    """Return the columns' names with the best guess of the cause first, even if undecided."""
    return pair.names if verdict.forward else pair.names[::-1]


def _json(verdict: lingam.Direction, pair: ColumnPair) -> str:
    cause, effect = _cause_and_effect(verdict, pair)
    facts = {
        "cause": cause if verdict.decided else None,
        "effect": effect if verdict.decided else None,
        "confidence": _finite_or_none(verdict.confidence),
        "decided": verdict.decided,
        "reason": verdict.reason,
        "assumption": verdict.assumption,
        "best_guess": [cause, effect],
        "model_fits": verdict.model_fits,
        "misfit": verdict.misfit,
        "beta": _finite_or_none(verdict.beta),
        "nu": _finite_or_none(verdict.nu),
        "rows": len(pair.x),
        "rows_dropped": pair.dropped,
        "rows_needed": verdict.rows_needed,
        "method": verdict.method,
    }
    return json.dumps(facts, indent=2)


def _finite_or_none(value: float) -> float | None:
    """Return the value as JSON can hold it: it has no NaN and no infinity."""
    return value if math.isfinite(value) else None


def _text(verdict: lingam.Direction, pair: ColumnPair) -> str:
    cause, effect = _cause_and_effect(verdict, pair)
    lines = [f"{cause} -> {effect}" if verdict.decided else "undecided"]
    if verdict.reason:
        lines.append(verdict.reason)
    lines.append(verdict.assumption)

    # Rounded down, so that it never shows as certain, nor as having reached a level that it missed.
    confidence = min(math.floor(1000 * verdict.confidence), 999) / 1000
    facts = {"confidence": f"{confidence:.3f}", "rows": f"{len(pair.x):,}"}
    if pair.dropped:
        facts["rows dropped"] = f"{pair.dropped:,}"
    if verdict.rows_needed:
        facts["rows needed"] = f"about {verdict.rows_needed:,.0f}"
    if math.isfinite(verdict.beta):
        facts["beta"] = f"{verdict.beta:.3g}"
    if math.isfinite(verdict.nu):
        facts["nu"] = f"{verdict.nu:.3g}"
    facts["method"] = verdict.method
    lines += [f"{name:14}{value}" for name, value in facts.items()]
    return "\n".join(lines)
