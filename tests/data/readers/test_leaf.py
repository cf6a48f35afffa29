"""LEAF's data sets, in the forms that its own scripts write."""

import json

import pytest
from PIL import Image

from fedsim.base.errors import InputError
from fedsim.base.task import NO_LABEL

PROSE = "Now is the winter of our discontent made glorious summer by this sun of York. " * 3
TWEET = ["1467810369", "Mon Apr 06 22:19:45 PDT 2009", "NO_QUERY", "ann", "good day", "training"]


def leaf(x, y):
    return json.dumps({"users": ["ann"], "user_data": {"ann": {"x": x, "y": y}}})


def test_text_predicts_only_the_next_character(table, load, examples):
    corpus = load(table(leaf(["abc"] * 3, ["d"] * 3), "a.json"), sequence_length=3)
    x, y = examples(corpus.test)
    assert corpus.vocabulary.decode(x[0]) == "abc"
    assert y.tolist() == [[NO_LABEL, NO_LABEL, *corpus.vocabulary.encode("d")]]


@pytest.mark.parametrize("count", [2, 10, 200])
def test_characters_that_truly_follow_are_not_taken_for_classes(count, table, store):
    windows = [PROSE[start : start + 20] for start in range(count)]
    stored = store(table(leaf(windows, list(PROSE[20 : 20 + count])), "a.json"))
    assert stored.traits == {"last_label_only": True}


@pytest.mark.parametrize("classes", ["01", "ABCD", "pn", "+-", [0, 1], ["good", "bad"]])
def test_text_with_class_labels_is_refused_with_advice_that_works(classes, table, store, contents):
    texts = [PROSE[start : start + 20] for start in range(40)]
    path = table(leaf(texts, [classes[row % len(classes)] for row in range(40)]), "a.json")
    with pytest.raises(InputError, match=r"--label_column=y.*--text_column=x\.$"):
        store(path)
    assert contents(store(path, text_column="x")) == {"ann": texts}
    labelled = store(path, label_column="y")
    assert (labelled.kind, list(labelled.strings("x"))) == ("classification", texts)


def test_sent140_gives_its_tweets_from_the_last_stage_of_its_scripts(write, store, contents):
    names = ["all_data/all_data.json", "train/all_data_train_9.json", "test/all_data_test_9.json"]
    folder = write(dict.fromkeys(names, leaf([TWEET], [1])))
    with pytest.raises(InputError, match="text with class labels"):
        store(folder)
    stored = store(folder, text_column="x")
    assert contents(stored) == contents(stored, "test") == {"ann": ["good day"]}
    assert stored.notes[0] == "Files left out: all_data.json."


@pytest.mark.parametrize(
    ("x", "y"),
    [
        ([["<BOS>", "so"], ["it", "goes"], ["<EOS>", "<PAD>"]], {"target_tokens": [["so"]]}),
        ("so it goes", {"subreddit": "books", "score": 3}),
    ],
)
def test_reddit_gives_its_comments(x, y, table, store, contents):
    assert contents(store(table(leaf([x], [y]), "a.json"))) == {"ann": ["so it goes"]}


def test_celeba_finds_its_images_and_shrinks_them_as_leaf_does(write, store):
    folder = write({"train/a.json": leaf(["1.jpg", "2.jpg"], [0.0, 1.0])})
    with pytest.raises(InputError, match=r'"1\.jpg", which is not in the data'):
        store(folder)
    (images := folder / "raw/img_align_celeba").mkdir(parents=True)
    for name, colour in (("1.jpg", "black"), ("2.jpg", "white")):
        Image.new("RGB", (178, 218), colour).save(images / name)
    stored = store(folder)
    assert (stored.shapes["x"], stored.classes) == (("uint8", [2, 84, 84, 3]), ["0", "1"])
    assert stored.array("x").mean(axis=(1, 2, 3)).tolist() == [0, 255]
    assert store(folder / "train/a.json").digest == stored.digest
    Image.new("RGB", (178, 218), "red").save(images / "1.jpg")
    assert store(folder / "train/a.json").digest != stored.digest


def test_one_hot_labels_are_classes_and_further_lists_are_named(table, store, contents):
    users = {"ann": {"x": [[1, 2], [3, 4]], "y": [[0, 1], [1, 0]], "weights": [1, 2]}}
    stored = store(table(json.dumps({"user_data": users}), "a.json"))
    assert contents(stored) == {"ann": [([1, 2], "1"), ([3, 4], "0")]}
    assert stored.notes[0] == "Lists left out: weights."
