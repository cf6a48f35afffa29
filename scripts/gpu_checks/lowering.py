"""The first half: lowers each case to its plans, and trains it on the CPU's streams."""

import dataclasses
import tempfile
from pathlib import Path

import cases
import numpy as np
import workload

from fedsim.base import frozen
from fedsim.base.task import Task
from fedsim.data.corpus import ArraySplit, Corpus
from fedsim.data.loading import load_corpus
from fedsim.runtime.config import MachineConfig
from fedsim.runtime.startup import open_runtime
from fedsim.training.config import RunConfig

_WORKLOAD_MODELS = {
    "mlp": {"model": "2nn"},
    "cohort": {"model": "linear"},
    "cnn": {"model": "cnn", "dropout": False},
    "lstm": {"model": "lstm"},
    "resnet": {"model": "resnet18"},
    "lora": workload.lora.FEDSIM_OPTIONS,
}

# What the workloads leave out, on small and uneven clients. All of them shuffle.
_SMALL = {
    "dropout": {"model": "cnn", "client_optimizer": "momentum", "client_learning_rate": 0.01},
    "batch_norm": {"model": f"{__file__}:batch_norm_model", "client_epochs_per_round": 2},
    "scaffold": {"model": "linear", "algorithm": "scaffold"},
    "private": {"model": "linear", "update_clip": 0.1, "noise_multiplier": 0.5},
    "compressed": {"model": "linear", "top_k_fraction": 0.5, "quantization_bits": 4},
    "median": {"model": "linear", "aggregator": "median", "server_optimizer": "adam"},
}
_NUDGES = 3
_SMALL_SIZES = (13, 4, 0, 1, 22, 9, 37, 16)


def batch_norm_model(task):
    import keras

    layers = keras.layers
    hidden = [layers.Conv2D(4, 3), layers.BatchNormalization(), layers.ReLU(), layers.Dropout(0.2)]
    head = [layers.Flatten(), layers.Dense(task.num_outputs)]
    return keras.Sequential([keras.Input(task.input_shape), *hidden, *head])


def save_cases(args):
    args.folder.mkdir(parents=True, exist_ok=True)
    with open_runtime(MachineConfig(device="cpu")):
        for name in args.workloads:
            with tempfile.TemporaryDirectory() as scratch:
                _save(args.folder, _of_workload(name, args.rounds, Path(scratch)))
        for name in _SMALL if args.cases is None else args.cases:
            config = _config(client_batch_size=5, clients_per_round=6, **_SMALL[name])
            _save(args.folder, _case(name, config, _small_corpus(), 3))
        data = {"data": args.data} if args.data else {}
        config = _config(
            model="2nn", num_clients=100, partition="iid", client_batch_size=10, **data
        )
        _save(args.folder, _case("accuracy", config, load_corpus(config), args.accuracy_rounds))


def _save(folder, case):
    cases.save(case, folder)
    print(f"Lowered {case.name}.", flush=True)


def _config(**options):
    return RunConfig(experiment_name="check", root_output_dir="unused", **options)


def _corpus(task, splits):
    train, test = (ArraySplit(list(map(str, range(len(s[0])))), *s) for s in splits)
    return Corpus(task, train, test, digest="check")


def _small_corpus():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(sum(_SMALL_SIZES), 8, 8, 3)).astype(np.float32)
    y = x.mean((1, 2)).argmax(1).astype(np.int32)
    return _corpus(Task("classification", x.shape[1:], "float32", 3), [(_SMALL_SIZES, x, y)] * 2)


def _of_workload(name, rounds, scratch):
    work = workload.load(name)
    kind = "text" if name == "lstm" else "classification"
    task = Task(kind, work.spec.input_shape, work.x.dtype.name, work.spec.classes)
    base = {}
    if name == "lora":
        task = dataclasses.replace(task, vocabulary_size=workload.lora.VOCABULARY)
        base["model"] = workload.lora.write_base(scratch)
    config = _config(
        clients_per_round=work.spec.cohort_size,
        client_batch_size=work.spec.batch_size,
        client_learning_rate=work.spec.client_lr,
        shuffle=False,  # The peers take the examples in order.
        **_WORKLOAD_MODELS[name] | base,
    )
    return _case(name, config, _corpus(task, cases.splits_of(work)), rounds, work)


def _case(name, config, corpus, rounds, work=None):
    import tensorflow as tf

    from fedsim.runtime.compiler.lowering import lower
    from fedsim.training.trainer import Trainer

    trainer = Trainer(config, corpus)
    state = trainer.process.initialize()
    if work:
        weights = state.global_model_weights._replace(trainable=work.initial_weights())
        state = state._replace(global_model_weights=weights)
    numbers = range(max(3, rounds))
    cohorts = [
        np.sort(work.cohort(n)) if work else trainer.participants(range(n + 1, n + 2))
        for n in numbers
    ]
    (train, (_, cohort)), (evaluate, _) = trainer.calls(state)
    tensors = [np.asarray(tensor) for tensor in tf.nest.flatten(state)]
    splits = [(s.sizes, *s.load(np.arange(len(s.sizes)))) for s in (corpus.train, corpus.test)]
    reference = _losses(trainer, state, cohorts[:3])
    nudged = [
        _losses(trainer, _nudged(state, s), cohorts[:3]) for s in range(_NUDGES if work else 0)
    ]
    plans = lower(train), lower(evaluate)
    return cases.Case(
        name=name,
        task=corpus.task,
        train=plans[0],
        evaluate=plans[1],
        state=tensors[len(weights.trainable) :] if work else tensors,
        splits=None if work else splits,
        cohorts=cohorts,
        usual_size=cohort.usual_size,
        batch_size=config.batch_size,
        window_mode="whole" if name == "batch_norm" else "accumulate",
        memory_size=trainer.client_states.size if trainer.client_states else 0,
        loss_place=_loss_place(train.type_signature.result),
        reference=reference,
        frozen={name: frozen.named(name).value.numpy() for plan in plans for name in plan.frozen},
        drift=max((float(np.abs(np.subtract(n, reference)).max()) for n in nudged), default=0.0),
    )


def _nudged(state, seed):
    """Moves each weight that is not zero to a neighbouring float32."""
    rng = np.random.default_rng(seed)
    weights = state.global_model_weights
    moved = [
        np.nextafter(w, w * rng.choice(np.float32([0, 2]), w.shape)) for w in weights.trainable
    ]
    return state._replace(global_model_weights=weights._replace(trainable=moved))


def _loss_place(result_type):
    import tensorflow_federated as tff

    state, metrics = (part.member for part in list(result_type)[:2])
    places = tff.structure.pack_sequence_as(
        metrics, list(range(len(tff.structure.flatten(metrics))))
    )
    return len(tff.structure.flatten(state)) + places["train"]["loss"]


def _losses(trainer, state, cohorts):
    losses = []
    for clients in cohorts:
        state, outcome = trainer.train(state, clients)
        losses.append(outcome.row["train/loss"])
    return [*losses, float(trainer.evaluate(state).row["eval/loss"])]
