"""`fedsim corpus`: the commands for stored corpora, a module each."""

from collections.abc import Sequence

from fedsim.cli.dispatch import dispatch

COMMANDS = {
    "build": "Read files into a stored corpus and print its id.",
    "list": "List the stored corpora.",
    "show": "Describe a corpus as training would see it.",
    "remove": "Delete a stored corpus.",
    "export": "Write a corpus as text or in TFF's SQLite format.",
    "fetch-github": "Download source code from GitHub, to build a corpus from.",
}


def main(arguments: Sequence[str]) -> None:
    dispatch("fedsim corpus", COMMANDS, arguments)
