"""The fixed 90 tokens with which TFF and Reddi et al. (2021) prepare Shakespeare."""

from collections.abc import Iterable

from fedsim.data.atomizers.vocabulary import Vocabulary

_CHARACTERS = (
    "dhlptx@DHLPTX $(,048cgkoswCGKOSW[_#'/37;?bfjnrvzBFJNRVZ\"&*.26:\naeimquyAEIMQUY]!%)-159\r"
)


def learn(texts: Iterable[str], language: str | None) -> Vocabulary:
    """Returns the same vocabulary for any texts. One token stands for all other characters."""
    return Vocabulary(tuple(_CHARACTERS), exact=False)
