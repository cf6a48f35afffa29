"""From a config to its model: a built-in one, a pretrained one, or the user's own in Keras."""

import functools

from fedsim.base import parts
from fedsim.base.model import Model
from fedsim.base.task import Task
from fedsim.models.config import MODELS, ModelConfig, choose_model


def build_model(config: ModelConfig, task: Task) -> Model:
    """Builds the model that the config names, or the default one for the task."""
    name = choose_model(config, task)
    crops_itself = name in MODELS and MODELS[name].crops_itself
    if config.cropping_flags and not crops_itself:
        from fedsim.models.cropping import Cropped  # It imports TensorFlow.

        return Cropped(functools.partial(_build, name, config), task, config)
    return _build(name, config, task)


def _build(name: str, config: ModelConfig, task: Task) -> Model:
    if name in MODELS:
        return parts.load("model", name, MODELS)(task, config)
    if config.pretrained:
        from fedsim.models.keras import versions

        with versions.backend_blamed(f"--model={name}"):
            from fedsim.models.pretrained.model import PretrainedModel

            return PretrainedModel(task, config)
    # A user's function returns a Keras model, which the adapter loads and makes into a `Model`.
    from fedsim.models.keras import adapter  # Keras 3 is slow to import.

    return adapter.from_file(task, config)
