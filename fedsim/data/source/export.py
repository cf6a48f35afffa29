"""Writes a corpus of text or code out, as a folder or as one file."""

import dataclasses
import json
import urllib.parse
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from fedsim.base.errors import InputError
from fedsim.base.files import creating, writing
from fedsim.base.options import Config, option

if TYPE_CHECKING:
    from fedsim.data.store.stored import Stored

_INDEX_FILE = "index.jsonl"
# The parameter is the value of --files. The last column is the content, and the rest is metadata.
_SELECT_FILES = """
SELECT DISTINCT files.split, repository, path, url, commit_id, commit_date, stars, forks, sha256,
    size, reason, detail, CASE ?1 WHEN 'preprocessed' THEN CAST(preprocessed AS BLOB) ELSE raw END
FROM files JOIN repositories ON name = repository AND repositories.split = files.split
    LEFT JOIN contents USING (sha256)
WHERE (reason IS NOT NULL) = (?1 = 'rejected') ORDER BY id
"""


@dataclasses.dataclass(frozen=True, kw_only=True)
class TextExportConfig(Config):
    """The options of `fedsim corpus export` that apply only to text and code."""

    files: str = option(
        "preprocessed",
        "Which form of source code to write: as trained on, as found, or the files left out.",
        choices=("preprocessed", "raw", "rejected"),
    )
    file_ids: bool = option(False, "In one file, start each text with a comment that names it.")
    end_markers: bool = option(False, "In one file, end each text with the comment EOF.")
    reverse: bool = option(
        False, "In one file, reverse the order, which is most stars and then most lines first."
    )


class _Text(NamedTuple):
    name: str  # Its path within an exported folder.
    content: bytes
    metadata: dict[str, Any]  # Its row of the index. Only source code has one.


def export(stored: "Stored", output: Path, config: TextExportConfig) -> str:
    """Writes one file if `output` has a suffix, else a folder. Returns what to tell the user."""
    one_file = bool(output.suffix) and not output.is_dir()
    with writing(output):
        _refuse_misuse(stored, output, one_file, config)
    if stored.format == "source":
        texts = list(_source_files(stored, config.files))
    else:
        texts = list(_plain_texts(stored))
    if not texts:
        raise InputError(f"The corpus {stored.id} has no {config.files} files to export.")
    texts.sort(key=_by_stars_and_lines)
    if config.reverse:
        texts.reverse()
    with creating(output) as draft:
        if one_file:
            _write_file(texts, draft, stored.options.get("language"), config)
        else:
            _write_folder(texts, draft)
    return f"Wrote {len(texts):,} texts to {output}."


def _refuse_misuse(
    stored: "Stored", output: Path, one_file: bool, config: TextExportConfig
) -> None:
    if stored.kind != "text":
        labelled = " alone" if stored.has_texts else ""
        raise InputError(
            f"The corpus {stored.id} is not text{labelled}. Use --export_format=tff_sqlite."
        )
    if stored.format != "source" and config.files != "preprocessed":
        raise InputError(f"--files={config.files} applies only to source code. Remove it.")
    for name in ("file_ids", "end_markers", "reverse"):
        if getattr(config, name) and not one_file:
            raise InputError(
                f"--{name} would be ignored: {output} is a folder. "
                "For one file, give --output a suffix, as in corpus.txt."
            )
    if output.is_symlink() or output.is_file() or (output.exists() and any(output.iterdir())):
        raise InputError(f"{output} exists, and is never overwritten. Choose another --output.")


def _source_files(stored: "Stored", form: str) -> Iterator[_Text]:
    with stored.connect() as database:
        rows = database.execute(_SELECT_FILES, (form,))
        column_names = [name for name, *_ in rows.description[:-1]]
        for *values, content in rows:
            metadata = dict(zip(column_names, values, strict=True))
            name = f"{metadata['repository']}/{metadata['path']}"
            if len(stored.splits) > 1:
                name = f"{metadata['split']}/{name}"
            yield _Text(name, content or b"", metadata)


def _plain_texts(stored: "Stored") -> Iterator[_Text]:
    for number, (split, client, text) in enumerate(stored.texts()):
        # An id is any text, and must not lead to another folder.
        folder = urllib.parse.quote(client, safe=" '").replace(".", "%2E")
        name = "/".join(part for part in (split, folder, f"{number:08}.txt") if part)
        yield _Text(name, text.encode(errors="surrogatepass"), {})


def _by_stars_and_lines(text: _Text) -> tuple[int, int]:
    """Sorts the most stars first, and then the most lines. Unknown stars come after none."""
    stars = text.metadata.get("stars")
    if stars is None:
        stars = -1
    return -stars, -len(text.content.splitlines())


def _write_file(
    texts: list[_Text], path: Path, language: str | None, config: TextExportConfig
) -> None:
    comment = "#" if language in (None, "python") else "//"
    with path.open("wb") as file:
        for text in texts:
            if config.file_ids:
                heading = f"{comment} ID: {json.dumps(text.name)}"
                if reason := text.metadata.get("reason"):
                    heading += f" ({reason})"
                file.write(f"{heading}\n".encode())
            file.write(text.content)
            if not text.content.endswith(b"\n"):
                file.write(b"\n")
            if config.end_markers:
                file.write(f"{comment} EOF\n".encode())


def _write_folder(texts: list[_Text], folder: Path) -> None:
    for text in texts:
        path = folder / text.name
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            file.write(text.content)
    if texts[0].metadata:
        index = "".join(f"{json.dumps(text.metadata)}\n" for text in texts)
        (folder / _INDEX_FILE).write_text(index)
