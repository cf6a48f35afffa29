"""Runs one of the peers' workloads through the code that `fedsim train` uses."""

import harness  # First, because its clock starts on import.

# isort: split
import lora_workload
import numpy as np

from fedsim.base import interpreter
from fedsim.base.task import Task
from fedsim.data.corpus import ArraySplit, Corpus
from fedsim.runtime.startup import open_runtime
from fedsim.training.config import RunConfig

MODELS = {
    "mlp": {"model": "2nn"},
    "cnn": {"model": "cnn", "dropout": False},
    "lstm": {"model": "lstm"},
    "cohort": {"model": "linear"},
    "resnet": {"model": "resnet18"},
}


def as_corpus(work):
    kind = "text" if work.name == "lstm" else "classification"
    tokens = lora_workload.VOCABULARY if work.name == "lora" else 0
    shape = work.spec.input_shape
    task = Task(kind, shape, work.x.dtype.name, work.spec.classes, vocabulary_size=tokens)
    train = ArraySplit(list(map(str, range(len(work.sizes)))), work.sizes, work.x, work.y)
    return Corpus(task, train, ArraySplit(["probe"], [len(work.probe[1])], *work.probe), work.name)


def main():
    parser = harness.parser(__doc__, has_resnet=True)
    parser.add_argument("--workers", type=int)
    args = parser.parse_args()
    measure(harness.Run("fedsim", args), workers=args.workers, **MODELS[args.workload])


def measure(run, **options):
    work = run.work
    config = RunConfig(
        experiment_name="benchmark",
        root_output_dir="unused",
        client_batch_size=work.spec.batch_size,
        client_learning_rate=work.spec.client_lr,
        shuffle=False,  # The peers take the examples in order.
        device="cpu",
        **options,
    )
    interpreter.take_over()  # As the command does, which starts sooner and in less memory for it.
    with open_runtime(config):
        from fedsim.training.trainer import Trainer

        trainer = Trainer(config, as_corpus(work))
        process = trainer.process
        state = process.initialize()
        weights = process.get_model_weights(state)._replace(trainable=work.initial_weights())
        state = process.set_model_weights(state, weights)
        run.begin()
        for index in range(run.rounds):
            state, _ = trainer.train(state, np.sort(work.cohort(index)))
            run.end_round(lambda state=state: state)
        run.report(lambda state, *probe: trainer.evaluate(state).row["eval/loss"])
