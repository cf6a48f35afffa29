import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedsim.base.errors import InputError
from fedsim.base.task import NO_LABEL
from fedsim.data.atomizers import batching
from fedsim.data.atomizers.batching import BATCHINGS, require_enough
from fedsim.data.atomizers.vocabulary import Vocabulary
from fedsim.data.tokens import Tokens

ABC = Vocabulary(("a", "b", "c"))
BEGIN, END, NO = ABC.begin, ABC.end, NO_LABEL
TEXTS = st.lists(st.text("abcé", max_size=20), max_size=5)


def rows(name, clients, length):
    """Returns x and y of these clients' texts, and the number of rows of each client."""
    texts = Tokens.of([np.int32([BEGIN, *ABC.encode(t), END]) for own in clients for t in own])
    cuts = BATCHINGS[name](texts.lengths, np.array([len(own) for own in clients]), length)
    return *batching.rows(texts, cuts, length, ABC.pad), cuts.rows_by_client


def test_windows_run_on_from_one_text_into_the_next():
    x, y, _ = rows("windows", [["ab", "c"]], 4)
    assert x.tolist() == [[BEGIN, 1, 2, END], [BEGIN, 3, 0, 0]]
    assert y.tolist() == [[1, 2, END, NO], [3, END, NO, NO]]


def test_padded_starts_each_text_on_its_own_row():
    x, y, _ = rows("padded", [["c", "abcab"]], 3)
    assert x.tolist() == [[BEGIN, 3, END], [BEGIN, 1, 2], [1, 2, END]]
    assert y.tolist() == [[3, END, NO], [1, 2, 3], [2, END, NO]]


@given(TEXTS, st.integers(1, 9))
def test_windows_predict_every_token_once(texts, length):
    _, y, _ = rows("windows", [texts], length)
    assert y[y != NO].tolist() == [token for text in texts for token in (*ABC.encode(text), END)]


@pytest.mark.parametrize("name", BATCHINGS)
@given(TEXTS, st.integers(1, 9))
def test_a_label_is_the_next_input(name, texts, length):
    x, y, _ = rows(name, [texts], length)
    assert x.shape == y.shape == (len(x), length)
    assert x.dtype == y.dtype == np.int32
    assert np.all((y[:, :-1] == x[:, 1:]) | (y[:, :-1] == NO) | (y[:, :-1] == END))


@pytest.mark.parametrize("name", BATCHINGS)
@given(st.lists(TEXTS, min_size=1, max_size=4), st.integers(1, 9))
def test_a_client_has_the_same_rows_among_others_as_alone(name, clients, length):
    alone = [rows(name, [texts], length) for texts in clients]
    np.testing.assert_equal(
        rows(name, clients, length), [*map(np.concatenate, zip(*alone, strict=True))]
    )
    assert all(len(x) == count for x, _, [count] in alone)


def test_too_little_text_is_an_error_that_says_so():
    require_enough(80, 80)
    with pytest.raises(InputError, match="too little text"):
        require_enough(79, 80)
