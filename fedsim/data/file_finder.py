"""How a reader tells which files are its own. For most, setting `suffixes` is enough."""

import dataclasses
import re
from pathlib import Path
from typing import NamedTuple

from fedsim.data.files.folders import File
from fedsim.data.files.streams import plain_name
from fedsim.data.parse_config import ParseConfig

SPARK_MARKER = "_SUCCESS"  # The empty file that Spark and Hadoop leave beside their shards.

_SUFFIX = re.compile(r"\.\w{1,8}$")


@dataclasses.dataclass(frozen=True)
class Root:
    """What --data or --test_data names."""

    given: Path
    path: Path  # The same, or the folder that an archive was unpacked to.
    split: str  # train or test.
    files: list[File]

    @property
    def flag(self) -> str:
        """The flag that named it."""
        return "--data" if self.split == "train" else "--test_data"


class Input(NamedTuple):
    """One file of the reader's format, with what its place in the folder says about it."""

    path: Path
    split: str  # train, test or validation.
    client: str | None  # Its subfolder or its own name, where there are several.
    name: str  # Its path within the data, less any word for the split or the shard.
    client_from: str = ""  # Whose names the clients have: "files'" or "folders'".
    is_shard: bool = False  # Whether it is one of the pieces that a large file was cut into.
    partition: tuple[tuple[str, str], ...] = ()  # The columns that its key=value folders give.
    arrays: tuple[tuple[str, Path], ...] = ()  # The role and file of each array that goes with it.

    @classmethod
    def named(cls, path: Path, name: str) -> "Input":
        """Returns an input whose split and client are yet to be told from `name`."""
        return cls(path, "train", None, name)

    @classmethod
    def of(cls, file: File) -> "Input":
        """Returns an input that is named after its file, less the suffix."""
        return cls.named(file.path, _SUFFIX.sub("", plain_name(file.name)))


def matching_name(path: Path) -> str:
    """Returns a file's name as readers match it: in lower case, and without the likes of `.gz`."""
    return plain_name(path.name).lower()


class FileFinder:
    """The half of a `Reader` that finds its files. Every member has a default.

    Without --data_format, the first reader whose `find` gives any files is chosen, and failing that
    the first that `is_best_guess`. `building/detection.py` does the asking.
    """

    # How the format's files end, in lower case. They may also be compressed.
    suffixes: tuple[str, ...] = ()
    # Whether files such as part-00000 are pieces of one file. If not, each may be a client.
    has_shards = True
    # Whether such files often lie beside other data, so that no note says when they are left out.
    is_incidental = False
    # How the note begins that lists the files that look like data, and are not read.
    left_out_note = "Files left out because they are not {format} data"
    # An option that chooses this reader when it is set. The reader then walks `build.roots` itself.
    chosen_by: str | None = None

    def matches(self, name: str) -> bool:
        """Returns whether a `matching_name` is that of a file in this format."""
        return name.endswith(self.suffixes)

    def matching_files(self, root: Root) -> list[File]:
        """Returns the root's files whose names match."""
        return [file for file in root.files if self.matches(matching_name(file.path))]

    def find(self, root: Root, config: ParseConfig) -> list[Input]:
        """Returns the files that are surely in this format."""
        return [Input.of(file) for file in self.matching_files(root)]

    def is_best_guess(self, root: Root, config: ParseConfig) -> bool:
        """Returns whether to try this reader, when no reader is sure of any file."""
        return False

    def find_unsure(self, root: Root, config: ParseConfig, format_was_given: bool) -> list[Input]:
        """Returns the files to try when this reader is chosen, although `find` gave none."""
        files = self.matching_files(root)
        if not files and format_was_given:
            files = [file for file in root.files if file.path.name != SPARK_MARKER]
        return [Input.of(file) for file in files]

    def adjust(
        self, root: Root, inputs: list[Input], config: ParseConfig, notes: list[str]
    ) -> list[Input]:
        """Returns the inputs as they should be before their names give splits and clients."""
        return inputs

    def also_reads(self, root: Root, inputs: list[Input]) -> set[Path]:
        """Returns the root's files that are read besides the inputs, and so are not left out."""
        return set()

    def companions(self, path: Path) -> list[File]:
        """Returns the files outside --data that may be read with it, so that a change is seen."""
        return []
