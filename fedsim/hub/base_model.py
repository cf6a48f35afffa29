"""A base model: the files of the pretrained model that a run starts from."""

import dataclasses
import functools
import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fedsim.base import files
from fedsim.base.errors import InputError
from fedsim.hub import extra, families, image_preparation, sources
from fedsim.hub.families import Family
from fedsim.hub.image_preparation import ImagePreparation
from fedsim.hub.tokenizer import Tokenizer

WEIGHTS = "model.safetensors"
_WEIGHTS_INDEX = "model.safetensors.index.json"  # It lists the files of a model that has several.
_TOKENIZER = "tokenizer.json"
_IMAGE_PREPARATION = "preprocessor_config.json"
_LARGEST_JSON = 16 << 20


@dataclasses.dataclass(frozen=True)
class BaseModel:
    """A pretrained model, with all of its files at hand.

    Attributes:
      name: A value of `--model` for these very files: a folder, or a name with its revision.
      revision: For a model on the hub, its commit.
      folder: Where the files lie.
      config: The contents of its config.json.
      digests: The SHA-256 of each file that is used, by its name.
    """

    name: str
    revision: str | None
    folder: Path
    family: Family
    config: dict[str, Any]
    digests: dict[str, str]

    @property
    def digest(self) -> str:
        """Equal digests mean equal files, wherever they came from."""
        return hashlib.sha256(json.dumps(self.digests, sort_keys=True).encode()).hexdigest()

    @property
    def tokenizer(self) -> Tokenizer:
        """The tokenizer of a model that reads text."""
        config = self.config
        size, positions = (config[key] for key in self.family.sizes)
        begin, end = families.text_ends(config).values() if self.family is families.GPT2 else (0, 0)
        return Tokenizer(
            digest=self.digests[_TOKENIZER],
            size=size,
            begin=begin,
            end=end,
            path=self.folder / _TOKENIZER,
            # RoBERTa counts its positions from 2.
            longest=positions - 2 if self.family is families.ROBERTA else positions,
        )

    @property
    def image_preparation(self) -> ImagePreparation:
        """How a model of images wants them."""
        flag = f"--model={self.name}"
        if self.family is families.RESNET:
            return image_preparation.of_timm(self.config, flag)
        given = _read_json(self.folder / _IMAGE_PREPARATION)
        return image_preparation.of_vit(given, self.config["image_size"], flag)

    def to_json(self) -> dict[str, str | None]:
        """Returns what a checkpoint or a generation holds in place of the weights."""
        name = self.name.removesuffix(f"@{self.revision}")
        return {"name": name, "revision": self.revision, "digest": self.digest}


def find(name: str) -> BaseModel:
    """Returns the model that a value of `--model` names, which is downloaded on first use."""
    extra.require()
    source = sources.of(name)

    def required(file: str, fix: str) -> Path:
        if path := source.get(file):
            return path
        raise InputError(f"--model={name} has no {file}. {fix}")

    saving = "Save it again with save_pretrained, and give that folder."
    paths = [required(sources.CONFIG, "Give the folder that holds it.")]
    config = _read_json(paths[0])
    family = families.family_of(config, f"--model={name}")  # Before anything large is fetched.
    if family.reads != "images":
        paths.append(required(_TOKENIZER, f"It is the tokenizer's file. {saving}"))
    elif family is not families.RESNET:
        paths.append(required(_IMAGE_PREPARATION, f"It is the image processor's file. {saving}"))
    if all((source.path / file).exists() for file in (WEIGHTS, _WEIGHTS_INDEX)):
        raise InputError(
            f"--model={name} has both {WEIGHTS} and {_WEIGHTS_INDEX}. Remove the older one."
        )
    weights = [WEIGHTS]
    if not source.get(WEIGHTS) and (index := source.get(_WEIGHTS_INDEX)):
        weights = [_WEIGHTS_INDEX, *_parts_in(index)]
    for file in weights:
        paths.append(required(file, f"fedsim loads only safetensors, never a pickle. {saving}"))
    digests = {path.name: _digest(path) for path in paths}
    return BaseModel(source.name, source.revision, source.path, family, config, digests)


def pinned(stored: Mapping[str, Any]) -> str:
    """Returns the value of `--model` for what `BaseModel.to_json` gave."""
    return f"{stored['name']}@{stored['revision']}" if stored["revision"] else stored["name"]


def _read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(files.read_text("model", path, _LARGEST_JSON))
    except (json.JSONDecodeError, RecursionError):
        content = None
    if not isinstance(content, dict):
        raise InputError(f"--model: {path} is not a JSON object. Save or download it again.")
    return content


def _parts_in(index: Path) -> list[str]:
    by_weight = _read_json(index).get("weight_map")
    parts = sorted(set(map(str, by_weight.values()))) if isinstance(by_weight, dict) else []
    if not parts or any("/" in part or not part.endswith(".safetensors") for part in parts):
        raise InputError(f"--model: {index} must list safetensors files beside it. Save it again.")
    return parts


def _digest(path: Path) -> str:
    try:
        return _digest_as_of(path, files.stamp_of(path))
    except OSError as error:
        raise InputError(f"--model: cannot read {path}: {error.strerror}.") from error


@functools.cache
def _digest_as_of(path: Path, stamp: tuple[int, ...]) -> str:
    """A run asks several times, and a file is read again only if its stamp has changed."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
