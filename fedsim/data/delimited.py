"""Cutting a text table, such as a CSV file, into chunks of cells. Several readers need this."""

import shutil
from collections.abc import Generator, Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fedsim.base.errors import InputError
from fedsim.data import limits
from fedsim.data.files import streams
from fedsim.data.names import fold, meant
from fedsim.data.reader_interface import Build, Input
from fedsim.data.tables import cells, chunks, dialect, quotes, spaces
from fedsim.data.tables.chunks import Chunk
from fedsim.data.tables.dialect import Dialect

_TOTALS = ("total", "totals", "grand_total", "sum")

# What was inferred about the layout, with the names of the files of which each remark holds.
Remarks = dict[str, list[str]]


def read_chunks(
    file: Input,
    build: Build,
    *,
    flagged: Sequence[str | None] = (),
    column_names: Sequence[str] = (),
    header: bool | None = None,
    may_be_spaced: bool = True,
    holds_texts: bool = False,
    remarks: Remarks | None = None,
    notes_blank_rows: bool = False,
) -> Generator[Chunk, None, None]:
    """Yields the rows of one file, with every cell as text.

    Args:
        file: The table.
        build: The build, for its notes and its scratch folder.
        flagged: The columns that flags name, which help to find the header.
        column_names: Names for the columns of a table without a header.
        header: Whether the first row names the columns, or None if its cells are to tell.
        may_be_spaced: Whether spaces may separate the cells.
        holds_texts: Whether to look through the whole file for quotes that enclose no cell.
        remarks: Collects what was inferred, if given.
        notes_blank_rows: Whether to say how many rows of empty cells were left out.
    """
    with streams.reading(file.path, "a table"):
        form = _sniff(file, flagged, bool(column_names), header, may_be_spaced)
        if form is None:
            return
        chunks.check_width(form.width, file)
        if holds_texts and form.quoted and form.separator != " ":
            form = form._replace(quoted=quotes.enclose_cells(file.path, form))
        names = _column_names(form, column_names, file)
        if remarks is not None:
            for remark in _remarks(form, header_is_known=header is not None or bool(column_names)):
                remarks.setdefault(remark, []).append(file.path.name)
        batches = _filled(_parse(file, build, form), file, build if notes_blank_rows else None)
        for batch in _without_total(batches, file, build):
            yield Chunk(
                file,
                _named_columns(batch, names, file),
                len(batch),
                headerless=form.header is None,
                mark=form.mark,
                separator=form.separator,
            )


def _sniff(
    file: Input,
    flagged: Sequence[str | None],
    has_given_names: bool,
    header: bool | None,
    may_be_spaced: bool,
) -> Dialect | None:
    """Returns how the file is laid out, or None if it has no rows."""
    with streams.open_bytes(file.path) as stream:
        head = stream.read(limits.MAX_ROW_BYTES)

    def sniff(columns: list[str]) -> Dialect | None:
        # A number may name a column of a table that has no header to find it in.
        named = {fold(name) for name in columns if not name.isdigit()}
        numbered = has_given_names or any(name.isdigit() for name in columns)
        return dialect.sniff(
            file.path, head, named, header=header, numbered=numbered, may_be_spaced=may_be_spaced
        )

    columns = list(filter(None, flagged))
    form = sniff(columns)
    if any("," in name for name in columns):  # A name that the header lacks may be a list of them.
        in_header = form.header if form and form.header else []
        form = sniff([part for name in columns for part in meant(name, in_header)])
    if form is not None and head[form.start :].strip():
        return form
    if len(head) == limits.MAX_ROW_BYTES:
        raise ValueError(f"its first {len(head) >> 20} MiB hold no data, which is the limit")
    return None


def _remarks(form: Dialect, *, header_is_known: bool) -> Iterator[str]:
    if form.titles:
        yield f"the rows above the table are left out as a title: {form.titles}."
    if not form.quoted:
        yield "the quotes do not enclose cells, so they are read as part of the text."
    if form.header and not form.header[0]:
        yield "the first column has no name, and is left out as the rows' names or numbers."
    if header_is_known:
        return
    if not form.header:
        yield "the first row is read as an example. If it is a header, set --header=yes."
    elif any(name.isdigit() for name in form.header):
        yield "the first row is read as a header. If it is an example, set --header=no."


def _column_names(form: Dialect, given: Sequence[str], file: Input) -> list[str]:
    """Returns a name for every cell of a row, which is empty for a column that has none."""
    if given and form.header:
        raise InputError(
            f"--column_names would be ignored: {file.path} has a header. Remove it, or set "
            "--header=no if its first row is an example."
        )
    if given and len(given) != form.used:
        raise InputError(f"--column_names has {len(given)} names for {form.used} columns.")
    names = list(form.header or given or map(str, range(1, form.used + 1)))
    if any(names[form.width :]):
        raise InputError(
            f"The header of {file.path} names {len(names)} columns, but its rows have {form.width}."
        )
    return (names + [""] * form.width)[: form.width]


