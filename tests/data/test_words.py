"""Texts with labels."""

import numpy as np
import pandas as pd
import pytest

from fedsim.base.errors import InputError
from fedsim.data import words

FRAME = pd.DataFrame(
    {
        "review": ["Good, GOOD film!", 'A "bad"\nfilm', "", "so so so very long"] * 5,
        "stars": [1, 0, 0, 1] * 5,
        "funny": [1, 1, 0, 0] * 5,
    }
)
OPTIONS = {"text_column": "review", "label_column": "stars"}


def test_the_vocabulary_and_the_length_come_from_training_texts(write, load, examples):
    files = {"train.csv": FRAME.to_csv(index=False), "test.csv": "review,stars\nNew film,1\n"}
    corpus = load(write(files), **OPTIONS, sequence_length=3, vocabulary_size=6)
    task = corpus.task
    assert (task.kind, task.input_shape, task.input_dtype) == ("classification", (3,), "int32")
    assert corpus.origin.words.vocabulary == ("", "[UNK]", "so", "film", "good", "a")
    assert (task.vocabulary_size, corpus.train.sizes.sum()) == (6, 20)
    assert examples(corpus.test)[0].tolist() == [[1, 3, 0]]
    assert "first 3 words, which cuts 25.0%" in corpus.origin.stored.notes[-1]
    assert load(write(files), **OPTIONS).inferred["sequence_length"] == 5


def test_every_kind_of_table_and_arrays_give_one_corpus(tmp_path, load):
    FRAME.to_csv(tmp_path / "a.csv", index=False)
    FRAME.to_csv(tmp_path / "a.tsv", index=False, sep="\t")
    FRAME.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    FRAME.to_parquet(tmp_path / "a.parquet")
    np.savez(tmp_path / "a.npz", review=FRAME.review.tolist(), stars=FRAME.stars)
    assert len({load(path, **OPTIONS).digest for path in tmp_path.glob("a.*")}) == 1
    several = load(tmp_path / "a.csv", text_column="review", label_column="stars,funny")
    assert (several.task.kind, several.task.input_dtype) == ("multi_label", "int32")


@pytest.mark.parametrize(
    "odd", [['"It opens'], ['"It opens', "goes on", 'and closes"'], ["One\x85line"]]
)
def test_no_row_is_lost_to_a_quote_far_down_a_file_with_tabs(odd, table, store):
    texts = ["Fine, thanks"] * 150 + odd + ["Poor"] * 5
    path = table("".join(f"{text}\t{row % 2}\n" for row, text in enumerate(texts)), "a.txt")
    assert list(store(path, text_column="1", label_column="2").strings("x")) == texts


def test_a_stray_quote_far_down_a_file_with_commas_is_refused(table, store):
    rows = "review,stars\n" + "fine,1\n" * 150 + '"poor,0\nthe "end" of it,0\n'
    with pytest.raises(InputError, match="stray quote in data row 151"):
        store(table(rows), **OPTIONS)


@pytest.mark.parametrize("options", [{"atomizer": "char"}, {"scaling": "none"}])
def test_a_flag_that_does_not_apply_to_words_is_refused(options, table, load):
    with pytest.raises(InputError, match="would be ignored: this is a classification task on"):
        load(table(FRAME.to_csv(index=False)), **OPTIONS, **options)


@pytest.mark.usefixtures("runtime")
def test_keras_gives_the_same_tokens():
    import keras
    import tf_keras

    rng = np.random.default_rng(0)
    characters = [*map(chr, range(128)), *"ÉéİΣß\x85\xa0\u2028\u3000\u2019😀", *"aB " * 30]
    texts = [
        "".join(characters[i] for i in rng.integers(len(characters), size=size % 40))
        for size in range(600)
    ]
    encoder, _ = words.learn(texts[:400], 300, 5)
    for library in (keras, tf_keras):
        layer = library.layers.TextVectorization(**encoder.to_json())
        np.testing.assert_array_equal(layer(texts), encoder(texts))
