"""A generation's corpus, which has to be found again."""

import dataclasses

from fedsim.base.errors import InputError
from fedsim.data.building.finding import find_or_build
from fedsim.data.corpus import Corpus
from fedsim.data.loading import open_corpus
from fedsim.data.store import cache
from fedsim.data.store.stored import Stored
from fedsim.training.outputs.generations import Generation


def corpus_of(generation: Generation) -> Corpus:
    """Opens the generation's corpus from the cache, or else from the files that its run read."""
    config = generation.config
    if generation.base:  # Asking for it checks that its tokenizer is at hand.
        config = dataclasses.replace(config, model=generation.base.name)
    corpus_id = generation.facts["corpus_id"]
    try:
        stored = Stored.open(corpus_id) if cache.resolve(corpus_id) else find_or_build(config)
        corpus = open_corpus(stored, config)
        if corpus.digest != generation.facts["corpus_digest"]:
            raise InputError(f"{config.data} has changed since.")
    except InputError as error:
        raise InputError(
            f"The examples that {generation} trained on are not at hand: {error} Restore them, "
            f"or make the corpus {corpus_id} again with `fedsim corpus build` where they now lie."
        ) from error
    return corpus
