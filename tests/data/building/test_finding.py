"""Reuse, ids, and damage."""

import os
import sqlite3

import pytest

from fedsim.base.errors import InputError
from fedsim.data.building import builder, finding
from fedsim.data.store import cache as cache_folder

TABLE = "x,z,y\n" + "".join(f"{i},{i % 3},{i % 2}\n" for i in range(10))

pytestmark = pytest.mark.usefixtures("cache")


def alter(stored, statement):
    database = sqlite3.connect(stored.path, isolation_level=None)
    database.execute(statement)
    database.close()


def test_unchanged_input_is_not_read_again(table, store, monkeypatch):
    first = store(path := table(TABLE))
    monkeypatch.delattr(builder, "from_files")
    assert store(path).id == first.id


def test_it_is_read_again_after_a_reader_has_changed(table, store, monkeypatch, tmp_path, capsys):
    assert (finding._READERS_FOLDER / "csv.py").exists()
    (reader := tmp_path / "readers/mine.py").parent.mkdir()
    monkeypatch.setattr(finding, "_READERS_FOLDER", reader.parent)
    path = table(TABLE)
    for code in ("x = 1", "x = 1", "x = 2"):
        reader.write_text(code)
        store(path)
    assert capsys.readouterr().err.count("into the cache") == 2


def test_an_edit_gives_a_new_id_even_with_the_old_size_and_date(table, store):
    first, status = store(path := table(TABLE)), path.stat()
    while path.stat().st_ctime_ns == status.st_ctime_ns:  # The file system's clock is coarse.
        path.write_text(TABLE.replace("9", "8"))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert store(path).id != first.id
    assert store(first.id).array("x")[9, 0] == 9


def test_a_new_file_a_side_file_or_an_option_gives_a_new_id(write, table, store):
    folder = write({"a.csv": TABLE})
    found = [store(folder), store(folder, ignore_columns=["z"])]
    found += [store(folder, client_ids=[table("1\n" * n + "2\n" * (10 - n))]) for n in (3, 4)]
    found += [store(write({"b.csv": TABLE}))]
    assert len({stored.id for stored in found}) == 5


def test_an_id_or_its_start_serves_once_the_files_are_gone(table, store, load):
    path = table(TABLE)
    corpus = load(path)
    path.unlink()
    assert load(corpus.id).digest == load(corpus.id[:6].upper()).digest == corpus.digest
    with pytest.raises(InputError, match="--label_column would be ignored"):
        store(corpus.id, label_column="z")


def test_a_removed_corpus_is_built_again_from_its_path(table, store):
    stored = store(path := table(TABLE))
    cache_folder.remove(stored.id)
    with pytest.raises(InputError, match="nor the id of a stored corpus"):
        store(stored.id)
    assert store(path).path.exists()


DAMAGE = {
    "metadata has changed": "UPDATE meta SET value = replace(value, 'csv', 'tsv')",
    "its format is 0": "UPDATE meta SET value = '0' WHERE name = 'version'",
    "no such table": "DROP TABLE meta",
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_bad_metadata_is_refused_by_id_and_rebuilt_by_path(cause, table, store):
    stored = store(path := table(TABLE))
    alter(stored, DAMAGE[cause])
    with pytest.raises(InputError, match=f"{cause}.*fedsim corpus remove {stored.id}"):
        store(stored.id)
    assert store(path).id == store(stored.id).id


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE arrays SET content = zeroblob(length(content)) WHERE name = 'x'",
        "UPDATE arrays SET content = 'text' WHERE name = 'y'",
        "DELETE FROM arrays WHERE name = 'train/rows'",
    ],
)
def test_damaged_examples_never_reach_training(statement, table, store, load):
    alter(store(path := table(TABLE)), statement)
    with pytest.raises(InputError, match="cannot be used"):
        load(path)


def test_a_file_that_was_cut_short_or_renamed_is_refused(table, store):
    stored = store(table(TABLE))
    content = stored.path.read_bytes()
    cache_folder.path_of("abcdef").write_bytes(content)
    stored.path.write_bytes(content[: len(content) // 2])
    for name in ("abcdef", stored.id):
        with pytest.raises(InputError, match="cannot be used"):
            store(name)


def test_a_cache_inside_the_data_is_not_data(write, store, monkeypatch):
    folder = write({"a.csv": TABLE})
    monkeypatch.setenv("FEDSIM_CACHE", str(folder / "cache"))
    first = store(folder)
    monkeypatch.delattr(builder, "from_files")
    assert store(folder).id == first.id


def test_a_cache_that_cannot_be_written_is_named(table, store, monkeypatch):
    monkeypatch.setenv("FEDSIM_CACHE", str(path := table(TABLE)))
    with pytest.raises(InputError, match="Set FEDSIM_CACHE"):
        store(path)
