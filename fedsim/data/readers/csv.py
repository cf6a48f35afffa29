"""Text tables with commas, semicolons, tabs, bars or spaces, as programs and sheets save them."""

import itertools
import shutil
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fedsim.base.errors import InputError
from fedsim.data import limits
from fedsim.data.files import streams
from fedsim.data.names import fold, listed
from fedsim.data.reader_interface import Batch, Build, Input
from fedsim.data.tables import cells, chunks, dialect, rows, spaces
from fedsim.data.tables.chunks import Chunk

OPTIONS = (*rows.OPTIONS, "column_names", "header")

_TOTALS = ("total", "totals", "grand_total", "sum")


def matches(name: str) -> bool:
    return name.endswith((".csv", ".tsv", ".tab", ".data"))


def read(build: Build) -> Iterator[Batch]:
    config = build.config
    flagged = [config.label_column, config.text_column, config.image_column, config.split_column]
    flagged += [] if config.client_ids else [config.client_column]
    header = None if config.header is None else config.header == "yes"
    # Each sentence of a lone column of text would fall apart at its spaces.
    may_be_spaced = config.text_column != "1" and len(config.column_names) != 1
    remarks: dict[str, list[Input]] = {}

    def read_one(one: Input) -> Iterator[Chunk]:
        return read_chunks(one, build, flagged, config.column_names, header, may_be_spaced, remarks)

    yield from rows.batches(build, read_one)
    for remark, inputs in remarks.items():
        build.notes.append(f"In {listed([one.path.name for one in inputs], most=3)}, {remark}")


def read_chunks(
    one: Input,
    build: Build,
    flagged: Sequence[str | None],
    given_names: Sequence[str] = (),
    header: bool | None = None,
    may_be_spaced: bool = True,
    remarks: dict[str, list[Input]] | None = None,
) -> Iterator[Chunk]:
    """`remarks` collects what was inferred, with the files of which it holds."""
    with streams.reading(one.path, "a table"):
        with streams.open_bytes(one.path) as file:
            head = file.read(limits.MAX_ROW_BYTES)
        # A number may name a column of a table that has no header to find it in.
        named = {fold(name) for name in flagged if name and not name.isdigit()}
        numbered = bool(given_names) or any(name and name.isdigit() for name in flagged)
        form = dialect.sniff(
            one.path, head, named, header=header, numbered=numbered, may_be_spaced=may_be_spaced
        )
        if form is None or not head[form.start :].strip():
            if len(head) == limits.MAX_ROW_BYTES:
                raise ValueError(
                    f"its first {len(head) >> 20} MiB hold no data, which is the limit"
                )
            return
        chunks.check_width(form.width, one)
        names = _names(form, given_names, one)
        if remarks is not None:
            for remark in _remarks(form, is_told=header is not None or bool(given_names)):
                remarks.setdefault(remark, []).append(one)
        filled = map(_without_blank_rows, _parse(one, build, form))
        for batch in _without_total(filled, one, build):
            arrays = batch.columns
            # Columns without a name are the row numbers of pandas and R, or stray separators.
            kept = [i for i, name in enumerate(names) if name]
            for index in (i for i in range(1, form.width) if not names[i]):
                if not pc.all(pc.equal(cells.trimmed(arrays[index]), ""), min_count=0).as_py():
                    raise InputError(f"Column {index + 1} of {one.path} has no name. Give it one.")
            columns = chunks.named([names[i] for i in kept], [arrays[i] for i in kept], one)
            yield Chunk(
                one,
                columns,
                len(arrays[0]),
                form.header is None,
                form.mark,
                separator=form.separator,
            )


def _remarks(form: dialect.Dialect, *, is_told: bool) -> Iterator[str]:
    if form.titles:
        yield f"the rows above the table are left out as a title: {form.titles}."
    if form.header and not form.header[0]:
        yield "the first column has no name, and is left out as the rows' names or numbers."
    if not is_told and not form.header:
        yield "the first row is read as an example. If it is a header, set --header=yes."
    elif not is_told and any(name.isdigit() for name in form.header or ()):
        yield "the first row is read as a header. If it is an example, set --header=no."


