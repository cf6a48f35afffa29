"""A model may be a function or a class, with arguments, or a model that is already made."""

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

from fedsim.base.errors import InputError
from fedsim.base.task import Task
from fedsim.models.keras import arguments
from fedsim.models.loading import build_model
from fedsim.training.outputs import generations
from fedsim.training.prediction.rebuilding import model_of
from tests.models.keras.one_line import outputs
from tests.support import assert_close, config_of

TASK = Task("classification", (4,), "float32", 3)
X = np.random.default_rng(0).standard_normal((6, 4), np.float32)
either_version = pytest.mark.parametrize("version", [keras, tf_keras], ids=["keras", "tf.keras"])

WITH_ARGUMENTS = """
import keras
def build(task, hidden: list[int], bias=True):
    sizes = [*hidden, task.num_outputs]
    dense = [keras.layers.Dense(size, use_bias=bias) for size in sizes]
    return keras.Sequential([keras.layers.Flatten(), *dense])
"""


def subclass_in(version):
    class Net(version.Model):
        def __init__(self, hidden: int, **named):
            super().__init__(**named)
            self.gain = 1.0
            self.shift = self.add_weight(name="shift", shape=(3,), initializer="ones")
            self.body = version.layers.Dense(hidden)
            self.head = version.layers.Dense(3)

        def call(self, x):
            return self.gain * self.head(self.body(x)) + self.shift

    return Net


@pytest.mark.parametrize(
    ("function", "texts", "expected"),
    [
        (lambda t: t, [], TASK),
        (lambda t, rate=0.5: (t, rate), ["rate=1"], (TASK, 1.0)),
        (lambda units: units, ["units=3"], 3),
        (lambda units, task: (units, task), ["units=3"], (3, TASK)),
        (lambda *, task=None, name="a": (task, name), ["name=7"], (TASK, "7")),
    ],
)
def test_the_task_and_the_arguments_each_find_their_parameter(function, texts, expected):
    assert arguments.call(function, TASK, texts) == expected


@pytest.mark.parametrize(
    ("model", "given", "message"),
    [
        (lambda units: None, {"unit": 3}, 'Did you mean "units"'),
        (lambda task, units: None, {}, "Add --model_arg=units=VALUE"),
        (subclass_in(keras), {}, "Add --model_arg=hidden=VALUE"),
        (subclass_in(keras), {"hidden": 0.5}, "must be a whole number"),
        ("2nn", {"units": 3}, "applies only with --model=path.py:function"),
        (keras.Sequential([keras.layers.Dense(3)]), {"units": 3}, "already made"),
    ],
)
def test_arguments_that_do_not_fit_are_refused(model, given, message):
    with pytest.raises(InputError, match=message):
        build_model(config_of(model=model, model_arg=given), TASK)


def test_a_generation_is_rebuilt_with_its_arguments(cli, tmp_path, runtime):
    (tmp_path / "m.py").write_text(WITH_ARGUMENTS)
    flags = ["--model_arg=hidden=5,4", "--model_arg=bias=false", "--total_rounds=1"]
    cli("train", "--experiment_name=e", f"--model={tmp_path}/m.py:build", *flags)
    [generation] = generations.listing(tmp_path / "models" / "e")
    rebuilt = model_of(generation).to_keras(*generation.weights())
    assert [weight.shape for weight in rebuilt.weights] == [(64, 5), (5, 4), (4, 10)]


@either_version
def test_a_class_gets_its_arguments(version):
    model = build_model(config_of(model=subclass_in(version), model_arg={"hidden": 7}), TASK)
    assert (4, 7) in [weight.shape for weight in model.initial_weights(0)]


def functional_in(version):
    normalise = version.layers.Normalization()
    normalise.adapt(3 * X + 1)
    base = version.Sequential([version.Input((4,)), version.layers.Dense(5)])
    base.trainable = False
    inputs = version.Input((4,))
    x = version.layers.Lambda(lambda x: tf.sin(x))(2 * base(normalise(inputs)))
    return version.Model(inputs, version.layers.Dense(3)(x))


def changed_subclass_in(version):
    instance = subclass_in(version)(5)
    instance(X)
    instance.gain = 2.0
    instance.body.trainable = False
    return instance


@either_version
@pytest.mark.parametrize("make", [functional_in, changed_subclass_in])
def test_an_instance_gives_its_weights_and_is_left_as_it_was(version, make):
    instance = make(version)
    instance.compile(loss="hinge")
    before = instance.get_weights()
    model = build_model(config_of(model=instance, seed=3), TASK)
    assert "the weights that it has now" in model.notes[0]
    assert model.compiled[0].loss == "hinge"
    assert_close(model.initial_weights(3), [w.numpy() for w in instance.trainable_weights], 0)
    assert_close([outputs(model, x=X)], [instance(X)])

    trained = [weight.numpy() + 1 for weight in model.initial_weights(3)]
    twin = model.to_keras(trained, model.initial_non_trainable(3))
    assert_close([weight.numpy() for weight in twin.trainable_weights], trained, 0)
    assert_close(instance.get_weights(), before, 0)


@either_version
def test_an_instance_without_weights_gets_them_from_the_seed_and_stays_without(version):
    instance = version.Sequential([version.layers.Dense(3)])
    model = build_model(config_of(model=instance), TASK)
    assert "--seed draws" in model.notes[0] and not instance.built
    first, other, again = (model.initial_weights(seed)[0] for seed in (1, 2, 1))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


def test_a_model_that_a_function_merely_returns_keeps_its_weights():
    instance = keras.Sequential([keras.Input((4,)), keras.layers.Dense(3)])
    before = instance.get_weights()
    model = build_model(config_of(model=lambda: instance), TASK)
    twin = model.to_keras([weight + 1 for weight in before], [])
    assert_close(twin.get_weights(), [weight + 1 for weight in before], 0)
    assert_close(instance.get_weights(), before, 0)


def test_an_instance_that_its_config_does_not_describe_is_refused():
    class Forgetful(subclass_in(keras)):
        def get_config(self):
            return {"hidden": 5}

    instance = Forgetful(5)
    instance.gain = 2.0
    instance(X)
    with pytest.raises(InputError, match=r"other outputs.*Give a function"):
        build_model(config_of(model=instance), TASK)
