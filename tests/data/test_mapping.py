"""What is made once from a corpus, and then mapped: its large arrays, and its tokens."""

import json
import mmap

import numpy as np
import pytest

from fedsim.data import words
from fedsim.data.atomizers.vocabulary import Vocabulary
from fedsim.data.config import CorpusConfig
from fedsim.data.loading import load_corpus
from fedsim.data.store import cache as store
from fedsim.data.store import derived
from fedsim.hub.tokenizer import Tokenizer
from tests import tiny_models
from tests.support import config_of, sentences, write_texts


def is_mapped(array):
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(getattr(array, "obj", None), mmap.mmap)


def everything(corpus):
    return [split.load(np.arange(len(split.sizes))) for split in corpus.splits().values()]


def test_a_large_array_is_mapped_is_made_again_if_damaged_and_goes_with_its_corpus(cache):
    x = np.random.default_rng(0).random((300, 1000), np.float32)
    stored = load_corpus(CorpusConfig(data=(x, np.arange(300) % 2))).origin.stored
    assert is_mapped(stored.array("x"))
    [path] = (path for path in store.derived_folder(stored.id).iterdir() if not path.suffix)
    content = path.read_bytes()
    for damaged in (content[:99] + b"?" + content[100:], content[:-9], b""):
        path.write_bytes(damaged)
        np.testing.assert_array_equal(stored.array("x"), x)
    store.remove(stored.id)
    assert not path.parent.exists()


def test_a_cache_that_cannot_be_written_is_named_and_the_array_is_still_given(cache, caplog):
    (cache / "derived").touch()
    assert derived.array("id", "key", np.uint8, lambda: [b"ab", b"c"]).tobytes() == b"abc"
    assert "held in memory" in caplog.text


@pytest.mark.parametrize("kind", ["char", "words", "bert", "gpt2"])
def test_texts_are_tokenised_once_whatever_their_length_and_split(
    cache, tmp_path, monkeypatch, kind
):
    options = {"data": write_texts(tmp_path / "texts", sentences())}
    if kind in ("words", "bert"):
        options = {"data": tiny_models.reviews(), **tiny_models.COLUMNS}
    if kind in ("bert", "gpt2"):
        options["model"] = getattr(tiny_models, kind)(tmp_path / "model")
    first = load_corpus(config_of(sequence_length=9, **options))
    for owner, name in ((Vocabulary, "encode"), (Tokenizer, "tokenize"), (words, "split")):
        monkeypatch.setattr(owner, name, None)
    again = load_corpus(config_of(sequence_length=9, **options))
    assert again.digest == first.digest
    np.testing.assert_equal(everything(again), everything(first))
    if kind != "words":  # Whose vocabulary is that of the training texts, and so changes.
        assert load_corpus(config_of(sequence_length=7, seed=1, **options)).digest != first.digest


def test_two_models_that_share_a_tokenizer_but_not_its_ends_do_not_share_tokens(tmp_path):
    model = tiny_models.gpt2(tmp_path / "gpt2")
    config = config_of(
        data=write_texts(tmp_path / "t", sentences()), model=model, sequence_length=9
    )
    for begin in (tiny_models.END, 5):
        path = model / "config.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | {"bos_token_id": begin}))
        assert everything(load_corpus(config))[0][0][0, 0] == begin


def test_a_text_that_is_cut_keeps_its_closing_token_and_a_typed_one_stays_text(tmp_path):
    data = tiny_models.reviews(4).assign(review=["red cats", "red cat dog owl", "[SEP]", "owl"])
    options = {"model": tiny_models.bert(tmp_path), "sequence_length": 5, **tiny_models.COLUMNS}
    corpus = load_corpus(config_of(data=data.assign(mood=[0, 1, 0, 1], site="a"), **options))
    found = sorted(row for x, _ in everything(corpus) for row in x.tolist())
    assert found == [[2, 1, 1, 1, 3], [2, 4, 7, 8, 3], [2, 4, 7, 10, 3], [2, 9, 3, -1, -1]]
