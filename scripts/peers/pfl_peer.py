"""FedAvg in pfl, with its PyTorch backend."""

import harness  # First, so that the imports below count as startup.

# isort: split
import functools
import itertools
import os
import socket
import subprocess
import sys


def start_workers(count):
    """Makes this process rank 0 of `count`; must come before importing pfl."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    os.environ.update(
        PFL_WORKER_ADDRESSES=",".join([address] * count),
        PFL_WORKER_RANK="0",
        GLOO_SOCKET_IFNAME="lo",
        OMP_NUM_THREADS=str(max(1, os.cpu_count() // count)),
    )
    return [
        subprocess.Popen(
            [sys.executable, *sys.argv],
            stdout=subprocess.DEVNULL,
            env={**os.environ, "PFL_WORKER_RANK": str(rank)},
        )
        for rank in range(1, count)
    ]


def train(run):
    import numpy as np
    import torch
    import torch_models
    from pfl.aggregate.simulate import SimulatedBackend
    from pfl.aggregate.weighting import WeightByDatapoints
    from pfl.algorithm import FederatedAveraging, NNAlgorithmParams
    from pfl.callback.base import TrainingProcessCallback
    from pfl.data.dataset import Dataset
    from pfl.data.federated_dataset import FederatedDataset
    from pfl.hyperparam import NNTrainHyperParams
    from pfl.metrics import Metrics
    from pfl.model.pytorch import PyTorchModel

    work = run.work
    spec = work.spec
    np.random.seed(work.seed)  # pfl wants the same seed in all its workers.
    net, client_optimizer = torch_models.build(work)
    net.metrics = lambda x, y: {}  # pfl always evaluates in its first round.
    model = PyTorchModel(net, client_optimizer, torch.optim.SGD(net.trainable(), lr=1.0))

    order = (c for r in itertools.count() for c in work.cohort(r))
    users = FederatedDataset(
        lambda c: Dataset(tuple(map(torch.from_numpy, work.client(c))), user_id=c),
        user_sampler=lambda: next(order),
        user_id_to_weight=dict(enumerate(work.sizes)),
    )  # Balances the workers.

    class Clock(TrainingProcessCallback):
        def on_train_begin(self, *, model):
            run.begin()
            return Metrics()

        def after_central_iteration(self, aggregate_metrics, model, *, central_iteration):
            run.end_round(net.get_weights)
            return False, Metrics()

    FederatedAveraging().run(
        NNAlgorithmParams(
            central_num_iterations=run.rounds,
            evaluation_frequency=run.rounds,
            train_cohort_size=spec.cohort_size,
            val_cohort_size=None,
        ),
        SimulatedBackend(users, None, postprocessors=[WeightByDatapoints()]),
        model,
        NNTrainHyperParams(
            local_num_epochs=1, local_learning_rate=spec.client_lr, local_batch_size=spec.batch_size
        ),
        callbacks=[Clock()],
        send_metrics_to_platform=False,
    )
    run.report(functools.partial(torch_models.loss, work.name))


def main():
    parser = harness.parser(__doc__, has_resnet=True)
    parser.add_argument("--workers", type=int, default=os.cpu_count(), help="training processes")
    args = parser.parse_args()
    workers = []
    if args.workers > 1 and "PFL_WORKER_RANK" not in os.environ:
        workers = start_workers(args.workers)
    try:
        train(harness.Run("pfl", args))
    except BaseException:
        harness.end_children()
        raise
    for worker in workers:
        worker.wait()


if __name__ == "__main__":
    main()