def _names(form: dialect.Dialect, given: Sequence[str], one: Input) -> list[str]:
    if given and form.header:
        raise InputError(
            f"--column_names would be ignored: {one.path} has a header. Remove it, or set "
            "--header=no if its first row is an example."
        )
    if given and len(given) != form.used:
        raise InputError(f"--column_names has {len(given)} names for {form.used} columns.")
    names = list(form.header or given or map(str, range(1, form.used + 1)))
    if any(names[form.width :]):
        raise InputError(
            f"The header of {one.path} names {len(names)} columns, but its rows have {form.width}."
        )
    return (names + [""] * form.width)[: form.width]


def _parse(one: Input, build: Build, form: dialect.Dialect) -> Iterator[Any]:
    ragged = []
    separator = "\t" if form.separator == " " else form.separator

    def judge(row: Any) -> str:
        if not row.text.replace(separator, "").strip():
            return "skip"
        ragged.append(row)
        return "error"

    names = [str(index) for index in range(form.width)]
    options = (
        pa.csv.ReadOptions(use_threads=False, block_size=limits.MAX_ROW_BYTES, column_names=names),
        pa.csv.ParseOptions(
            delimiter=separator,
            quote_char='"' if form.quoted else False,
            newlines_in_values=True,
            invalid_row_handler=judge,
        ),
        pa.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
    try:
        with _open(one, build, form) as file:
            yield from pa.csv.open_csv(file, *options)
    except pa.ArrowInvalid as error:
        if ragged:
            raise InputError(
                f"{one.path}, data row {ragged[0].number}: {ragged[0].actual_columns} cells where "
                f"the others have {form.width}: {ragged[0].text[:60]!r}. Correct or remove it."
            ) from error
        if "UTF8" in str(error):
            raise UnicodeError from error
        if "straddl" in str(error):
            limit = limits.MAX_ROW_BYTES >> 20
            raise ValueError(f"a quote is not closed, or a row is over {limit} MiB") from error
        raise


def _open(one: Input, build: Build, form: dialect.Dialect) -> Any:
    """Opens the data for Arrow, whose thread that reads ahead must not call back into Python."""
    if streams.plain_name(one.path.name) == one.path.name and form.separator != " ":
        file = pa.OSFile(str(one.path))
        file.seek(form.start)
        return file
    unpacked = build.scratch / "table"
    unpacked.unlink(missing_ok=True)
    with streams.open_bytes(one.path) as source, unpacked.open("wb") as sink:
        source.read(form.start)
        if form.separator == " ":
            spaces.to_tabs(source, sink, one.path)
        else:
            shutil.copyfileobj(source, sink)
    return pa.OSFile(str(unpacked))


def _without_blank_rows(batch: Any) -> Any:
    blank = True
    for column in batch.columns:
        blank = pc.and_(blank, pc.equal(cells.trimmed(column), ""))
        if not pc.any(blank).as_py():
            return batch
    return batch.filter(pc.invert(blank))


def _without_total(batches: Iterator[Any], one: Input, build: Build) -> Iterator[Any]:
    """Leaves out a last row of sums, which would pass for a client or a huge example."""
    ended: Iterator[Any] = itertools.chain((batch for batch in batches if len(batch)), [None])
    for batch, following in itertools.pairwise(ended):
        if following is None and batch.num_columns > 1 and not build.config.text_column:
            first = cells.trimmed(batch.column(0))
            word = first[-1].as_py()
            if (
                fold(word.rstrip(":")) in _TOTALS
                and pc.index(first, word).as_py() == len(first) - 1
            ):
                build.notes.append(f'The last row of {one.path.name}, "{word}", is left out.')
                batch = batch[:-1]
        yield batch
