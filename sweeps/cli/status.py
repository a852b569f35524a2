"""The command `status`: print how far a store has got, once or until its run has ended."""

import json
import time

from ratesweep.sweeps.store import folder, state

# In seconds. All are arbitrary.
_TIME_TO_START = 30.0  # for a submitted job to reach its store; docs/clusters.md states it
_BETWEEN_LOOKS_FOR_STORE = 0.5
_BETWEEN_COUNTS = 2.0


def print_once(store: str, *, as_json: bool) -> None:
    """Print the state of a store."""
    current = state.state(folder.folder_at(store))
    print(json.dumps(current, indent=2) if as_json else state.text(current))


def print_until_ended(store: str, *, as_json: bool) -> None:
    """Print the state whenever it changes, as long as a run is writing or may yet start."""
    place = folder.folder_at(store)
    start_by = time.monotonic() + _TIME_TO_START
    while place.is_vacant() and time.monotonic() < start_by:
        time.sleep(_BETWEEN_LOOKS_FOR_STORE)

    previous = None
    has_started = False
    while True:
        current = state.state(place)
        if current != previous:
            print(json.dumps(current) if as_json else state.text(current), flush=True)
        if current["running"]:
            has_started = True
        else:
            # A new store has nothing pending either, but also nothing done.
            is_complete = current["finished"] and current["done"] > 0
            if has_started or is_complete or time.monotonic() >= start_by:
                return
        previous = current
        time.sleep(_BETWEEN_COUNTS)
