"""One workload in pfl's own FedAvg. Importing this joins pfl's group of workers."""

import functools
import itertools

import numpy as np
import peer_runs
import torch
import torch_models
from pfl.aggregate.simulate import SimulatedBackend
from pfl.aggregate.weighting import WeightByDatapoints
from pfl.algorithm import FederatedAveraging, NNAlgorithmParams
from pfl.callback.base import TrainingProcessCallback
from pfl.data.dataset import Dataset
from pfl.data.federated_dataset import FederatedDataset
from pfl.hyperparam import NNTrainHyperParams
from pfl.internal.ops import pytorch_ops
from pfl.metrics import Metrics
from pfl.model.pytorch import PyTorchModel

DEVICE = pytorch_ops.get_default_device()


class Clock(TrainingProcessCallback):
    def __init__(self, run, network):
        self._run = run
        self._network = network

    def on_train_begin(self, *, model):
        _wait_for_device()
        if torch.distributed.is_initialized():
            torch.distributed.all_reduce(torch.zeros(1))  # This waits for the other workers.
        self._run.begin()
        return Metrics()

    def after_central_iteration(self, aggregate_metrics, model, *, central_iteration):
        _wait_for_device()
        self._run.end_round(lambda: [p.detach().clone() for p in self._network.trainable()])
        return False, Metrics()


def _wait_for_device():
    if DEVICE.type == "cuda":
        torch.cuda.synchronize()


def _on_device(x, y):
    return torch.from_numpy(x).to(DEVICE), torch.from_numpy(y).long().to(DEVICE)


def _resident_users(work, x, y):
    datasets = []
    for client, (start, end) in enumerate(itertools.pairwise(work.offsets.tolist())):
        datasets.append(Dataset((x[start:end], y[start:end]), user_id=client))
        next(datasets[-1].iter(work.spec.batch_size))  # pfl keeps the batches that it has cut.
    order = (client for number in itertools.count() for client in work.cohort(number))
    return FederatedDataset(
        datasets.__getitem__,
        user_sampler=lambda: next(order),
        user_id_to_weight=dict(enumerate(work.sizes)),  # This balances the workers.
    )


def _warm_up(work, network, x, y):
    """Runs every size of batch once, so that cuDNN does not choose kernels in a timed round."""
    for size in np.unique((work.sizes - 1) % work.spec.batch_size + 1).tolist():
        network.loss(x[:size], y[:size]).backward()
    network.zero_grad()


@torch.no_grad()
def _mean_loss(network, weights, x, y):
    for parameter, value in zip(network.trainable(), weights, strict=True):
        parameter.copy_(value)
    return network.loss(*_on_device(x, y))


def measure(name, args):
    run = peer_runs.new_run("pfl", name, args)
    work = run.work
    np.random.seed(work.seed)  # pfl wants the same seed in all its workers.
    network, client_optimizer = torch_models.build(work)
    network.to(DEVICE)
    network.metrics = lambda x, y: {}  # pfl always evaluates in its first round.
    model = PyTorchModel(network, client_optimizer, torch.optim.SGD(network.trainable(), lr=1.0))
    x, y = _on_device(work.x, work.y)
    users = _resident_users(work, x, y)
    _warm_up(work, network, x, y)
    FederatedAveraging().run(
        NNAlgorithmParams(
            central_num_iterations=args.rounds,
            evaluation_frequency=args.rounds,
            train_cohort_size=work.spec.cohort_size,
            val_cohort_size=None,
        ),
        SimulatedBackend(users, None, postprocessors=[WeightByDatapoints()]),
        model,
        NNTrainHyperParams(
            local_num_epochs=1,
            local_learning_rate=work.spec.client_lr,
            local_batch_size=work.spec.batch_size,
        ),
        callbacks=[Clock(run, network)],
        send_metrics_to_platform=False,
    )
    device = torch.cuda.get_device_name(DEVICE) if DEVICE.type == "cuda" else DEVICE.type
    peer_runs.report(run, args, device, functools.partial(_mean_loss, network))
