"""A generation as a SavedModel. Called, it is in the array form, and `predict` is the raw form."""

from pathlib import Path

import tensorflow as tf
import tf_keras

from fedsim.base.model import Model
from fedsim.base.task import Task
from fedsim.data.encoding.description import Description
from fedsim.registry.exporting.array_form import ArrayForm
from fedsim.registry.exporting.raw_layers import Keras, RawForm
from fedsim.training.outputs.personal_models import Weights


def write(
    path: Path,
    model: Model,
    weights: Weights,
    task: Task,
    form: ArrayForm,
    description: Description | None,
) -> None:
    """Without a description, it has no raw form."""
    module = tf.Module()
    module.weights = [[tf.Variable(weight) for weight in part] for part in weights]

    def infer(x: tf.Tensor) -> tf.Tensor:
        trainable, non_trainable = module.weights
        return model.infer(
            [tf.convert_to_tensor(variable) for variable in trainable],
            [tf.convert_to_tensor(variable) for variable in non_trainable],
            x,
        )

    def of_array(x: tf.Tensor) -> tf.Tensor:
        if form.inputs:
            mean, deviation = (tf.constant(values, x.dtype) for values in form.inputs)
            x = tf.where(tf.math.is_nan(x), mean, x)
            x = tf.cast((x - mean) / deviation, tf.float32)
        outputs = infer(x)
        return outputs * form.outputs.deviation + form.outputs.mean if form.outputs else outputs

    def predict(raw: tf.Tensor | dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        return module.answers(infer(module.encode(raw)))

    spec = tf.TensorSpec([None, *task.input_shape], form.input_dtype, name="x")
    module.__call__ = tf.function(of_array, [spec], autograph=False)
    signatures = {tf.saved_model.DEFAULT_SERVING_SIGNATURE_DEF_KEY: module.__call__}
    if description:
        raw = RawForm(Keras.of(tf_keras), description)
        outputs = tf_keras.Input(task.output_shape)
        module.encode = tf_keras.Model(raw.inputs, raw.x)
        module.answers = tf_keras.Model(outputs, raw.answers(outputs))
        specs = tf.nest.map_structure(
            lambda each: tf.TensorSpec(each.shape, each.dtype, each.name), raw.inputs
        )
        module.predict = tf.function(predict, [specs], autograph=False)
        signatures["predict"] = module.predict
        if description["words"]:  # No caller could make the tokens without the vocabulary.
            module.__call__ = module.predict
            signatures = dict.fromkeys(signatures, module.predict)
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    tf.saved_model.save(module, str(path), signatures=signatures, options=options)
