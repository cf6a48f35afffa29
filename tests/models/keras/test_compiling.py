"""What `compile` was given reaches the run, output by output."""

import keras
import pytest
import tf_keras

from fedsim.base.model import Compiled, OutputForm
from fedsim.base.task import Task
from fedsim.models.loading import build_model
from tests.models.keras.one_line import only_keras_3
from tests.support import config_of

TWO_CLASSES = Task("classification", (4,), "float32", 2)


@pytest.mark.parametrize("version", [keras, tf_keras], ids=["keras", "tf.keras"])
def test_a_loaded_model_brings_its_loss_and_metrics(version, tmp_path, caplog):
    saved = version.Sequential([version.Input((4,)), version.layers.Dense(1, "sigmoid")])
    loss = version.losses.BinaryFocalCrossentropy(gamma=3.0)
    saved.compile(
        "sgd", loss, metrics=["accuracy", version.metrics.AUC()], weighted_metrics=["mae"]
    )
    path = str(tmp_path / "m.keras")
    saved.save(path)

    model = build_model(config_of(model=lambda: version.models.load_model(path)), TWO_CLASSES)
    [compiled] = model.compiled
    assert compiled.loss.get_config() == loss.get_config()
    assert compiled.metrics[0] == "accuracy" and type(compiled.metrics[1]) is version.metrics.AUC
    assert model.output_forms == (OutputForm(probabilities=True, single_column=True),)
    assert "ignores its weighted_metrics (mae)" in caplog.text
    assert "Focal" not in caplog.text and "AUC" not in caplog.text


@only_keras_3
def test_a_loss_that_the_outputs_contradict_is_named_and_left_out(model_of, caplog):
    assert model_of("head()").compiled == ()
    code = "(m := head()).compile(loss='sparse_categorical_crossentropy', metrics=['acc']) or m"
    model = model_of(code)
    assert model.compiled == (Compiled(metrics=("acc",)),)
    assert model.output_forms == (OutputForm(),)
    assert "Set from_logits=True" in caplog.text
