"""The table of models, and the options that choose and shape one."""

import dataclasses

from fedsim.base import user_code
from fedsim.base.errors import InputError
from fedsim.base.options import Condition, SeededConfig, option, when
from fedsim.base.task import Task


@dataclasses.dataclass(frozen=True)
class Entry:
    """A line of the table of models. The builder takes the task and the `ModelConfig`."""

    builder: str  # Named, not imported, so that flags are checked before TensorFlow loads.
    reads: str  # "features", "images", "text" or "its own targets"


MODELS = {
    "linear": Entry("fedsim.models.dense:linear", "features"),
    "2nn": Entry("fedsim.models.dense:two_hidden_layers", "features"),
    "cnn": Entry("fedsim.models.cnn:Cnn", "images"),
    "fedavg_cnn": Entry("fedsim.models.emnist:fedavg_cnn", "images"),
    "autoencoder": Entry("fedsim.models.emnist:autoencoder", "its own targets"),
    "resnet18": Entry("fedsim.models.resnet:resnet18", "images"),
    "lstm": Entry("fedsim.models.language:LanguageModel", "text"),
    "gru": Entry("fedsim.models.language:LanguageModel", "text"),
    "rnn": Entry("fedsim.models.language:LanguageModel", "text"),
    "vae": Entry("fedsim.models.vae:Vae", "text"),
}

_SMALLEST_IMAGE_SIDE = 6  # The convolutions and the pooling of `cnn` leave one pixel of this.

_OWN_FILE = Condition(
    "--model=path.py:function", lambda config: user_code.is_reference(config.model or "")
)
_RESNET = when("model", "resnet18")
_VAE = when("model", "vae")
_RECURRENT = Condition(
    "--model=lstm|gru|rnn|vae", lambda config: config.model in (None, "lstm", "gru", "rnn", "vae")
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class ModelConfig(SeededConfig):
    """The options that choose a model and shape it."""

    model: str | None = option(
        None,
        "What to train: a linear model, McMahan et al.'s two hidden layers of 200 or fedavg_cnn, "
        "Reddi et al.'s cnn, autoencoder, ResNet-18 or character LSTM, the last with other cells "
        "(gru, rnn) or as a sequence autoencoder (vae), or the Keras model that your function "
        "returns. By default lstm for text, and otherwise 2nn.",
        choices=MODELS,
        or_code=True,
    )
    model_arg: tuple[str, ...] = option(
        (),
        "NAME=VALUE, a keyword argument for your model's function or class, typed by its "
        "signature. Repeat the flag for each.",
        is_keywords=True,
        only=_OWN_FILE,
    )
    model_outputs: str | None = option(
        None,
        "What your classifier returns. By default fedsim finds out by running it. A value that "
        "its outputs contradict is refused.",
        choices=("logits", "probabilities"),
        only=_OWN_FILE,
    )
    model_pixels: str | None = option(
        None,
        "The range in which your model takes images of bytes. By default 0-255 if it scales them "
        "down itself, and otherwise 0-1. A value that its own scaling contradicts is refused.",
        choices=("0-1", "0-255"),
        only=_OWN_FILE,
    )
    dropout: bool = option(
        True, "Use the model's dropout layers; --nodropout skips them.", only=when("model", "cnn")
    )
    rnn_size: int = option(
        256, "Units in each recurrent layer.", at_least=1, at_most=16_384, only=_RECURRENT
    )
    num_layers: int = option(2, "Recurrent layers.", at_least=1, at_most=64, only=_RECURRENT)
    embedding_size: int = option(
        8, "Numbers that stand for a token.", at_least=1, at_most=16_384, only=_RECURRENT
    )
    latent_size: int = option(32, "Dimensions of the latent.", at_least=1, at_most=4096, only=_VAE)
    kl_warmup_rounds: int = option(
        50, "Rounds in which the weight of the KL term rises evenly to 1.", at_least=0, only=_VAE
    )
    crop_height: int | None = option(
        None, "Cut images down to this height, about their centre.", at_least=1, only=_RESNET
    )
    crop_width: int | None = option(None, "And to this width.", at_least=1, only=_RESNET)
    distort_train_images: bool = option(
        False, "In training, crop each image at a random place, and mirror half.", only=_RESNET
    )


def choose_model(config: ModelConfig, task: Task) -> str:
    """Returns the name of the model to train, which is one that can read the task's examples."""
    _refuse_ignored_declarations(config, task)
    readable = _ways_to_read(task)
    name = config.model or ("lstm" if task.kind == "text" else "2nn")
    if user_code.is_reference(name) or MODELS[name].reads in readable:
        return name
    if name == "autoencoder":
        raise InputError("--model=autoencoder reproduces its inputs. Add --reconstruct=inputs.")
    examples = "text" if task.kind == "text" else f"numbers of shape {task.input_shape}"
    suitable = [other for other, entry in MODELS.items() if entry.reads in readable]
    raise InputError(
        f"--model={name} reads {MODELS[name].reads}, but the examples are {examples}. "
        f"Choose from: {', '.join(suitable)}."
    )


def _refuse_ignored_declarations(config: ModelConfig, task: Task) -> None:
    kinds = {head.task.kind for head in task.heads} or {task.kind}
    if config.model_outputs and kinds == {"regression"}:
        raise InputError("--model_outputs would be ignored: this is a regression. Remove it.")
    has_pixels = task.input_dtype == "uint8" or any(part.form == "pixels" for part in task.inputs)
    if config.model_pixels and not has_pixels:
        raise InputError(
            f"--model_pixels would be ignored: the examples are {task.input_dtype}, not bytes, and "
            "reach the model as they are. Remove it."
        )


def _ways_to_read(task: Task) -> set[str]:
    """Returns the values of `Entry.reads` that suit the task's examples."""
    ways = {"text"} if task.kind == "text" else {"features"}
    shape = task.input_shape
    if len(shape) in (2, 3) and min(shape[:2]) >= _SMALLEST_IMAGE_SIDE:
        ways.add("images")
    if task.kind == "regression" and task.label_shape:
        ways.add("its own targets")
    return ways
