"""The `fedsim` command: picks a subcommand and turns failures into exit statuses."""

import io
import logging
import os
import sys
from collections.abc import Sequence

from fedsim.base import errors, interpreter, version
from fedsim.base.errors import FedsimError
from fedsim.cli.dispatch import dispatch

# The exit statuses that a shell reports for SIGINT and SIGPIPE.
INTERRUPTED = 130
BROKEN_PIPE = 141

_VERSION_FLAGS = ("--version", "version")

# Each is a module or a package of this folder with a `main(arguments)`.
COMMANDS = {
    "train": "Train a federated model.",
    "grid": "Train every combination of some flags' values.",
    "sweep": "Search ranges of flags for the best validation metric.",
    "corpus": "Build, list, show, remove and export corpora.",
    "models": "List, show and export the models that runs have published.",
    "predict": "Write a model's predictions for a file of new examples.",
    "sample": "Generate text or code from a model.",
    "validate": "Score a model on the held-out examples of its recent clients.",
    "match": "Play two models against each other, or a tournament.",
    "ratings": "Rate the models by their matches.",
    "report": "Compare the runs in a folder: tables, figures and a page.",
}


def main(arguments: Sequence[str]) -> int:
    """Runs a command line in this process, and returns its exit status."""
    try:
        if arguments and arguments[0] in _VERSION_FLAGS:
            print(f"fedsim {version.installed()}")
        else:
            dispatch("fedsim", COMMANDS, arguments)
    except FedsimError as error:
        print(f"fedsim: {error}", file=sys.stderr)
        return _exit_status(error)
    except KeyboardInterrupt:
        print("fedsim: interrupted.", file=sys.stderr)
        return INTERRUPTED
    return 0


def _exit_status(error: FedsimError) -> int:
    if os.environ.get(errors.TEMPFAIL_VARIABLE) == "1" and errors.is_transient(error):
        return errors.TEMPFAIL_STATUS
    return error.exit_status


def command() -> None:
    """The entry point of the installed command, which has the process to itself."""
    interpreter.take_over()
    if isinstance(sys.stdout, io.TextIOWrapper):  # Names from users' data, under an ASCII locale.
        sys.stdout.reconfigure(errors="backslashreplace")
    _log_to_stderr()
    try:
        status = main(sys.argv[1:])
        sys.stdout.flush()
    except BrokenPipeError:  # As in `fedsim train --help | head`.
        status = BROKEN_PIPE
    # Python's own exit would wait for clients that are still training, and take seconds to
    # dismantle TensorFlow. Every file is closed by now.
    os._exit(status)


def _log_to_stderr() -> None:
    # On a terminal, a warning first clears the line of any progress bar.
    clear_line = "\r\033[K" if sys.stderr.isatty() else ""
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter(f"{clear_line}fedsim: %(message)s"))
    logging.getLogger("fedsim").addHandler(handler)
    logging.getLogger("fedsim").propagate = False
