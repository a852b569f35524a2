"""The `ratesweep` command: parse the arguments, call a command, and turn errors into exit codes."""

import argparse
import gc
import os
import shlex
import signal
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from ratesweep.sweeps.run.signals import end_promptly
from ratesweep.tasks.errors import InputError, unknown

_SELECTION = "keep these values of an axis, as in n=1e3,1e4 or n=100..1e4 or estimator=sobolev"


class _Once(argparse.Action):
    """Stores an option's value. argparse itself would let a second one replace it in silence."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        value: Any,
        option: str | None = None,
    ) -> None:
        before = getattr(namespace, self.dest, self.default)
        if option and before is not self.default and before != value:
            parser.error(f"{option} takes one value, and was given {before} and {value}")
        setattr(namespace, self.dest, value)


class _Parser(argparse.ArgumentParser):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.register("action", None, _Once)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")


def _commands() -> dict[str, argparse.ArgumentParser]:
    commands: dict[str, argparse.ArgumentParser] = {}

    def command(name: str, description: str, *shared: Callable[[_Parser], object]) -> _Parser:
        commands[name] = parser = _Parser(f"ratesweep {name}", description=description)
        for add in shared:
            add(parser)
        return parser

    command("run", "start, resume or extend a sweep, and print its exponents", _sweep, _flags)

    plan = command("plan", "say what a sweep would run and cost; write nothing", _sweep, _json)
    plan.add_argument(
        "--no-pilot", dest="pilot", action="store_false", help="only count; run no trial"
    )

    status = command("status", "count the trials that are done, failed and pending", _store, _json)
    status.add_argument("--watch", action="store_true", help="go on until the run has ended")

    about = "print means with Monte Carlo errors, or single trials"
    query = command("query", about, _selection, _format)
    query.add_argument("--metric", action="append", help="only this metric; repeat it for more")
    query.add_argument("--trials", action="store_true", help="a row for each trial")
    query.add_argument("--baseline", metavar="LABEL", help="add paired ratios to this estimator")

    about = "fit exponents, and hold them against the theory's"
    fit = command("fit", about, _selection, _quantity, _format)
    fit.add_argument(
        "--in", dest="parameters", default="", metavar="A,B", help="fit these parameters, jointly"
    )
    fit.add_argument("--against", metavar="EXPR", help="fit this expression, as in 'k*log(p-k)'")
    fit.add_argument(
        "--predict",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="give the mean or N* there, as in n=1e6; repeat it for more parameters",
    )
    fit.add_argument(
        "--json", dest="format", action="store_const", const="json", help="as --format json"
    )

    about = "write one HTML page with the verdicts, figures, failures and provenance"
    report = command("report", about, _selection, _quantity)
    report.add_argument("-o", "--output", metavar="FILE", help="default: the store's name, .html")
    report.add_argument("--figures", metavar="DIR", help="also write each figure there")
    report.add_argument("--figure-format", choices=["pdf", "png"], help="default: pdf")

    replay = command("replay", "run one trial again, in the foreground", _selection)
    replay.add_argument("--pdb", action="store_true", help="debug where it fails")
    replay.add_argument("--sweep", metavar="FILE", help="where the code is, if it has moved")

    merge = command("merge", "unite shards, or any stores of one sweep")
    merge.add_argument("stores", nargs="+", metavar="STORE")
    merge.add_argument("-o", "--output", required=True, metavar="STORE")

    command("submit", "hand a sweep to a cluster, and print the job's id", _sweep, _flags, _server)
    command("jobs", "list the sweeps that a cluster was handed", _server, _json)
    logs = command("logs", "print a job's output", _job)
    logs.add_argument("--follow", "-f", action="store_true", help="go on until the job has ended")
    command("stop", "stop a job, which stores what it has finished", _job)

    direction = command("direction", "say which of two columns causes the other", _table, _json)
    direction.add_argument(
        "--columns", nargs=2, metavar=("A", "B"), help="by name, or by position from 1"
    )
    direction.add_argument("--method", metavar="M", help="a rule other than the default")

    command("recover", "estimate latent inner products from a graph", _table, _graph, _json)
    return commands


def _sweep(parser: _Parser) -> None:
    parser.add_argument(
        "sweep", metavar="PRESET|FILE", help="a preset such as lingam or rgg, or a YAML file"
    )
    parser.add_argument(
        "overrides",
        nargs="*",
        default=[],
        metavar="name=value",
        help="as in grid.beta=0.1,0.2 estimators=[sobolev] trials=200 store=out.zarr",
    )


def _flags(parser: _Parser) -> None:
    parser.add_argument(
        "--redo",
        action="append",
        default=[],
        metavar="LABEL",
        help="drop this estimator's stored results and compute them again",
    )
    parser.add_argument("--keep", action="store_true", help="an edit to the code changes no result")
    parser.add_argument("--retry-failed", action="store_true", help="run failed trials again")


def _store(parser: _Parser) -> None:
    parser.add_argument("store", metavar="STORE")


def _selection(parser: _Parser) -> None:
    _store(parser)
    parser.add_argument("where", nargs="*", default=[], metavar="name=value", help=_SELECTION)


def _quantity(parser: _Parser) -> None:
    parser.add_argument("--metric", help="this metric, not the target's or the first")
    parser.add_argument(
        "--level", type=float, help="fit N*, the n at which the mean falls to LEVEL"
    )
    parser.add_argument("--mean", action="store_true", help="fit the mean, and never N*")
    parser.add_argument(
        "--drop-failures", action="store_true", help="use cells with failed trials, without those"
    )
    parser.add_argument(
        "--limit",
        dest="limits",
        action="append",
        default=[],
        metavar="NAME=LIMIT",
        help="give the exponent as this parameter goes to inf or to 0, as in d=inf",
    )


def _format(parser: _Parser) -> None:
    parser.add_argument("--format", choices=["table", "csv", "json", "latex"], default="table")


def _server(parser: _Parser) -> None:
    parser.add_argument(
        "--address", metavar="URL", help="as in http://HEAD:8265; or set RAY_API_SERVER_ADDRESS"
    )


def _job(parser: _Parser) -> None:
    parser.add_argument("job", metavar="JOB")
    _server(parser)


def _table(parser: _Parser) -> None:
    parser.add_argument("file", metavar="FILE")
    text = parser.add_argument_group("for a text table that is ambiguous")
    text.add_argument("--header", type=int, metavar="LINE", help="the line that names the columns")
    text.add_argument(
        "--no-header", dest="header", action="store_const", const=0, help="no line names them"
    )
    text.add_argument("--decimal", choices=[".", ","], metavar="MARK", help="a point or a comma")
    text.add_argument("--encoding", default="utf-8-sig", help="if it is not UTF-8")


def _graph(parser: _Parser) -> None:
    parser.add_argument("--dim", type=int, metavar="D", help="by default, from the spectrum's gap")
    parser.add_argument(
        "--method",
        default="spectral",
        metavar="M",
        help="spectral (the default), refined, drop_leading or uncentered",
    )
    parser.add_argument("-o", "--output", metavar="FILE", help="write the factors: .csv or .npy")
    parser.add_argument("--threshold", type=float, metavar="T", help="an edge is a weight above T")
    parser.add_argument(
        "--symmetrize", action="store_true", help="join a pair with an edge in either direction"
    )
    parser.add_argument("--format", choices=["edges", "matrix"], help="what a text table holds")
    parser.add_argument(
        "--columns", nargs="+", metavar="NAME", help="an edge list's two ends, then any weight"
    )


def _json(parser: _Parser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def _help(commands: dict[str, argparse.ArgumentParser]) -> str:
    listed = "\n".join(f"  {name:11}{parser.description}" for name, parser in commands.items())
    return (
        "usage: ratesweep COMMAND ...\n\n"
        "How many samples does an estimator need, and how does that number scale?\n\n"
        f"{listed}\n\n"
        "Try `ratesweep run lingam`, or `ratesweep COMMAND --help`."
    )


def entry() -> NoReturn:
    """The command as a process of its own."""
    gc.set_threshold(100_000)  # collections during imports and at exit cost a fifth of a quick run
    if sys.argv[1:2] == ["run"]:
        end_promptly(lambda number: _interrupted(sys.argv[1:], number))
    code = main()
    gc.freeze()
    sys.exit(code)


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
        from ratesweep.sweeps.cli import commands as implementations  # slow, so after --help

        code: int = getattr(implementations, name)(**vars(options))
        sys.stdout.flush()
    except InputError as error:
        return _fail(f"error: {error}", 2)
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except OSError as error:
        again = " Leave out --redo then, or it drops the new results too."
        return _fail(f"error: {error}{again * (_without_redo(rest) != rest)}", 1)
    except KeyboardInterrupt as error:
        return _interrupted([name, *rest], getattr(error, "number", signal.SIGINT))
    return code


def _interrupted(arguments: list[str], number: int) -> int:
    resume = shlex.join(["ratesweep", *_without_redo(arguments)])
    hint = f" What had finished is stored. To resume: {resume}" if arguments[0] == "run" else ""
    return _fail(f"Interrupted.{hint}", 128 + number)


def _without_redo(arguments: list[str]) -> list[str]:
    """Resuming with --redo would drop the new results again."""
    parser = _Parser(add_help=False)
    parser.add_argument("--redo", action="append")
    return parser.parse_known_args(arguments)[1]


def _fail(message: str, code: int) -> int:
    print(message, file=sys.stderr, flush=True)
    return code
