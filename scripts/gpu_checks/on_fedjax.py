"""Times FedJAX's own FedAvg, on the GPU if there is one. Prints a JSON line for each workload."""

import peer_runs  # First, because the harness's clock starts on import.

# isort: split
import functools
import os
from unittest import mock

import fedjax
import fedjax_peer
import jax
from settings import SETTINGS


class ResidentDataset(fedjax.ClientDataset):
    """A client whose batches are cut once and kept on the device, as they are never shuffled."""

    def __init__(self, x, y, batching):
        super().__init__({"x": x, "y": y})
        self._batches = jax.device_put(list(super().shuffle_repeat_batch(batching)))
        jax.block_until_ready(self._batches)

    def shuffle_repeat_batch(self, hparams=None, **kwargs):
        return self._batches


def example_losses(name, weights, x, y, unroll=1):
    # The peers' LSTM has no argument for unrolling its loop.
    with mock.patch.object(jax.lax, "scan", functools.partial(jax.lax.scan, unroll=unroll)):
        return fedjax_peer.example_losses(name, weights, x, y)


def prepare_cohorts(work, rounds, batching):
    """Returns the clients of each round as FedJAX takes them."""
    key = jax.random.PRNGKey(0)  # No model draws anything.

    @functools.cache
    def client(index):
        return index, ResidentDataset(*work.client(index), batching), key

    return [[client(index) for index in work.cohort(number)] for number in range(rounds)]


def measure(name, args):
    run = peer_runs.new_run("fedjax", name, args)
    work = run.work
    unroll = SETTINGS["fedjax"][args.setting].unroll
    losses = functools.partial(example_losses, name)
    batching = fedjax.ShuffleRepeatBatchHParams(
        work.spec.batch_size, num_epochs=1, seed=work.seed, skip_shuffle=True
    )
    algorithm = fedjax.algorithms.fed_avg.federated_averaging(
        fedjax.grad(
            lambda weights, batch, _: losses(weights, batch["x"], batch["y"], unroll),
            regularizer=fedjax_peer.resnet_penalty if name == "resnet" else None,
        ),
        client_optimizer=fedjax.optimizers.sgd(work.spec.client_lr),
        server_optimizer=fedjax.optimizers.sgd(1.0),
        client_batch_hparams=batching,
    )
    state = algorithm.init(jax.device_put(work.initial_weights()))
    cohorts = prepare_cohorts(work, args.rounds, batching)

    run.begin()
    for cohort in cohorts:
        state, _ = algorithm.apply(state, cohort)
        jax.block_until_ready(state.params)
        run.end_round(lambda state=state: state.params)
    mean_loss = jax.jit(lambda weights, x, y: losses(weights, x, y).mean())
    peer_runs.report(run, args, jax.devices()[0].device_kind, mean_loss)


def main():
    args = peer_runs.parse_arguments("fedjax", __doc__)
    flags = SETTINGS["fedjax"][args.setting].xla_flags
    # XLA reads its flags when the first device is used, which importing does not do.
    os.environ["XLA_FLAGS"] = f"{os.environ.get('XLA_FLAGS', '')} {flags}".strip()
    precision = {"float32": "float32", "tf32": "tensorfloat32"}[args.precision]
    jax.config.update("jax_default_matmul_precision", precision)
    jax.tree_map = jax.tree.map  # FedJAX 0.0.17 calls it, and JAX has since removed it.
    for name in args.workloads:
        measure(name, args)


if __name__ == "__main__":
    main()
