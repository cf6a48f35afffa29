"""From each client's texts to rows of tokens and next tokens, for a language model."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fedsim.base.errors import InputError
from fedsim.data import tokens
from fedsim.data.atomizers import batching, learn_vocabulary
from fedsim.data.atomizers.vocabulary import Vocabulary
from fedsim.data.config import CorpusConfig
from fedsim.data.division import Division
from fedsim.data.groups import Groups, spans, starts_of
from fedsim.data.store.stored import Stored
from fedsim.data.subwords import check_length
from fedsim.data.tokens import Tokens
from fedsim.hub.tokenizer import Tokenizer

_DEFAULT_SEQUENCE_LENGTH = 80


class TextOptions(NamedTuple):
    """Values for the options of the same names in `CorpusConfig`."""

    sequence_length: int
    atomizer: str
    batching: str | None  # None where the data is already cut into examples.


def defaults(stored: Stored) -> TextOptions:
    """Returns the values that the options for text take for this corpus, if none is given."""
    if stored.traits.get("last_label_only"):
        name = None
    elif stored.options.get("language"):
        name = "windows"
    else:
        name = "padded"
    return TextOptions(_DEFAULT_SEQUENCE_LENGTH, stored.traits.get("atomizer", "char"), name)


class TextEncoder:
    """Turns any texts into the tokens of one corpus.

    Its vocabulary is a pretrained model's `tokenizer`, or else is learnt from the training texts.
    """

    def __init__(
        self, stored: Stored, division: Division, config: CorpusConfig, tokenizer: Tokenizer | None
    ):
        default = defaults(stored)
        self.length = config.sequence_length or default.sequence_length
        self._is_cut = default.batching is None
        if self._is_cut and config.batching:
            raise InputError("--batching would be ignored: LEAF's text is already cut. Remove it.")
        if self._is_cut and tokenizer:
            raise InputError(
                "LEAF's text is cut to predict characters, and a pretrained --model predicts "
                "tokens. Give whole texts as --data, or use --model=lstm."
            )
        self._batching = batching.last_label_only
        if name := config.batching or default.batching:
            self._batching = batching.BATCHINGS[name]
        if tokenizer:
            check_length(self.length, tokenizer)
        atomizer = config.atomizer or default.atomizer
        self.vocabulary = tokenizer or _learnt(stored, division.splits["train"].rows, atomizer)
        self._tokens_by_corpus: dict[str, Tokens] = {}

    def encode(self, source: Stored, ids: Sequence[str], groups: Groups) -> "TextSplit":
        """Returns a split of some texts of `source`."""
        if source.id not in self._tokens_by_corpus:
            how = ["language", self.vocabulary.identity, self._is_cut]
            self._tokens_by_corpus[source.id] = tokens.of_corpus(source, how, self._tokenize)
        texts = self._tokens_by_corpus[source.id].take(groups.rows)
        return TextSplit(ids, texts, groups.sizes, self._batching, self.length, self.vocabulary.pad)

    def _tokenize(self, texts: Sequence[str]) -> list[np.ndarray]:
        vocabulary = self.vocabulary
        join = functools.partial(np.concatenate, dtype=np.int32)
        if not self._is_cut:
            frame = ([vocabulary.begin], [vocabulary.end])
            return [join([frame[0], each, frame[1]]) for each in vocabulary.tokenize(texts)]
        contexts = vocabulary.tokenize([text[:-1] for text in texts])
        labels = vocabulary.tokenize([text[-1] for text in texts])
        return [
            join([context if len(context) else [vocabulary.begin], label[:1]])
            for context, label in zip(contexts, labels, strict=True)
        ]


class TextSplit:
    """A split whose rows are cut from its clients' texts as they are loaded.

    Attributes:
      num_tokens: Those in all of its rows, without the padding.
    """

    def __init__(
        self,
        ids: Sequence[str],
        texts: Tokens,
        texts_by_client: np.ndarray,
        cut: batching.Batching,
        length: int,
        pad: int,
    ):
        self._texts = texts
        self._texts_by_client = texts_by_client
        self._first_texts = starts_of(texts_by_client)
        self._cut = cut
        self._length = length
        self._pad = pad
        cuts = cut(texts.lengths, texts_by_client, length)
        self.ids = ids
        self.sizes = cuts.rows_by_client.astype(np.int64)
        self.num_tokens = int(cuts.num_inputs.sum())

    def load(self, clients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns x and y of these clients, one after another."""
        counts = self._texts_by_client[clients]
        texts = self._texts.take(spans(self._first_texts[clients], counts))
        cuts = self._cut(texts.lengths, counts, self._length)
        return batching.rows(texts, cuts, self._length, self._pad)


def _learnt(stored: Stored, train_rows: np.ndarray, atomizer: str) -> Vocabulary:
    def learn(texts: Sequence[str]) -> object:
        return learn_vocabulary(atomizer, texts, stored.options.get("language")).to_json()

    return Vocabulary.from_json(tokens.learnt(stored, train_rows, atomizer, learn))
