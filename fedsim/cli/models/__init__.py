"""`fedsim models`: the generations that runs have published."""

from collections.abc import Sequence

from fedsim.cli.main import dispatch

COMMANDS = {
    "list": "List the models in an output folder.",
    "show": "Describe one model.",
    "export": "Write a model for plain TensorFlow: as a Keras model or a SavedModel.",
}


def main(arguments: Sequence[str]) -> None:
    only_flags = arguments and arguments[0].startswith("-") and arguments[0] not in ("-h", "--help")
    dispatch("fedsim models", COMMANDS, ["list", *arguments] if only_flags else arguments)
