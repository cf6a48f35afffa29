"""Whether a folder's .txt files are prose to learn, tables, or descriptions of other data."""

import re
from pathlib import Path

from fedsim.data.file_finder import Root, matching_name
from fedsim.data.files import number_text
from fedsim.data.files.folders import File, total_size
from fedsim.data.parse_config import ParseConfig

PROSE_SUFFIXES = (".txt", ".text", ".md", ".rst")
ENGINE_TABLE = re.compile(r"(train|test)_fd\d{3}\.txt")  # The tables of NASA's C-MAPSS.


def is_plain(path: Path) -> bool:
    """Returns whether a file's suffix leaves it open if it is a table or prose."""
    return matching_name(path).endswith((".txt", ".dat"))


def prose(root: Root) -> list[File]:
    """Returns the files that are named like prose."""
    return [file for file in root.files if matching_name(file.path).endswith(PROSE_SUFFIXES)]


def tables(root: Root, config: ParseConfig) -> list[File]:
    """Returns the text files that are tables, as spreadsheets and NumPy save them."""
    engines = [file for file in root.files if ENGINE_TABLE.fullmatch(matching_name(file.path))]
    if engines:  # The RUL files beside them are numbers too, but have other columns.
        return engines
    plain = [file for file in root.files if is_plain(file.path)]
    if config.names_a_column:
        return prose(root) or plain
    numeric = [file for file in plain if number_text.holds_numbers(file.path)]
    is_most = 2 * len(numeric) >= len(plain) or 2 * total_size(numeric) >= total_size(plain)
    return numeric if is_most else []


def outweigh_prose(files: list[File], root: Root) -> bool:
    """Returns whether there are any such files, and they are as large as the root's prose."""
    return bool(files) and total_size(files) >= total_size(prose(root))


def only_describe(files: list[File], root: Root, config: ParseConfig) -> bool:
    """Returns whether the root's text, being smaller and no table, just describes these files."""
    return outweigh_prose(files, root) and not tables(root, config)
