"""Batches of texts. Each sample has draws of its own, and leaves its batch when it ends."""

import dataclasses

import numpy as np

from fedsim.base import seeds
from fedsim.base.errors import InputError
from fedsim.models.vae import Vae
from fedsim.sampler import opencl
from fedsim.sampler.config import SamplerConfig
from fedsim.sampler.decoding import NOT_A_TOKEN, Decoder
from fedsim.training.outputs.generations import Generation
from fedsim.training.prediction.rebuilding import model_of

_STEPS_PER_CALL = 32
_LARGEST_PRETRAINED_BATCH = 16  # A transformer keeps keys and values for each token of each row.


@dataclasses.dataclass
class _Draft:
    """A sample that is being written."""

    text: str
    # The tokens of a character that is spelt out in several, of which the rest are still to come.
    pending_tokens: list[int] = dataclasses.field(default_factory=list)
    is_finished: bool = False


class Writer:
    """Generates texts from a published model. A text depends only on the config and its number."""

    def __init__(self, generation: Generation, config: SamplerConfig, start_text: str):
        vocabulary = generation.vocabulary
        assert vocabulary
        self._config = config
        self._start_text = start_text
        self._vocabulary = vocabulary
        self._is_opencl = generation.facts["language"] == "opencl"
        self._prompt = np.array([vocabulary.begin, *vocabulary.encode(start_text)], np.int32)
        self.batch_size = config.batch_size
        if generation.base:
            if len(self._prompt) >= (longest := generation.base.tokenizer.longest):
                raise InputError(
                    f"--start_text has {len(self._prompt):,} tokens, and the model can read only "
                    f"{longest:,}. Shorten it."
                )
            self.batch_size = min(config.batch_size, _LARGEST_PRETRAINED_BATCH)
        trainable, non_trainable = generation.weights()
        model, trainable = model_of(generation).merged(trainable)
        self._decoder = Decoder(
            model,
            (trainable, non_trainable),
            generation.task,
            vocabulary,
            config.temperature,
            config.top_k,
        )

    def batch(self, batch_number: int) -> list[str]:
        """Returns a batch of texts, of which the first has the number `batch_number * size`."""
        size = self.batch_size
        numbers = np.arange(batch_number * size, (batch_number + 1) * size)
        rngs = [seeds.generator(self._config.seed, "sample", number) for number in numbers.tolist()]
        drafts = [_Draft(self._start_text) for _ in range(size)]

        # The first step reads the prompt's last token.
        states = self._decoder.start(size, self._prompt[:-1], self._latents(numbers, rngs))
        last_tokens = np.full(size, self._prompt[-1])
        active_rows = np.arange(size)
        while len(active_rows):
            draws = np.stack([rngs[row].random(_STEPS_PER_CALL, np.float32) for row in active_rows])
            tokens, states = self._decoder.draw(last_tokens, states, draws)
            self._check_tokens(tokens)
            for row, row_tokens in zip(active_rows, tokens.tolist(), strict=True):
                self._extend(drafts[row], row_tokens)
            goes_on = np.array([not drafts[row].is_finished for row in active_rows])
            active_rows = active_rows[goes_on]
            last_tokens = tokens[goes_on, -1]
            states = [state[goes_on] for state in states]
        return [draft.text for draft in drafts]

    def _check_tokens(self, tokens: np.ndarray) -> None:
        # The decoder gives the latter no chance, so it draws one only from infinite logits.
        if np.isin(tokens, [NOT_A_TOKEN, *self._vocabulary.never_drawn]).any():
            raise InputError("The model's outputs are not finite. Choose an earlier generation.")

    def _extend(self, draft: _Draft, new_tokens: list[int]) -> None:
        """Adds the tokens to the draft, as far as the sample reaches."""
        vocabulary = self._vocabulary
        tokens = draft.pending_tokens + new_tokens
        has_end_token = vocabulary.end in tokens
        num_usable = tokens.index(vocabulary.end) if has_end_token else vocabulary.whole(tokens)
        added = vocabulary.decode(tokens[:num_usable])
        draft.pending_tokens = tokens[num_usable:]

        longest = len(self._start_text) + self._config.max_length
        draft.text = (draft.text + added)[:longest]
        draft.is_finished = has_end_token or len(draft.text) == longest
        if self._is_opencl and "}" in added:
            end = opencl.end_of_kernel(draft.text, len(self._start_text))
            if end is not None:
                draft.text = draft.text[:end]
                draft.is_finished = True

    def _latents(self, numbers: np.ndarray, rngs: list[np.random.Generator]) -> np.ndarray | None:
        """Returns a latent for each sample of a VAE: from the prior, or from between two texts."""
        config = self._config
        model = self._decoder.model
        if not isinstance(model, Vae):
            return None
        if config.from_text is None or config.to_text is None:
            return np.stack([rng.standard_normal(model.latent_size, np.float32) for rng in rngs])
        first = self._decoder.latent(config.from_text)
        last = self._decoder.latent(config.to_text)
        line = np.linspace(first, last, config.interpolations, dtype=np.float32)
        return line[numbers % config.interpolations]
