"""FedAvg in stock TensorFlow Federated, on its default local C++ runtime."""

import harness  # First, so that the imports below count as startup.

# isort: split
import tensorflow as tf
import tensorflow_federated as tff

layers = tf.keras.layers
LOOPS = {
    "reduce": tff.learning.LoopImplementation.DATASET_REDUCE,
    "iterator": tff.learning.LoopImplementation.DATASET_ITERATOR,
}


def keras_model(work):
    if work.name == "mlp":
        body = [layers.Dense(200, "relu"), layers.Dense(200, "relu")]
    elif work.name == "cnn":
        body = [
            layers.Conv2D(32, 3, activation="relu"),
            layers.Conv2D(64, 3, activation="relu"),
            layers.MaxPool2D(2),
            layers.Flatten(),
            layers.Dense(128, "relu"),
        ]
    elif work.name == "lstm":
        body = [
            layers.Embedding(work.spec.classes, 8),
            layers.LSTM(256, return_sequences=True),
            layers.LSTM(256, return_sequences=True),
        ]
    else:
        body = []
    inputs = layers.InputLayer(work.spec.input_shape, dtype=work.x.dtype.name)
    return tf.keras.Sequential([inputs, *body, layers.Dense(work.spec.classes)])


def cross_entropy():
    return tf.keras.losses.SparseCategoricalCrossentropy(from_logits=True)


def dataset(work, c):
    return tf.data.Dataset.from_tensor_slices(work.client(c)).batch(work.spec.batch_size)


def build(work, model, loop):
    """Returns the learning process and its initial state."""
    spec = dataset(work, 0).element_spec
    if model == "functional":
        model_fn = tff.learning.models.functional_model_from_keras(
            lambda: keras_model(work), cross_entropy(), spec
        )
    else:

        def model_fn():
            return tff.learning.models.from_keras_model(keras_model(work), cross_entropy(), spec)

    process = tff.learning.algorithms.build_weighted_fed_avg(
        model_fn,
        client_optimizer_fn=tff.learning.optimizers.build_sgdm(work.spec.client_lr),
        server_optimizer_fn=tff.learning.optimizers.build_sgdm(1.0),
        loop_implementation=LOOPS[loop],
    )
    state = process.initialize()
    blank = process.get_model_weights(state)
    weights = tff.learning.models.ModelWeights(
        type(blank.trainable)(work.initial_weights()), blank.non_trainable
    )
    return process, process.set_model_weights(state, weights)


def train(run, model, loop):
    """Times the run's rounds on whichever execution context is set, and prints the report."""
    work = run.work
    process, state = build(work, model, loop)

    run.begin()
    for r in range(run.rounds):
        state = process.next(state, [dataset(work, c) for c in work.cohort(r)]).state
        run.end_round(lambda state=state: state.global_model_weights.trainable)

    def loss(weights, x, y):
        trained = keras_model(work)
        trained.set_weights(list(weights))
        return cross_entropy()(y, trained(x))

    run.report(loss)


def main():
    parser = harness.parser(__doc__)
    parser.add_argument("--model", choices=["keras", "functional"], default="functional")
    parser.add_argument("--loop", choices=LOOPS, default="iterator")
    parser.add_argument(
        "--max-concurrent",
        type=int,
        default=-1,
        help="max_concurrent_computation_calls; -1 is no limit",
    )
    args = parser.parse_args()
    run = harness.Run("tff", args)
    tff.backends.native.set_sync_local_cpp_execution_context(
        max_concurrent_computation_calls=args.max_concurrent
    )
    train(run, args.model, args.loop)


if __name__ == "__main__":
    try:
        main()
    finally:
        harness.end_children()  # TFF's worker_binary would outlive this process.
