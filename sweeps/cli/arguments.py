"""The arguments of every command. This module is all that `--help` needs, so it stays light.

Each command has a parser of its own, because argparse's subcommands cannot take an option between
two name=value pairs.
"""

import argparse
from collections.abc import Callable
from typing import Any, NoReturn

from ratesweep.tasks.errors import InputError

QUERY_FORMATS = ("table", "csv", "json", "latex", "parquet")
FIT_FORMATS = ("table", "csv", "json", "latex")
TABLE_FORMATS = ("table", "csv", "markdown", "latex", "json")


class _StoreOnce(argparse.Action):
    """An option that takes one value. argparse itself would let a second replace it in silence."""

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
    """A parser that raises an `InputError` where argparse would print its usage and exit."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.register("action", None, _StoreOnce)  # the action of an argument that names none

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")


def command_parsers() -> dict[str, argparse.ArgumentParser]:
    """Return each command's parser by its name, in the order in which the help lists them."""
    commands: list[tuple[str, Callable[[_Parser], None], str]] = [
        ("run", _run, "start, resume or extend a sweep, and print its exponents"),
        ("plan", _plan, "say what a sweep would run and cost; write nothing"),
        ("status", _status, "count the trials that are done, failed and pending"),
        ("query", _query, "print means with Monte Carlo errors, or single trials"),
        ("table", _table, "print any measures, or the performance, as a table for a paper"),
        ("fit", _fit, "fit exponents, and hold them against the theory's"),
        (
            "report",
            _report,
            "write one HTML page with the verdicts, figures, failures and provenance",
        ),
        ("replay", _replay, "run one trial again, in the foreground"),
        ("merge", _merge, "unite shards, or any stores of one sweep"),
        ("import", _import, "make a store of a CSV or Parquet file with a row for each trial"),
        ("submit", _submit, "hand a sweep to a cluster, and print the job's id"),
        ("jobs", _jobs, "list the sweeps that a cluster was handed"),
        ("logs", _logs, "print a job's output"),
        ("stop", _add_job, "stop a job, which stores what it has finished"),
        ("direction", _direction, "say which of two columns causes the other"),
        ("recover", _recover, "estimate latent inner products from a graph"),
    ]
    parsers: dict[str, argparse.ArgumentParser] = {}
    for name, add_arguments, description in commands:
        parser = _Parser(f"ratesweep {name}", description=description)
        add_arguments(parser)
        parsers[name] = parser
    return parsers


def general_help() -> str:
    """Return the text of `ratesweep --help`."""
    lines = [f"  {name:11}{parser.description}" for name, parser in command_parsers().items()]
    paragraphs = [
        "usage: ratesweep COMMAND ...",
        "How many samples does an estimator need, and how does that number scale?",
        "\n".join(lines),
        "Try `ratesweep run lingam`, or `ratesweep COMMAND --help`.",
    ]
    return "\n\n".join(paragraphs)


def without_redo(arguments: list[str]) -> list[str]:
    """Return the arguments that resume a run. With --redo it would drop its new results again."""
    parser = _Parser(add_help=False)
    parser.add_argument("--redo", action="append")
    _, others = parser.parse_known_args(arguments)
    return others


def _run(parser: _Parser) -> None:
    _add_sweep(parser)
    parser.add_argument(
        "--redo",
        action="append",
        default=[],
        metavar="LABEL|METRIC",
        help="drop this estimator's stored results, or this metric's, and compute them again",
    )
    parser.add_argument("--keep", action="store_true", help="an edit to the code changes no result")
    parser.add_argument("--retry-failed", action="store_true", help="run failed trials again")


def _plan(parser: _Parser) -> None:
    _add_sweep(parser)
    _add_json(parser)
    parser.add_argument(
        "--no-pilot", dest="pilot", action="store_false", help="only count; run no trial"
    )


def _status(parser: _Parser) -> None:
    parser.add_argument("store", metavar="STORE")
    _add_json(parser)
    parser.add_argument("--watch", action="store_true", help="go on until the run has ended")


def _query(parser: _Parser) -> None:
    _add_selection(parser)
    _add_output(parser, QUERY_FORMATS)
    parser.add_argument("--metric", action="append", help="only this metric, or these")
    parser.add_argument("--trials", action="store_true", help="a row for each trial")
    parser.add_argument(
        "--baseline", metavar="LABEL", help="add paired ratios and differences to this estimator"
    )


def _table(parser: _Parser) -> None:
    _add_selection(parser)
    _add_output(parser, TABLE_FORMATS)
    parser.add_argument(
        "--measure",
        "--metric",
        dest="measures",
        action="extend",
        nargs="+",
        default=[],
        metavar="EXPR",
        help="as in 'q90(abs(error))' or 'mean(p < 0.05)'; by default each metric's mean",
    )
    parser.add_argument(
        "--performance",
        action="store_true",
        help="bias, coverage and the rest, or those that --measure names",
    )
    parser.add_argument(
        "--baseline", metavar="LABEL", help="add differences from this estimator, or gains over it"
    )
    parser.add_argument(
        "--rows", default="", metavar="A,B", help="parameters, estimator or measure"
    )
    parser.add_argument("--columns", default="", metavar="C", help="by default the estimator")
    group = parser.add_argument_group("for --performance: a name, an expression or a number")
    for name, meaning in {
        "estimate": "by default the kept estimate",
        "truth": "by default the kept truth",
        "se": "the estimator's own standard error",
        "low": "its interval's lower end, if that is not estimate - 1.96 se",
        "high": "and the upper end",
        "null": "power is the share of intervals that exclude this; by default 0",
    }.items():
        group.add_argument(f"--{name}", metavar="EXPR", help=meaning)


