"""`sample`: draws, checks and stores samples until there are enough."""

import contextlib
import itertools
import os
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

import tqdm

from fedsim.base import user_code
from fedsim.base.errors import InputError
from fedsim.runtime.config import MachineConfig
from fedsim.runtime.tensorflow_setup import tensorflow_loaded
from fedsim.sampler import opencl, summary
from fedsim.sampler.checking import Sample, SampleChecker, fingerprint
from fedsim.sampler.config import SamplerConfig, identity
from fedsim.sampler.store import Store
from fedsim.training import interrupts
from fedsim.training.outputs.generations import Generation
from fedsim.training.outputs.registry import Registry

if TYPE_CHECKING:
    import pandas as pd


def sample(config: SamplerConfig, *, quiet: bool = False) -> "pd.DataFrame":
    """Does what `fedsim sample` does. Returns all that is stored: text, valid, complaint, copy.

    Raises:
      InputError: The model does not suit the config, a checker is missing, or `min_kernels` was
        not reached within `max_samples`. What was drawn is stored all the same.
    """
    import pandas as pd

    registry = Registry(config.root_output_dir)
    generation = registry.find(config.model)
    _check_model_suits(generation, config)
    start_text = _start_text(generation, config)
    checker = SampleChecker(generation, config)
    store = Store(registry.root, generation, identity(config))

    with interrupts.raised(), store.opened() as samples:
        num_stored = len(samples)
        new_samples = _draw_and_check(generation, config, start_text, checker, first=num_stored)
        with contextlib.closing(new_samples):
            num_valid = _add_until_enough(samples, new_samples, store, config, quiet)

    if not quiet:
        print(summary.text(generation, samples, num_stored, store.path))
    if num_valid < config.min_kernels:
        raise InputError(
            f"Only {num_valid:,} distinct samples of {len(samples):,} are valid, and "
            f"--min_kernels is {config.min_kernels:,}. They are stored. Raise --max_samples, "
            "lower --temperature, or train for longer."
        )
    return pd.DataFrame(samples, columns=Sample._fields)


def _check_model_suits(generation: Generation, config: SamplerConfig) -> None:
    if generation.task.kind != "text":
        raise InputError(
            f"{generation} does {generation.task.kind}, so it cannot write. Name a model of text."
        )
    generation.require_global_model("Sampling")
    model_name = generation.facts["spec"]["model"]
    if config.from_text is not None and model_name != "vae":
        raise InputError(f"--from_text needs a vae, and {generation} is {model_name}. Remove it.")
    if config.args and generation.facts["language"] != "opencl":
        raise InputError(f"--args is for OpenCL, which {generation} is not. Use --start_text.")


def _start_text(generation: Generation, config: SamplerConfig) -> str:
    if config.start_text is not None:
        return config.start_text
    if config.args:
        return opencl.signature(config.args)
    return opencl.START if generation.facts["language"] == "opencl" else ""


def _draw_and_check(
    generation: Generation,
    config: SamplerConfig,
    start_text: str,
    checker: SampleChecker,
    first: int,
) -> Generator[Sample, None, None]:
    """Yields the samples from number `first` on. TensorFlow starts only when one is asked for."""
    with tensorflow_loaded(MachineConfig()), user_code.import_path_restored():
        from fedsim.sampler.writing import Writer

        writer = Writer(generation, config, start_text)
        first_batch, num_skipped = divmod(first, writer.batch_size)
        threads = ThreadPoolExecutor(len(os.sched_getaffinity(0)))
        try:
            for batch_number in itertools.count(first_batch):
                texts = writer.batch(batch_number)
                if batch_number == first_batch:
                    texts = texts[num_skipped:]
                yield from threads.map(checker.check, texts)
        finally:
            threads.shutdown(cancel_futures=True)


def _add_until_enough(
    samples: list[Sample],
    new_samples: Iterator[Sample],
    store: Store,
    config: SamplerConfig,
    quiet: bool,
) -> int:
    """Adds to `samples` and to the store. Returns the number of distinct valid samples."""
    valid = {fingerprint(sample.text) for sample in samples if sample.valid}

    def needs_more() -> bool:
        lacks_kernels = len(valid) < config.min_kernels and len(samples) < config.sample_limit
        return len(samples) < config.min_samples or lacks_kernels

    hidden = True if quiet else None  # With None, the bar shows only on a terminal.
    with tqdm.tqdm(initial=len(samples), unit=" samples", leave=False, disable=hidden) as bar:
        # One at a time, so that what is stored does not depend on how it was asked for.
        while needs_more():
            sample = next(new_samples)
            store.add(sample)
            samples.append(sample)
            if sample.valid:
                valid.add(fingerprint(sample.text))
            if sample.valid is not None:
                bar.set_postfix_str(f"{len(valid)} distinct valid", refresh=False)
            bar.update()
    return len(valid)
