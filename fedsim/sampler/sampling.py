"""`sample`: draws, checks and stores samples until there are enough."""

import contextlib
import itertools
import os
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

import tqdm

from fedsim.base.errors import InputError
from fedsim.registry.finding import Registry
from fedsim.runtime.config import MachineConfig
from fedsim.runtime.tensorflow_setup import load_tensorflow
from fedsim.sampler import opencl, summary
from fedsim.sampler.config import SamplerConfig, identity
from fedsim.sampler.judging import Judge, Sample, fingerprint
from fedsim.sampler.store import Store
from fedsim.training import interrupts
from fedsim.training.outputs.generations import Generation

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
    start, judge = _start(generation, config), Judge(generation, config)
    store = Store(registry.root, generation, identity(config))
    with interrupts.raised(), store.opened() as samples:
        stored, valid = len(samples), {fingerprint(one.text) for one in samples if one.valid}

        def needs_more() -> bool:
            lacks_kernels = len(valid) < config.min_kernels and len(samples) < config.cap
            return len(samples) < config.min_samples or lacks_kernels

        # One at a time, so that what is stored does not depend on how it was asked for.
        with (
            contextlib.closing(_judged(generation, config, start, judge, stored)) as more,
            tqdm.tqdm(initial=stored, unit=" samples", leave=False, disable=quiet or None) as bar,
        ):
            while needs_more():
                store.add(one := next(more))
                samples.append(one)
                valid |= {fingerprint(one.text)} if one.valid else set()
                bar.set_postfix_str(f"{len(valid)} distinct valid" * (one.valid is not None), False)
                bar.update()
    if not quiet:
        print(summary.text(generation, samples, stored, store.path))
    if len(valid) < config.min_kernels:
        raise InputError(
            f"Only {len(valid):,} distinct samples of {len(samples):,} are valid, and "
            f"--min_kernels is {config.min_kernels:,}. They are stored. Raise --max_samples, "
            "lower --temperature, or train for longer."
        )
    return pd.DataFrame(samples, columns=Sample._fields)


def _start(generation: Generation, config: SamplerConfig) -> str:
    """Also refuses the options that do not suit the model."""
    kind, is_opencl = generation.facts["spec"]["model"], generation.facts["language"] == "opencl"
    if not generation.vocabulary:
        raise InputError(
            f"{generation} does {generation.task.kind}, so it cannot write. Name a model of text."
        )
    if config.from_text is not None and kind != "vae":
        raise InputError(f"--from_text needs a vae, and {generation} is {kind}. Remove it.")
    if config.args and not is_opencl:
        raise InputError(f"--args is for OpenCL, which {generation} is not. Use --start_text.")
    if config.start_text is not None:
        return config.start_text
    return opencl.signature(config.args) if config.args else opencl.START * is_opencl


def _judged(
    generation: Generation, config: SamplerConfig, start: str, judge: Judge, first: int
) -> Generator[Sample, None, None]:
    """Yields the samples from number `first` on."""
    load_tensorflow(MachineConfig())
    from fedsim.sampler.writing import Writer

    writer, (batch, skipped) = Writer(generation, config, start), divmod(first, config.batch_size)
    checkers = ThreadPoolExecutor(len(os.sched_getaffinity(0)))
    try:
        for number in itertools.count(batch):
            yield from checkers.map(judge, writer.batch(number)[skipped * (number == batch) :])
    finally:
        checkers.shutdown(cancel_futures=True)