def _fit(parser: _Parser) -> None:
    _add_selection(parser)
    _add_fitted_quantity(parser)
    _add_output(parser, FIT_FORMATS)
    parser.add_argument(
        "--in", dest="parameters", default="", metavar="A,B", help="fit these parameters, jointly"
    )
    parser.add_argument("--against", metavar="EXPR", help="fit this expression, as in 'k*log(p-k)'")
    parser.add_argument(
        "--predict",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="give the mean or N* there, as in n=1e6; repeat it for more parameters",
    )
    parser.add_argument(
        "--json", dest="format", action="store_const", const="json", help="as --format json"
    )


def _report(parser: _Parser) -> None:
    _add_selection(parser)
    _add_fitted_quantity(parser)
    parser.add_argument("-o", "--output", metavar="FILE", help="default: the store's name, .html")
    parser.add_argument("--figures", metavar="DIR", help="also write each figure there")
    parser.add_argument("--figure-format", choices=["pdf", "png"], help="default: pdf")


def _replay(parser: _Parser) -> None:
    _add_selection(parser)
    parser.add_argument("--pdb", action="store_true", help="debug where it fails")
    parser.add_argument("--sweep", metavar="FILE", help="where the code is, if it has moved")


def _merge(parser: _Parser) -> None:
    parser.add_argument("stores", nargs="+", metavar="STORE")
    parser.add_argument("-o", "--output", required=True, metavar="STORE")


def _import(parser: _Parser) -> None:
    _add_table_file(parser)
    parser.add_argument("--estimator", required=True, metavar="COLUMN", help="names the method")
    parser.add_argument("--trial", required=True, metavar="COLUMN", help="names the repetition")
    parser.add_argument(
        "--parameters", metavar="A,B", help="these name a cell; other numeric columns are metrics"
    )
    parser.add_argument("--size", metavar="NAME", help="the parameter that plays the part of n")
    parser.add_argument(
        "--axis",
        default="",
        metavar="COLUMN",
        help="one trial has a row for each of its values, as for the checkpoints of a run",
    )
    parser.add_argument("-o", "--output", required=True, metavar="STORE")


def _submit(parser: _Parser) -> None:
    _run(parser)
    _add_address(parser)


def _jobs(parser: _Parser) -> None:
    _add_address(parser)
    _add_json(parser)


def _logs(parser: _Parser) -> None:
    _add_job(parser)
    parser.add_argument("--follow", "-f", action="store_true", help="go on until the job has ended")


def _direction(parser: _Parser) -> None:
    _add_table_file(parser)
    _add_json(parser)
    parser.add_argument(
        "--columns", nargs=2, metavar=("A", "B"), help="by name, or by position from 1"
    )
    parser.add_argument("--method", metavar="M", help="a rule other than the default")


def _recover(parser: _Parser) -> None:
    _add_table_file(parser)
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
    _add_json(parser)


# Arguments that several commands share.


def _add_sweep(parser: _Parser) -> None:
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


def _add_selection(parser: _Parser) -> None:
    parser.add_argument("store", metavar="STORE")
    parser.add_argument(
        "where",
        nargs="*",
        default=[],
        metavar="name=value",
        help="keep these values of an axis, as in n=1e3,1e4 or n=100..1e4 or estimator=sobolev",
    )


def _add_fitted_quantity(parser: _Parser) -> None:
    parser.add_argument(
        "--metric",
        "--measure",
        help="not the target's metric or the first, but this, or a measure: 'median(abs(error))'",
    )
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


def _add_output(parser: _Parser, formats: tuple[str, ...]) -> None:
    parser.add_argument("--format", choices=formats, help="by default as FILE ends, or else table")
    parser.add_argument("-o", "--output", dest="file", metavar="FILE", help="write it there")


def _add_json(parser: _Parser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def _add_address(parser: _Parser) -> None:
    parser.add_argument(
        "--address", metavar="URL", help="as in http://HEAD:8265; or set RAY_API_SERVER_ADDRESS"
    )


def _add_job(parser: _Parser) -> None:
    parser.add_argument("job", metavar="JOB")
    _add_address(parser)


def _add_table_file(parser: _Parser) -> None:
    parser.add_argument("file", metavar="FILE")
    group = parser.add_argument_group("for a text table that is ambiguous")
    group.add_argument("--header", type=int, metavar="LINE", help="the line that names the columns")
    group.add_argument(
        "--no-header", dest="header", action="store_const", const=0, help="no line names them"
    )
    group.add_argument("--decimal", choices=[".", ","], metavar="MARK", help="a point or a comma")
    group.add_argument("--encoding", default="utf-8-sig", help="if it is not UTF-8")
