"""The command `direction`."""

import json
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ratesweep.sweeps.cli.console import notes_on
from ratesweep.sweeps.cli.readers.layout import Options
from ratesweep.sweeps.cli.readers.pairs import Pair, read_pair
from ratesweep.tasks import lingam
from ratesweep.tasks.errors import InputError


def report(
    path: Path, columns: Sequence[str] | None, method: str | None, options: Options, as_json: bool
) -> str:
    if method in ("covariance", "minimax"):
        raise InputError(
            f"{method} depends on the columns' units and needs the model's class stated. Call "
            "lingam.direction from Python for that, or leave out --method."
        )
    with notes_on(path) as notes:
        found = _decide(read_pair(path, columns, options, notes), method)
    return json.dumps(found, indent=2) if as_json else _text(found)


def _decide(pair: Pair, method: str | None) -> dict[str, Any]:
    try:
        result = (
            lingam.direction(pair.x, pair.y, method) if method else lingam.direction(pair.x, pair.y)
        )
    except InputError as error:
        names = dict(zip("xy", pair.names, strict=True))
        message = re.sub(r"(?<!')\b[xy]\b", lambda letter: repr(names[letter[0]]), str(error))
        dropped = f" {pair.dropped:,} rows with a missing value were dropped." * bool(pair.dropped)
        raise InputError(message + dropped) from error
    guess = pair.names if result.forward else pair.names[::-1]
    found = {
        "cause": guess[0] if result.decided else None,
        "effect": guess[1] if result.decided else None,
        "confidence": result.confidence,
        "decided": result.decided,
        "reason": result.reason,
        "assumption": result.assumption,
        "best_guess": guess,
        "model_fits": result.model_fits,
        "misfit": result.misfit,
        "beta": result.beta,
        "nu": result.nu,
        "rows": len(pair.x),
        "rows_dropped": pair.dropped,
        "rows_needed": result.rows_needed,
        "method": result.method,
    }
    return {
        name: None if isinstance(value, float) and not math.isfinite(value) else value
        for name, value in found.items()
    }


def _text(found: dict[str, Any]) -> str:
    verdict = f"{found['cause']} -> {found['effect']}" if found["decided"] else "undecided"
    # Rounded down, so that it never shows as certain, nor as having reached a level that it missed.
    confidence = min(math.floor(1000 * found["confidence"]), 999) / 1000
    facts = {
        "confidence": f"{confidence:.3f}",
        "rows": f"{found['rows']:,}",
        "rows dropped": found["rows_dropped"] and f"{found['rows_dropped']:,}",
        "rows needed": found["rows_needed"] and f"about {found['rows_needed']:,.0f}",
        **{name: found[name] is not None and f"{found[name]:.3g}" for name in ("beta", "nu")},
        "method": found["method"],
    }
    lines = (f"{name:14}{value}" for name, value in facts.items() if value)
    return "\n".join(filter(None, [verdict, found["reason"], found["assumption"], *lines]))
