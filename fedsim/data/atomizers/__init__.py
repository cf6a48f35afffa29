"""Atomizers, which choose the tokens (atoms) that text is cut into: a file each. Begin with `char`.

To add one, write a file here with the function below, and give its name a line in `ATOMIZERS`.
tests/data/atomizers/test_contract.py then checks it.

    def learn(texts: Iterable[str], language: str | None) -> Vocabulary

`texts` are the training texts, and `language` is the value of --language, for source code.

Two files are no atomizers. `vocabulary` encodes and decodes text by the atoms that were learnt, and
`batching` cuts the tokens into a model's examples.
"""

import importlib
from collections.abc import Iterable

from fedsim.data.atomizers.vocabulary import Vocabulary

# The values of --atomizer, each the name of a file in this folder.
ATOMIZERS = (
    "char",
    "greedy",
    "shakespeare",
)


def learn_vocabulary(atomizer: str, texts: Iterable[str], language: str | None) -> Vocabulary:
    """Returns the vocabulary that the named atomizer learns from the training texts."""
    module = importlib.import_module(f"{__name__}.{atomizer}")
    if not hasattr(module, "learn"):
        raise NotImplementedError(f"Add `def learn(texts, language)` to {module.__file__}.")
    return module.learn(texts, language)
