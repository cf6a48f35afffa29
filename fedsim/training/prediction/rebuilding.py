"""Builds a generation's model again, from its spec and any code of the user's."""

import dataclasses
import logging
from collections.abc import Callable

from fedsim.base import user_code
from fedsim.base.errors import InputError
from fedsim.base.model import Model
from fedsim.models.loading import build_model
from fedsim.training.outputs.generations import Generation

_log = logging.getLogger(__name__)

OwnModel = Callable[..., object] | str  # What `RunConfig.model` takes.


def model_of(generation: Generation, own: OwnModel | None = None) -> Model:
    """Builds the model, without its weights. `own` stands in for the user's code that made it."""
    config = generation.config
    trained = str(config.model)
    if own is not None:
        config = dataclasses.replace(config, model=own)  # type: ignore[arg-type]
        if not (user_code.is_reference(trained) and user_code.is_reference(str(config.model))):
            raise InputError(f"{generation} is the model {trained}. Leave out the argument model.")
        if _has_changed(generation, str(config.model)):
            _log.warning(
                "The code of %s, or a value that it uses, is not as it was when it trained %s. "
                "The predictions are right only if it still makes the same layers.",
                config.model,
                generation,
            )
    elif user_code.is_object_reference(trained):
        name = user_code.name_of(trained)
        raise InputError(
            f"The model of {generation} was the Python object {name}, which is not at hand here. "
            f'In Python, call fedsim.load_model("{generation}", root_output_dir, model={name}). '
            f"For the commands, put it in a file, and train with --model=path.py:{name}."
        )
    elif "model_digest" in generation.facts and _has_changed(generation, trained):
        raise InputError(
            f"The code of {trained} has changed since it trained {generation}, in that file or in "
            "one that it imports. Restore it."
        )
    if generation.base:  # Asking for it checks that its files are as they were.
        config = dataclasses.replace(config, model=generation.base.name)
    return build_model(config, generation.task)


def _has_changed(generation: Generation, reference: str) -> bool:
    if generation.facts.get("model_digest") == user_code.NO_DIGEST:
        return False  # Nothing can tell.
    return bool(user_code.differing(user_code.digests("model", reference), generation.facts))
