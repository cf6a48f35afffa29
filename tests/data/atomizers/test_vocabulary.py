import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedsim.base.errors import InputError
from fedsim.data.atomizers import learn_vocabulary
from fedsim.data.atomizers.vocabulary import Vocabulary
from fedsim.data.source.languages import LANGUAGES


@pytest.mark.parametrize("language", LANGUAGES)
@given(data=st.data())
def test_greedy_takes_the_longest_match(language, data):
    words = LANGUAGES[language].words
    text = rest = "".join(data.draw(st.lists(st.sampled_from([*words, "=", "x", "\n"]))))
    expected = []
    while rest:
        expected.append(max([rest[0], *filter(rest.startswith, words)], key=len))
        rest = rest[len(expected[-1]) :]
    vocabulary = learn_vocabulary("greedy", [text], language)
    assert [vocabulary.decode([token]) for token in vocabulary.encode(text)] == expected


def test_greedy_keeps_only_what_training_used():
    assert learn_vocabulary("greedy", ["if a"], "opencl").atoms == (" ", "a", "f", "i", "if")


def test_greedy_needs_a_language():
    with pytest.raises(InputError, match="--language"):
        learn_vocabulary("greedy", ["text"], None)


def test_shakespeare_has_the_tokens_of_tff():
    vocabulary = learn_vocabulary("shakespeare", [], None)
    assert (vocabulary.size, vocabulary.begin, vocabulary.end) == (90, 88, 89)
    assert vocabulary.encode("dh\r~").tolist() == [1, 2, 86, 87]
    assert vocabulary.decode([88, 1, 87, 87, 89, 0]) == "d\ufffd\ufffd"


def test_sampled_escapes_that_spell_nothing_still_decode():
    assert Vocabulary(("a",)).decode([2, 3, 1, *[17] * 6]) == "\ufffda\ufffd"


@pytest.mark.parametrize("change", [{"version": 2}, {"atoms": [1]}, {"atoms": "ab"}, {"exact": 1}])
def test_a_damaged_vocabulary_is_refused(change):
    with pytest.raises(InputError, match="damaged"):
        Vocabulary.from_json(Vocabulary(("a",)).to_json() | change)