def _named_columns(batch: pa.RecordBatch, names: list[str], file: Input) -> dict[str, pa.Array]:
    """Leaves out the columns without a name: row numbers if first, or else stray separators."""
    kept_names = []
    kept_columns = []
    for number, (name, column) in enumerate(zip(names, batch.columns, strict=True), 1):
        if name:
            kept_names.append(name)
            kept_columns.append(column)
        elif number > 1 and not pc.all(_is_blank(column), min_count=0).as_py():
            raise InputError(f"Column {number} of {file.path} has no name. Give it one.")
    return chunks.named(kept_names, kept_columns, file)


def _parse(file: Input, build: Build, form: Dialect) -> Iterator[pa.RecordBatch]:
    separator = "\t" if form.separator == " " else form.separator
    ragged_rows = []

    def on_ragged_row(row: pa.csv.InvalidRow) -> str:
        if not row.text.replace(separator, "").strip():
            return "skip"
        ragged_rows.append(row)
        return "error"

    names = [str(index) for index in range(form.width)]
    read_options = pa.csv.ReadOptions(
        use_threads=False, block_size=limits.MAX_ROW_BYTES, column_names=names
    )
    parse_options = pa.csv.ParseOptions(
        delimiter=separator,
        quote_char='"' if form.quoted else False,
        newlines_in_values=True,
        invalid_row_handler=on_ragged_row,
    )
    convert_options = pa.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
    try:
        with _open_for_arrow(file, build, form) as stream:
            yield from pa.csv.open_csv(stream, read_options, parse_options, convert_options)
    except pa.ArrowInvalid as error:
        if ragged_rows:
            row = ragged_rows[0]
            raise InputError(
                f"{file.path}, data row {row.number}: {row.actual_columns} cells where "
                f"the others have {form.width}: {row.text[:60]!r}. Correct or remove it."
            ) from error
        if "UTF8" in str(error):
            raise UnicodeError from error
        if "straddl" in str(error):  # Arrow's word for a row that is longer than its block.
            limit = limits.MAX_ROW_BYTES >> 20
            raise ValueError(f"a quote is not closed, or a row is over {limit} MiB") from error
        raise


def _open_for_arrow(file: Input, build: Build, form: Dialect) -> pa.OSFile:
    """Opens a plain file, since Arrow's thread that reads ahead must not call back into Python."""
    if not streams.is_compressed(file.path) and form.separator != " ":
        stream = pa.OSFile(str(file.path))
        stream.seek(form.start)
        return stream
    copy = build.scratch / "table"
    copy.unlink(missing_ok=True)
    with streams.open_bytes(file.path) as source, copy.open("wb") as sink:
        source.read(form.start)
        if form.separator == " ":
            spaces.to_tabs(source, sink, file.path)
        else:
            shutil.copyfileobj(source, sink)
    return pa.OSFile(str(copy))


def _is_blank(column: pa.Array) -> pa.Array:
    return pc.equal(cells.trimmed(column), "")


def _filled(
    batches: Iterator[pa.RecordBatch], file: Input, build: Build | None
) -> Iterator[pa.RecordBatch]:
    """Leaves out the rows of empty cells, and notes that in `build`, if it is given."""
    num_blank = 0
    for batch in batches:
        filled = _without_blank_rows(batch)
        num_blank += len(batch) - len(filled)
        yield filled
    if build and num_blank:
        build.note(f"Rows of {file.path.name} that are left out as empty: {num_blank:,}.")


def _without_blank_rows(batch: pa.RecordBatch) -> pa.RecordBatch:
    is_blank = True
    for column in batch.columns:
        is_blank = pc.and_(is_blank, _is_blank(column))
        if not pc.any(is_blank).as_py():
            return batch
    return batch.filter(pc.invert(is_blank))


def _without_total(
    batches: Iterator[pa.RecordBatch], file: Input, build: Build
) -> Iterator[pa.RecordBatch]:
    """Leaves out a last row of sums, which would pass for a client or a huge example."""
    filled = (batch for batch in batches if len(batch))
    last = next(filled, None)
    if last is None:
        return
    for batch in filled:
        yield last
        last = batch
    if last.num_columns > 1 and not build.config.text_column:
        first_column = cells.trimmed(last.column(0))
        word = first_column[-1].as_py()
        says_total = fold(word.rstrip(":")) in _TOTALS
        if says_total and pc.index(first_column, word).as_py() == len(last) - 1:  # And no other.
            build.notes.append(f'The last row of {file.path.name}, "{word}", is left out.')
            last = last[:-1]
    yield last
