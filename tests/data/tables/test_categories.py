"""Which spellings are one category or class, and which cells are missing."""

import pandas as pd
import pytest

from fedsim.base.errors import InputError


def with_inputs(cells):
    return "kind,label\n" + "".join(f"{cell},{row % 2}\n" for row, cell in enumerate(cells))


@pytest.mark.parametrize(
    ("cells", "options", "count", "note"),
    [
        ("AA Aa aa", {}, 3, "kept apart"),
        ("AaBb AABB aabb CCDD", {}, 4, "kept apart"),
        ("mW MW kW", {}, 3, "kept apart"),
        ("AA Aa aa bb", {"spellings": "merge"}, 2, ""),
        ("Male male MALE Female", {}, 2, "merged"),
        ("M m F f", {}, 2, "merged"),
        ("Male male Female", {"spellings": "keep"}, 3, ""),
        ("EU NA AS", {}, 3, '"NA" for real'),
        ("north NA south", {}, 2, '"NA" for missing'),
        ("mild none severe", {}, 3, '"none" for real'),
        ("EU NA AS", {"missing_values": ["NA"]}, 2, "Missing categories"),
    ],
)
def test_categories_are_told_apart_aloud(cells, options, count, note, table, store):
    stored = store(table(with_inputs(cells.split())), **options)
    assert len(stored.traits["columns"]["kind"]) == count
    if note:
        assert note in "".join(stored.notes)
    else:
        assert not stored.notes


@pytest.mark.parametrize(
    ("cells", "classes"),
    [
        (["AA", "Aa", "aa"], ["AA", "Aa", "aa"]),
        (["a", " ", "?", "!", "b"], [" ", "!", "?", "a", "b"]),
        (["NA", "EU", "none"], ["eu", "na", "none"]),
        (["1.1", "1.10", "2.1"], ["1.1", "1.10", "2.1"]),
    ],
)
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_no_class_is_lost(cells, classes, suffix, tmp_path, store):
    frame = pd.DataFrame({"x": range(len(cells)), "label": cells})
    getattr(frame, f"to_{suffix}")(path := tmp_path / f"a.{suffix}", index=False)
    stored = store(path, label_type="class")
    assert (sorted(stored.classes), len(stored.array("y"))) == (classes, len(cells))


@pytest.mark.parametrize("ids", [("North", "north"), ("Zo\u00eb", "Zoe\u0308")])
def test_clients_whose_ids_look_alike_stay_apart_aloud(ids, table, store):
    stored = store(table("client,x,y\n{},1,0\n{},2,1\nsouth,3,1\n".format(*ids)))
    assert stored.splits["train"]["clients"] == 3
    assert "are different clients" in str(stored.notes)


def test_a_number_can_stand_for_missing(table, store):
    stored = store(table("x,label\n0,1.5\n1,-999\n2,2.5\n"), missing_values=["-999"])
    assert stored.array("y").ravel().tolist() == [1.5, 2.5]


def test_text_among_the_inputs_is_refused_with_advice_that_works(table, store):
    path = table("review,y\n" + "".join(f"text {row},{row % 2}\n" for row in range(60)))
    with pytest.raises(InputError, match=r"To classify its text, set --text_column\.$"):
        store(path, label_column="y")
    assert store(path, label_column="y", text_column="review").kind == "classification"
