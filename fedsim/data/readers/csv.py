"""Text tables with commas, semicolons, tabs, bars or spaces, as programs and sheets save them."""

import csv
import gzip
from collections.abc import Iterator, Sequence
from pathlib import Path

from fedsim.data import delimited
from fedsim.data.file_finder import Input, Root
from fedsim.data.layout import text_files
from fedsim.data.names import listed
from fedsim.data.parse_config import ParseConfig
from fedsim.data.reader_interface import Batch, Build, Example, Options, Reader
from fedsim.data.tables import rows
from fedsim.data.tables.chunks import Chunk


class CsvReader(Reader):
    """Cuts the files into cells with `delimited`, and makes examples of those with `tables`."""

    suffixes = (".csv", ".tsv", ".tab", ".data")
    options = (*rows.OPTIONS, "column_names", "header")

    def is_best_guess(self, root: Root, config: ParseConfig) -> bool:
        return bool(text_files.tables(root, config))

    def find_unsure(self, root: Root, config: ParseConfig, format_was_given: bool) -> list[Input]:
        if format_was_given:
            return super().find_unsure(root, config, format_was_given)
        return [Input.of(file) for file in text_files.tables(root, config)]

    def read(self, build: Build) -> Iterator[Batch]:
        config = build.config
        first = build.inputs[0].path
        if text_files.is_plain(first) and not (build.format_was_given or config.names_a_column):
            build.note(f"{first.name} is read as a table. For text, set --data_format=text.")
        flagged = (
            config.label_column,
            config.text_column,
            config.image_column,
            config.weight_column,
            config.split_column,
            config.own_client_column,
        )
        # Each sentence of a lone column of text would fall apart at its spaces.
        is_one_column = config.text_column == "1" or len(config.column_names) == 1
        remarks: delimited.Remarks = {}

        def read_chunks(file: Input) -> Iterator[Chunk]:
            return delimited.read_chunks(
                file,
                build,
                flagged=flagged,
                column_names=config.column_names,
                header=config.has_header,
                may_be_spaced=not is_one_column,
                holds_texts=bool(config.text_column and config.label_column),
                remarks=remarks,
            )

        yield from rows.batches(build, read_chunks)
        for remark, file_names in remarks.items():
            build.notes.append(f"In {listed(file_names, most=3)}, {remark}")

    def write_examples(self, folder: Path, examples: Sequence[Example]) -> Options:
        with gzip.open(folder / "data.csv.gz", "wt", encoding="utf-8", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["", "who", "value", "label"])  # With row numbers, as pandas saves it.
            writer.writerows((row, *example) for row, example in enumerate(examples))
        return {"client_column": "who"}
