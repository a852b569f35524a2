"""The `ratesweep` command: parse the arguments, call a command, and turn errors into exit codes."""

import argparse
import os
import shlex
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from ratesweep.tasks.errors import InputError, unknown

_SELECTION = "keep these values of an axis, as in n=1e3,1e4 or estimator=sobolev"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")


def _commands() -> dict[str, argparse.ArgumentParser]:
    run, status, query, fit = (
        _Parser(f"ratesweep {name}", description=description)
        for name, description in (
            ("run", "start, resume or extend a sweep, and print its exponents"),
            ("status", "count the trials that are done, failed and pending"),
            ("query", "print means with Monte Carlo errors, or single trials"),
            ("fit", "fit exponents, and hold them against the theory's"),
        )
    )
    run.add_argument("sweep", metavar="PRESET|FILE", help="lingam, rgg, quadratic, or a YAML file")
    run.add_argument(
        "overrides",
        nargs="*",
        default=[],
        metavar="name=value",
        help="as in grid.beta=0.1,0.2 estimators=[sobolev] trials=200 store=out.zarr",
    )
    run.add_argument(
        "--redo",
        action="append",
        default=[],
        metavar="LABEL",
        help="drop this estimator's stored results and compute them again",
    )
    run.add_argument("--keep", action="store_true", help="an edit to the code changes no result")
    for reader in (status, query, fit):
        reader.add_argument("store", metavar="STORE")
    for reader in (query, fit):
        reader.add_argument("where", nargs="*", default=[], metavar="name=value", help=_SELECTION)
    query.add_argument("--metric", help="only this metric")
    query.add_argument("--trials", action="store_true", help="a row for each trial")
    query.add_argument("--format", choices=["table", "csv", "json", "latex"], default="table")
    fit.add_argument("--metric", help="fit this metric, not the first")
    fit.add_argument("--level", type=float, help="fit N*, the n at which the mean falls to LEVEL")
    for reader in (status, fit):
        reader.add_argument("--json", action="store_true", help="print JSON")
    return {"run": run, "status": status, "query": query, "fit": fit}


def _help(commands: dict[str, argparse.ArgumentParser]) -> str:
    listed = "\n".join(f"  {name:8}{parser.description}" for name, parser in commands.items())
    return (
        "usage: ratesweep COMMAND ...\n\n"
        "How many samples does an estimator need, and how does that number scale?\n\n"
        f"{listed}\n\n"
        "Try `ratesweep run lingam`, or `ratesweep COMMAND --help`."
    )


def main(arguments: Sequence[str] | None = None) -> int:
    name, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    commands = _commands()
    if name in ("-h", "--help"):
        print(_help(commands))
        return 0
    try:
        if name not in commands:
            raise unknown("command", name, commands)
        # argparse's own subcommands cannot take an option between two name=value pairs.
        options = commands[name].parse_intermixed_args(rest)
        from ratesweep.sweeps import commands as implementations  # slow, so after --help

        code: int = getattr(implementations, name)(**vars(options))
        sys.stdout.flush()
    except InputError as error:
        return _fail(f"error: {error}", 2)
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except OSError as error:
        return _fail(f"error: {error}", 1)
    except KeyboardInterrupt as error:
        resume = shlex.join(["ratesweep", name, *_without_redo(rest)])
        hint = f" What had finished is stored. To resume: {resume}" if name == "run" else ""
        return _fail(f"Interrupted.{hint}", 128 + getattr(error, "number", signal.SIGINT))
    return code


def _without_redo(arguments: list[str]) -> list[str]:
    """Resuming with --redo would drop the new results again."""
    parser = _Parser(add_help=False)
    parser.add_argument("--redo")
    return parser.parse_known_args(arguments)[1]


def _fail(message: str, code: int) -> int:
    print(message, file=sys.stderr)
    return code
