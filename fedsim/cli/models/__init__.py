"""`fedsim models`: the commands for the generations that runs have published, a module each."""

from collections.abc import Sequence

from fedsim.cli.dispatch import HELP_FLAGS, dispatch

COMMANDS = {
    "list": "List the models in an output folder.",
    "show": "Describe one model.",
    "export": "Write a model for plain TensorFlow: as a Keras model or a SavedModel.",
}


def main(arguments: Sequence[str]) -> None:
    if arguments and arguments[0].startswith("-") and arguments[0] not in HELP_FLAGS:
        arguments = ["list", *arguments]  # Flags with no command before them are those of `list`.
    dispatch("fedsim models", COMMANDS, arguments)
