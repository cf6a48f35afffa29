"""The table of models, and the options that choose and shape one."""

import dataclasses
import math

from fedsim.base import user_code
from fedsim.base.errors import InputError
from fedsim.base.options import Condition, SeededConfig, option, when
from fedsim.base.task import Task
from fedsim.hub import base_model, names
from fedsim.models.pretrained_config import PretrainedConfig


@dataclasses.dataclass(frozen=True)
class Entry:
    """A line of the table of models. The builder takes the task and the `ModelConfig`."""

    builder: str  # Named, not imported, so that flags are checked before TensorFlow loads.
    reads: str  # "features", "images", "text", "labelled texts" or "its own targets"
    crops_itself: bool = False  # Otherwise `cropping.py` crops its images, if the flags ask.


MODELS = {
    "linear": Entry("fedsim.models.dense:linear", "features"),
    "2nn": Entry("fedsim.models.dense:two_hidden_layers", "features"),
    "cnn": Entry("fedsim.models.cnn:Cnn", "images"),
    "fedavg_cnn": Entry("fedsim.models.emnist:fedavg_cnn", "images"),
    "pfllib_cnn": Entry("fedsim.models.pfllib_cnn:PfllibCnn", "images"),
    "autoencoder": Entry("fedsim.models.emnist:autoencoder", "its own targets"),
    "resnet18": Entry("fedsim.models.resnet:resnet18", "images", crops_itself=True),
    "lstm": Entry("fedsim.models.language:LanguageModel", "text"),
    "gru": Entry("fedsim.models.language:LanguageModel", "text"),
    "rnn": Entry("fedsim.models.language:LanguageModel", "text"),
    "vae": Entry("fedsim.models.vae:Vae", "text"),
    "bag_of_words": Entry("fedsim.models.bag_of_words:BagOfWords", "labelled texts"),
}

_DEFAULTS = {"features": "2nn", "text": "lstm", "labelled texts": "bag_of_words"}
_SMALLEST_IMAGE_SIDE = 6  # The convolutions and the pooling of `cnn` leave one pixel of this.

_OWN_FILE = Condition(
    "--model=path.py:function", lambda config: user_code.is_reference(config.model or "")
)
_DISTORTS = Condition("--distort_train_images", lambda config: config.distort_train_images)
_VAE = when("model", "vae")
_RECURRENT = Condition(
    "--model=lstm|gru|rnn|vae", lambda config: config.model in (None, "lstm", "gru", "rnn", "vae")
)
_EMBEDS = Condition(
    f"{_RECURRENT.text}|bag_of_words",
    lambda config: _RECURRENT.holds(config) or config.model == "bag_of_words",
)


def is_pretrained(name: object) -> bool:
    """Whether a value of --model is a pretrained model. A built-in name is never a folder's."""
    return isinstance(name, str) and name not in MODELS and names.is_hub_name_or_folder(name)


@dataclasses.dataclass(frozen=True, kw_only=True)
class ModelConfig(PretrainedConfig, SeededConfig):
    """The options that choose a model and shape it."""

    model: str | None = option(
        None,
        "What to train: a linear model, McMahan et al.'s two hidden layers of 200 or fedavg_cnn, "
        "that CNN as PFLlib has it (pfllib_cnn), Reddi et al.'s cnn, autoencoder, ResNet-18 or "
        "character LSTM, the last with other cells (gru, rnn) or as a sequence autoencoder (vae), "
        "a bag_of_words, a pretrained model from the Hugging Face hub or a folder, or the Keras "
        "model that your function or class makes. By default lstm to predict text, bag_of_words "
        "for texts with labels, and otherwise 2nn.",
        choices=MODELS,
        or_other=Condition(f"{names.HUB_PREFIX}OWNER/NAME, FOLDER", is_pretrained),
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
        8, "Numbers that stand for a token.", at_least=1, at_most=16_384, only=_EMBEDS
    )
    latent_size: int = option(32, "Dimensions of the latent.", at_least=1, at_most=4096, only=_VAE)
    kl_warmup_rounds: int = option(
        50, "Rounds in which the weight of the KL term rises evenly to 1.", at_least=0, only=_VAE
    )
    crop_height: int | None = option(
        None, "Cut images down to this height, about their centre.", at_least=1
    )
    crop_width: int | None = option(None, "And to this width.", at_least=1)
    distort_train_images: bool = option(
        False, "In training, crop each image at a random place, and mirror half."
    )
    crop_padding: int = option(
        0,
        "Add this many zero pixels to each side before that random crop, such as 4 for CIFAR.",
        at_least=0,
        only=_DISTORTS,
    )
    mirror: bool = option(
        True, "Mirror half of those images; --nomirror only crops, as for digits.", only=_DISTORTS
    )

    @property
    def pretrained(self) -> str | None:
        """The value of --model, if that is a pretrained model."""
        return self.model if is_pretrained(self.model) else None

    @property
    def cropping_flags(self) -> list[str]:
        """The flags that ask for images to be cropped."""
        options = ("distort_train_images", "crop_height", "crop_width")
        return [f"--{name}" for name in options if getattr(self, name)]


