"""Batches of texts. Each sample has draws of its own, and leaves its batch when it ends."""

import dataclasses

import numpy as np

from fedsim.base import seeds
from fedsim.base.errors import InputError
from fedsim.data.atomizers.vocabulary import PAD
from fedsim.models.vae import Vae
from fedsim.registry.loading import model_of
from fedsim.sampler import opencl
from fedsim.sampler.config import SamplerConfig
from fedsim.sampler.decoding import Decoder
from fedsim.training.outputs.generations import Generation

_STEPS_A_CALL = 32


@dataclasses.dataclass
class _Draft:
    text: str
    escapes: list[int] = dataclasses.field(default_factory=list)  # A part of a character.


class Writer:
    def __init__(self, generation: Generation, config: SamplerConfig, start: str):
        vocabulary = generation.vocabulary
        assert vocabulary
        self._config, self._start, self._vocabulary = config, start, vocabulary
        self._is_opencl = generation.facts["language"] == "opencl"
        model, choosing = model_of(generation), (config.temperature, config.top_k)
        self._decoder = Decoder(model, generation.weights(), generation.task, vocabulary, *choosing)
        self._prompt = np.array([vocabulary.begin, *vocabulary.encode(start)], np.int32)

    def batch(self, number: int) -> list[str]:
        """The samples from `number` times the batch size on."""
        size = self._config.batch_size
        numbers = np.arange(number * size, (number + 1) * size)
        rngs = [seeds.generator(self._config.seed, "sample", sample) for sample in numbers.tolist()]
        states = self._decoder.start(size, self._prompt[:-1], self._latents(numbers, rngs))
        rows, last = np.arange(size), np.full(size, self._prompt[-1])
        drafts = [_Draft(self._start) for _ in range(size)]
        while len(rows):
            draws = np.stack([rngs[row].random(_STEPS_A_CALL, np.float32) for row in rows])
            tokens, states = self._decoder.draw(last, states, draws)
            if np.isin(tokens, [PAD, self._vocabulary.begin]).any():  # They have no chance.
                raise InputError(
                    "The model's outputs are not finite. Choose an earlier generation."
                )
            pairs = zip(rows, tokens.tolist(), strict=True)
            going = np.array([self._goes_on(drafts[row], own) for row, own in pairs])
            rows, last, states = rows[going], tokens[going, -1], [state[going] for state in states]
        return [draft.text for draft in drafts]

    def _goes_on(self, draft: _Draft, tokens: list[int]) -> bool:
        """Adds the tokens to the draft, as far as the sample reaches."""
        vocabulary, limit = self._vocabulary, len(self._start) + self._config.max_length
        tokens = draft.escapes + tokens
        has_ended = vocabulary.end in tokens
        count = tokens.index(vocabulary.end) if has_ended else vocabulary.whole(tokens)
        added, draft.escapes = vocabulary.decode(tokens[:count]), tokens[count:]
        draft.text = (draft.text + added)[:limit]
        if (
            self._is_opencl
            and "}" in added
            and (end := opencl.end_of_kernel(draft.text, len(self._start)))
        ):
            draft.text, has_ended = draft.text[:end], True
        return not has_ended and len(draft.text) < limit

    def _latents(self, numbers: np.ndarray, rngs: list[np.random.Generator]) -> np.ndarray | None:
        config, model = self._config, self._decoder.model
        if not isinstance(model, Vae):
            return None
        if config.from_text is None or config.to_text is None:
            return np.stack([rng.standard_normal(model.latent_size, np.float32) for rng in rngs])
        first, last = map(self._decoder.latent, (config.from_text, config.to_text))
        line = np.linspace(first, last, config.interpolations, dtype=np.float32)
        return line[numbers % config.interpolations]
