"""A pretrained model behind fedsim's model interface.

Its weights, as a run sees them, are only those that train: the backbone's, or adapters, or
neither, and then the head's. All others are frozen (see `base/frozen.py`).
"""

import copy
import importlib.metadata
import logging
import math
from pathlib import Path
from typing import Self

import keras
import numpy as np
import tensorflow as tf

from fedsim.base import files
from fedsim.base.frozen import Frozen
from fedsim.base.model import FrozenBase, Place, WeightNames
from fedsim.base.task import Task
from fedsim.hub import base_model, image_preparation
from fedsim.models import initializers
from fedsim.models.config import ModelConfig
from fedsim.models.features import NO_TAP, Tap, TappedModel
from fedsim.models.layers import Tensors
from fedsim.models.pretrained import head, linear
from fedsim.models.pretrained.backbone import Backbone
from fedsim.models.pretrained.images import ImageEncoder
from fedsim.models.pretrained.linear import Adapter
from fedsim.models.pretrained.texts import TextDecoder, TextEncoder

_log = logging.getLogger(__name__)


class PretrainedModel(TappedModel):
    """The model that `--model=hf://OWNER/NAME`, or a folder, names."""

    has_frozen_weights = True

    def __init__(self, task: Task, config: ModelConfig):
        base = base_model.find(str(config.model))
        self._task = task
        self._config = config
        self._backbone = Backbone.shared(base)
        self._body: TextEncoder | TextDecoder | ImageEncoder
        if base.family.reads == "images":
            self._body = ImageEncoder(self._backbone, task, config.model_image_size)
        else:
            self._body = (TextDecoder if task.kind == "text" else TextEncoder)(self._backbone)
        num_features = self._body.num_features
        self._head = head.Head(num_features, task.num_outputs) if num_features else None

        # The backbone's own weights that train, and the layers that have adapters.
        self._tuned = [] if config.lora_rank or config.freeze_base else self._backbone.tunable
        self._linears = linear.layers_of(self._backbone)
        self._adapted = linear.chosen(self._linears, config.lora_layers) if config.lora_rank else []
        self._frozen_a: dict[str, Frozen] = {}
        if config.lora_freeze_a:
            prefix = f"{base.digest}/{config.seed}/{config.lora_rank}"
            for path in self._adapted:
                first = self._first_factor(path, config.seed)
                self._frozen_a[path] = Frozen(f"{prefix}/{path}/lora_a", first)
        self.notes = (*self._notes_on_weights(), *self._body.notes)

    def weight_names(self) -> WeightNames:
        factors = ["lora_b"] if self._frozen_a else ["lora_a", "lora_b"]
        adapters = [f"{path}/{factor}" for path in self._adapted for factor in factors]
        of_head = self._head.weight_names().trainable if self._head else []
        return WeightNames([*self._tuned, *adapters, *of_head], non_trainable=[])

    def initial_weights(self, seed: int) -> Tensors:
        weights = [self._backbone.frozen[path].tensor() for path in self._tuned]
        for path in self._adapted:
            if not self._frozen_a:
                weights.append(self._first_factor(path, seed))
            weights.append(tf.zeros([self._config.lora_rank, self._linears[path].matrix_shape[1]]))
        return weights + (self._head.initial_weights(seed) if self._head else [])

    def predict(
        self, weights: Tensors, x: tf.Tensor, place: Place | None, tap: Tap = NO_TAP
    ) -> tf.Tensor:
        outputs = self._through_base(self._by_name(weights), x)
        return self._head.predict(weights[-2:], outputs, place, tap) if self._head else outputs

    def frozen_base(self) -> FrozenBase | None:
        if not (self._config.freeze_base and self._head):
            return None
        code = [*Path(__file__).parent.glob("*.py"), Path(image_preparation.__file__)]
        identity = (
            f"{self._backbone.base.digest} {self._config.model_image_size} "
            f"{files.digest_of(code)} {importlib.metadata.version('keras-hub')}"
        )
        return FrozenBase(
            lambda x: self._through_base({}, x), self._body.num_features, self._head, identity
        )

    def check_examples(self, x: np.ndarray, y: np.ndarray) -> None:
        if x.dtype == np.float32 and not -1 < x.mean() <= x.max() < 4:
            _log.warning(
                "The model takes pixels from 0 to 1, and the examples run from %.4g to %.4g. Give "
                "them as bytes, or divide them by their largest value.",
                x.min(),
                x.max(),
            )

    def merged(self, weights: list[np.ndarray]) -> tuple[Self, list[np.ndarray]]:
        """Returns a model without adapters, and the weights with which it computes the same."""
        by_name = self._by_name(weights)
        values = {path: self._backbone.frozen[path].value for path in self._backbone.tunable}
        values |= {path: by_name[path] for path in self._tuned}
        for path, adapter in self._adapters(by_name).items():
            kernel = np.asarray(values[f"{path}/kernel"])
            values[f"{path}/kernel"] = kernel + adapter.change().reshape(kernel.shape)
        model = copy.copy(self)
        model._tuned = self._backbone.tunable
        model._adapted = []
        return model, [*values.values(), *(weights[-2:] if self._head else [])]

    def to_keras(self, weights: list[np.ndarray], non_trainable: list[np.ndarray]) -> keras.Model:
        model, weights = self.merged(weights)
        own_copy = Backbone(self._backbone.base)
        for path, value in zip(model._tuned, weights, strict=False):
            own_copy.variables[path].assign(value)
        x = keras.Input(self._task.input_shape, dtype=self._task.input_dtype)
        outputs = self._body.in_keras(own_copy.network, x)
        if self._head:
            dense = keras.layers.Dense(self._task.num_outputs, name=head.NAME)
            outputs = dense(outputs)
            dense.set_weights(weights[-2:])
        return keras.Model(x, outputs)

    # Writing text, a token at a time.

    def empty_states(self, rows: int) -> Tensors:
        """Returns a language model's states before its first token."""
        assert isinstance(self._body, TextDecoder)
        return self._body.empty_caches(rows)

    def step(
        self, weights: Tensors, tokens: tf.Tensor, caches: Tensors
    ) -> tuple[tf.Tensor, Tensors]:
        """Reads one token for each row, in a model that is `merged`. See `TextDecoder.step`."""
        assert isinstance(self._body, TextDecoder) and not self._adapted
        with self._backbone.using(self._by_name(weights)):
            return self._body.step(tokens, caches)

    def _through_base(self, by_name: dict[str, tf.Tensor], x: tf.Tensor) -> tf.Tensor:
        with self._backbone.using(by_name):
            return self._body(tf.convert_to_tensor(x), self._adapters(by_name))

    def _by_name(self, weights: Tensors) -> dict[str, tf.Tensor]:
        return dict(zip(self.weight_names().trainable, weights, strict=True))

    def _adapters(self, by_name: dict[str, tf.Tensor]) -> dict[str, Adapter]:
        adapters = {}
        for path in self._adapted:
            a = self._frozen_a[path].tensor() if self._frozen_a else by_name[f"{path}/lora_a"]
            adapters[path] = Adapter(a, by_name[f"{path}/lora_b"], self._config.lora_scale)
        return adapters

    def _first_factor(self, path: str, seed: int) -> tf.Tensor:
        shape = [self._linears[path].matrix_shape[0], self._config.lora_rank or 0]
        number = 1 + list(self._linears).index(path)  # The head has the draws of number 0.
        return initializers.kernel(shape, seed, number, head.uniform)

    def _feature_layers(self) -> list[str]:
        return [head.NAME] if self._head else []

    def _notes_on_weights(self) -> list[str]:
        base = self._backbone.base
        frozen = self._backbone.frozen
        num_base = sum(math.prod(frozen[path].value.shape) for path in self._backbone.tunable)
        num_trained = sum(math.prod(weight.shape) for weight in self.initial_weights(0))
        trained = ["all its weights"] if self._tuned else []
        if self._adapted:
            roles = ", ".join(dict.fromkeys(self._linears[path].role for path in self._adapted))
            kind = "FFA-LoRA" if self._frozen_a else "LoRA"
            trained.append(f"{kind} adapters of rank {self._config.lora_rank} ({roles})")
        if self._head:
            trained.append("a new head" if trained else "only a new head")
        revision = f" at revision {base.revision[:8]}" if base.revision else ""
        share = "" if self._tuned else f", or {num_trained / num_base:.2%} of that"
        return [
            f"It is a {base.family.title} of {num_base:,} weights{revision}, without dropout.",
            f"Training changes {' and '.join(trained)}: {num_trained:,} values{share}.",
        ]
