"""The `ratesweep` command: parse the arguments, call a command, and turn errors into exit codes."""

import gc
import keyword
import os
import shlex
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from ratesweep.sweeps.cli.arguments import command_parsers, general_help, without_redo
from ratesweep.sweeps.run.signals import end_promptly, has_dropped_stale
from ratesweep.tasks.errors import InputError, unknown

_FAILED = 1
_BAD_INPUT = 2
_SIGNALLED = 128  # plus the signal's number, as a shell reports it


def entry() -> NoReturn:
    """Run the command line as a process of its own, and exit with its code."""
    gc.set_threshold(100_000)  # collections during imports and at exit cost a fifth of a quick run
    arguments = sys.argv[1:]
    if arguments[:1] == ["run"]:
        end_promptly(lambda signal_number: _interrupted(arguments, signal_number))
    code = main()
    gc.freeze()
    sys.exit(code)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command in `arguments`, by default those of the process, and return the exit code."""
    if arguments is None:
        arguments = sys.argv[1:]
    if not arguments or arguments[0] in ("-h", "--help"):
        print(general_help())
        return 0
    name, *rest = arguments
    has_dropped_stale.clear()
    try:
        return _call(name, rest)
    except InputError as error:
        return _fail(f"error: {error}", _BAD_INPUT)
    except BrokenPipeError:  # as under `| head`
        # Python flushes standard output once more at exit, and would complain of the pipe.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _SIGNALLED + signal.SIGPIPE
    except OSError as error:
        message = f"error: {error}"
        if has_dropped_stale.is_set() and without_redo(rest) != rest:
            message += " Leave out --redo then, or it drops the new results too."
        return _fail(message, _FAILED)
    except KeyboardInterrupt as error:
        # A run raises a subclass that carries its signal. Python's own stands for SIGINT.
        return _interrupted([name, *rest], getattr(error, "number", signal.SIGINT))


def _call(name: str, arguments: list[str]) -> int:
    """Call the function of this name in `commands`, with each parsed argument as a keyword."""
    parsers = command_parsers()
    if name not in parsers:
        raise unknown("command", name, parsers)
    options = parsers[name].parse_intermixed_args(arguments)
    from ratesweep.sweeps.cli import commands  # slow, so only once --help is ruled out

    function = f"{name}_" if keyword.iskeyword(name) else name
    code: int = getattr(commands, function)(**vars(options))
    sys.stdout.flush()  # so that a broken pipe shows here, and not at exit
    return code


def _interrupted(arguments: list[str], signal_number: int) -> int:
    """Say that a signal ended the command, and how to resume a run. Return the exit code."""
    message = "Interrupted."
    if arguments[0] == "run":
        if has_dropped_stale.is_set():
            arguments = without_redo(arguments)
        resume = shlex.join(["ratesweep", *arguments])
        message += f" What had finished is stored. To resume: {resume}"
    return _fail(message, _SIGNALLED + signal_number)


def _fail(message: str, code: int) -> int:
    print(message, file=sys.stderr, flush=True)
    return code
