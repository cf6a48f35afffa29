"""What holds of every atomizer in ATOMIZERS."""

import json
import pkgutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedsim.data import atomizers
from fedsim.data.atomizers import ATOMIZERS, learn_vocabulary
from fedsim.data.atomizers.vocabulary import Vocabulary
from fedsim.data.source.languages import OPENCL

CODE = st.lists(st.sampled_from(OPENCL.words) | st.text(st.characters(), max_size=3)).map("".join)
TEXTS = ["kernel void add(global int* a) {\n  a[0] += 1;\n}\n", "if (a) return;\n"]
PROSE = "if you return, add 1.\n"


def test_every_file_of_the_folder_is_in_the_table():
    files = {module.name for module in pkgutil.iter_modules(atomizers.__path__)}
    listed = {*ATOMIZERS, "batching", "vocabulary"}
    assert files == listed, "Give each atomizer a line in ATOMIZERS, in atomizers/__init__.py."


@pytest.mark.parametrize("name", ATOMIZERS)
@given(training=CODE, text=CODE)
def test_decoding_gives_back_any_text_after_a_trip_through_json(name, training, text):
    text += "\0\ud800\U0010ffff"
    vocabulary = learn_vocabulary(name, [training], "opencl")
    tokens = vocabulary.encode(text)
    stored = Vocabulary.from_json(json.loads(json.dumps(vocabulary.to_json())))
    if name in ("char", "greedy") or vocabulary.exact:
        assert stored.decode(tokens) == text
    else:
        known = [atom if atom in vocabulary.atoms else "\ufffd" for atom in vocabulary.split(text)]
        assert stored.decode(tokens) == "".join(known)
    assert 0 < tokens.min() <= tokens.max() < vocabulary.begin


@pytest.mark.parametrize("name", ATOMIZERS)
def test_plain_training_text_needs_no_escapes(name):
    vocabulary = learn_vocabulary(name, [PROSE], "opencl")
    assert set(vocabulary.split(PROSE)) <= set(vocabulary.atoms)


@pytest.mark.parametrize("name", ATOMIZERS)
def test_the_atoms_are_distinct_and_do_not_depend_on_the_order_of_the_texts(name):
    atoms = learn_vocabulary(name, TEXTS, "opencl").atoms
    assert isinstance(atoms, tuple) and len(set(atoms)) == len(atoms) > 0
    assert learn_vocabulary(name, TEXTS[::-1], "opencl").atoms == atoms, "Sort the atoms."


@pytest.mark.parametrize("name", ATOMIZERS)
def test_a_corpus_is_made_of_the_atomizers_tokens(name, write, load, examples):
    files = {f"{client}/{n}.py": f"{client} = {n}\n" for client in "ab" for n in range(10)}
    corpus = load(write(files), language="python", atomizer=name, sequence_length=8)
    x, _ = examples(corpus.train)
    assert corpus.task.num_outputs == corpus.vocabulary.size
    assert corpus.vocabulary.decode(x.ravel()).startswith("a ")
