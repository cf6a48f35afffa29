"""What a task knows of the data's own labels and columns."""

import dataclasses

import numpy as np
import pytest

from fedsim.base.errors import InputError
from fedsim.base.task import NamedInput
from fedsim.data.config import CorpusConfig
from fedsim.data.loading import open_corpus

ROWS = "colour,age,size,y\n" + "red,1,5,Sick\nblue,2,6,Well\ngreen,3,7,sick\n" * 10


def test_a_task_names_its_classes_as_written_and_places_each_column(table, load, examples):
    corpus = load(table(ROWS), scaling="none")
    assert corpus.task.classes == ("Sick", "Well")
    x, _ = examples(corpus.train)
    parts = {part.name: x[x[:, 0] == 2][0, part.start : part.end] for part in corpus.task.inputs}
    np.testing.assert_equal(parts, {"age": [2], "size": [6], "colour": [1, 0, 0]})
    assert corpus.task.inputs[-1] == NamedInput("colour", 2, (3,), "one_hot")


def test_a_corpus_that_was_stored_without_details_has_them_too(table, store):
    stored = dataclasses.replace(store(table(ROWS)), details={})
    task = open_corpus(stored, CorpusConfig()).task
    assert task.classes == ("sick", "well")
    assert [part.name for part in task.inputs] == ["age", "size", "colour"]


def test_equal_tables_keep_their_own_names(table, load):
    first = table(ROWS)
    second = table(ROWS.replace("age", "years"), "second.csv")
    names = [load(path).task.inputs[0].name for path in (first, second, first)]
    assert names == ["age", "years", "age"]


def test_the_positive_class_is_chosen_without_another_build(table, load):
    path = table(ROWS)
    plain = load(path)
    chosen = load(path, positive_class="SICK")
    assert (plain.task.positive_class, chosen.task.positive_class) == (1, 0)
    assert chosen.id == plain.id and chosen.digest != plain.digest
    assert load(path, positive_class="Well").digest == plain.digest
    assert load(table("x,y\n" + "1,-1\n2,1\n" * 9), positive_class=-1.0).task.positive_class == 0


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (ROWS, 'no class "Sik".*Did you mean "Sick"'),
        (ROWS + "red,1,5,Gone\n", "two classes, and the label has 3"),
        ("x,y\n" + "1,0.5\n2,1\n" * 9, "this is a regression task"),
    ],
)
def test_a_positive_class_that_does_not_fit_is_refused(rows, message, table, load):
    with pytest.raises(InputError, match=message):
        load(table(rows), positive_class="Sik")
