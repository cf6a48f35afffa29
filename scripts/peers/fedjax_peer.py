"""FedAvg in FedJAX, with its stock algorithm and models in plain JAX."""

import harness  # First, so that the imports below count as startup.

# isort: split
import functools
import os

import fedjax
import jax
import jax.numpy as jnp
import resnet_workload


def mlp(w, x):
    x = jax.nn.relu(x @ w[0] + w[1])
    x = jax.nn.relu(x @ w[2] + w[3])
    return x @ w[4] + w[5]


def cnn(w, x):
    for kernel, bias in (w[0:2], w[2:4]):
        x = jax.nn.relu(
            bias
            + jax.lax.conv_general_dilated(
                x, kernel, (1, 1), "VALID", dimension_numbers=("NHWC", "HWIO", "NHWC")
            )
        )
    window = (1, 2, 2, 1)
    x = jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, window, window, "VALID")
    x = jax.nn.relu(x.reshape(len(x), -1) @ w[4] + w[5])
    return x @ w[6] + w[7]


def lstm_layer(kernel, recurrent, bias, x):
    def step(state, projected):
        h, c = state
        i, f, g, o = jnp.split(projected + h @ recurrent, 4, axis=-1)
        c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
        h = jax.nn.sigmoid(o) * jnp.tanh(c)
        return (h, c), h

    zeros = jnp.zeros((x.shape[1], len(recurrent)))
    return jax.lax.scan(step, (zeros, zeros), x @ kernel + bias)[1]


def lstm(w, x):
    x = lstm_layer(*w[4:7], lstm_layer(*w[1:4], w[0][x.T]))  # Time-major.
    return (x @ w[7] + w[8]).swapaxes(0, 1)


def linear(w, x):
    return x @ w[0] + w[1]


class ResNetLayers:
    relu = staticmethod(jax.nn.relu)

    def standardize(self, x):
        deviation = jnp.maximum(x.std((1, 2, 3), keepdims=True), x[0].size ** -0.5)
        return (x - x.mean((1, 2, 3), keepdims=True)) / deviation

    def stem(self, x, kernel):
        return self.convolve(x, kernel, stride=2)

    def convolve(self, x, kernel, stride=1):
        return jax.lax.conv_general_dilated(
            x, kernel, (stride, stride), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
        )

    def group_norm(self, x, scale, offset):
        groups = x.reshape(*x.shape[:3], resnet_workload.NORM_GROUPS, -1)
        groups = jax.nn.standardize(groups, (1, 2, 4), epsilon=resnet_workload.NORM_EPSILON)
        return groups.reshape(x.shape) * scale + offset

    def max_pool(self, x):
        return jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")

    def head(self, x, kernel, bias):
        return x.mean((1, 2)) @ kernel + bias


def resnet_penalty(weights):
    pairs = zip(weights, resnet_workload.PENALIZED, strict=True)
    return resnet_workload.L2_PENALTY * sum(
        jnp.sum(weight**2) for weight, penalized in pairs if penalized
    )


resnet = functools.partial(resnet_workload.logits, ResNetLayers())
MODELS = {"mlp": mlp, "cnn": cnn, "lstm": lstm, "cohort": linear, "resnet": resnet}


def example_losses(name, weights, x, y):
    losses = fedjax.metrics.unreduced_cross_entropy_loss(y, MODELS[name](weights, x))
    return losses.reshape(len(y), -1).mean(1)


def build(work):
    """Returns the algorithm and its initial state."""
    grad_fn = fedjax.grad(
        lambda weights, batch, _: example_losses(work.name, weights, batch["x"], batch["y"]),
        regularizer=resnet_penalty if work.name == "resnet" else None,
    )
    algorithm = fedjax.algorithms.fed_avg.federated_averaging(
        grad_fn,
        client_optimizer=fedjax.optimizers.sgd(work.spec.client_lr),
        server_optimizer=fedjax.optimizers.sgd(1.0),
        client_batch_hparams=fedjax.ShuffleRepeatBatchHParams(
            work.spec.batch_size, num_epochs=1, seed=work.seed, skip_shuffle=True
        ),
    )
    return algorithm, algorithm.init([jnp.asarray(w) for w in work.initial_weights()])


def clients(work, round_index):
    """Returns a round's cohort as FedJAX takes it: an id, a data set and a key for each."""
    ids = work.cohort(round_index)
    keys = jax.device_get(jax.random.split(jax.random.PRNGKey(round_index), len(ids)))
    cohort = []
    for client, key in zip(ids, keys, strict=True):
        x, y = work.client(client)
        cohort.append((client, fedjax.ClientDataset({"x": x, "y": y}), key))
    return cohort


def main():
    parser = harness.parser(__doc__, has_resnet=True)
    parser.add_argument(
        "--devices", type=int, default=1, help="more than 1 uses the pmap backend on CPU devices"
    )
    args = parser.parse_args()
    if args.devices > 1:
        os.environ["XLA_FLAGS"] = (
            os.environ.get("XLA_FLAGS", "")
            + f" --xla_force_host_platform_device_count={args.devices}"
        )
        fedjax.set_for_each_client_backend("pmap")
    run = harness.Run("fedjax", args)
    work = run.work
    algorithm, state = build(work)

    run.begin()
    for r in range(args.rounds):
        state, _ = algorithm.apply(state, clients(work, r))
        jax.block_until_ready(state.params)
        run.end_round(lambda state=state: state.params)
    run.report(lambda weights, x, y: example_losses(work.name, weights, x, y).mean())


if __name__ == "__main__":
    main()