def choose_model(config: ModelConfig, task: Task) -> str:
    """Returns the name of the model to train, which is one that can read the task's examples."""
    _refuse_ignored_declarations(config, task)
    readable = _ways_to_read(task)
    name = config.model or next(_DEFAULTS[way] for way in readable if way in _DEFAULTS)
    reads = MODELS[name].reads if name in MODELS else None
    if config.pretrained:
        reads = base_model.find(name).family.reads
    if reads and reads not in readable:
        if name == "autoencoder" and "features" in readable:
            raise InputError("--model=autoencoder reproduces its inputs. Add --reconstruct=inputs.")
        suitable = [other for other, entry in MODELS.items() if entry.reads in readable]
        raise InputError(
            f"--model={name} reads {reads}, but the examples are "
            f"{_examples_in_words(task)}. Choose from: {', '.join(suitable)}."
        )
    if config.pretrained:
        _check_pretrained(config, task, reads)
    if config.cropping_flags:
        _check_cropping(config, task, name)
    return name


def _check_pretrained(config: ModelConfig, task: Task, reads: str | None) -> None:
    if config.freeze_base and reads == "text":
        raise InputError(
            "--freeze_base would leave nothing to train: a language model gets no new head. Use "
            "--lora_rank."
        )
    if config.model_image_size and reads != "images":
        raise InputError("--model_image_size would be ignored: this model reads text. Remove it.")
    if reads == "images" and task.input_shape[2:] not in ((), (1,), (3,)):
        raise InputError(
            f"--model={config.model} takes grey or colour images, with the channels last, and the "
            f"examples have the shape {task.input_shape}. Choose another --model."
        )


def _check_cropping(config: ModelConfig, task: Task, name: str) -> None:
    flag = config.cropping_flags[0]
    if "images" not in _ways_to_read(task):
        raise InputError(
            f"{flag} is for images, but the examples are {_examples_in_words(task)}. Remove it."
        )
    if getattr(config, "reconstruct", None):  # Only a run's config has this option.
        raise InputError(
            f"{flag} would change the images, but not the targets of --reconstruct. Remove one."
        )
    height, width = task.input_shape[:2]
    cropped = (config.crop_height or height, config.crop_width or width)
    if cropped[0] > height or cropped[1] > width:
        raise InputError(
            f"--crop_height and --crop_width must fit the images, which are {height} by {width}."
        )
    if config.crop_padding >= min(height, width):
        raise InputError(
            f"--crop_padding must be less than the images' sides, which are {height} by {width}."
        )
    if not config.mirror and not config.crop_padding and cropped == (height, width):
        raise InputError(
            "--distort_train_images with --nomirror would change nothing. Add --crop_padding, or "
            "a smaller --crop_height or --crop_width."
        )
    if name == "cnn" and min(cropped) < _SMALLEST_IMAGE_SIDE:
        raise InputError(
            f"--model=cnn needs a --crop_height and --crop_width of {_SMALLEST_IMAGE_SIDE} or more."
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
    if task.kind == "text":
        return {"text"}
    if task.vocabulary_size:
        return {"labelled texts"}
    ways = {"features"}
    shape = task.input_shape
    if len(shape) in (2, 3) and min(shape[:2]) >= _SMALLEST_IMAGE_SIDE:
        ways.add("images")
    if task.kind == "regression" and task.label_shape == (math.prod(shape),):
        ways.add("its own targets")
    return ways


def _examples_in_words(task: Task) -> str:
    if task.kind == "text":
        return "text"
    return "labelled texts" if task.vocabulary_size else f"numbers of shape {task.input_shape}"
