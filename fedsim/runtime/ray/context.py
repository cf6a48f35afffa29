"""The TFF context whose server is this process, and whose clients are on a Ray cluster."""

import functools
import weakref
from collections.abc import Sequence

import ray
import tensorflow_federated as tff

from fedsim.base import frozen
from fedsim.runtime.ray.dispatch import Dispatcher
from fedsim.runtime.ray.workers import WorkerGroup
from fedsim.runtime.streams.client_pass import BoundPass, PartialResult
from fedsim.runtime.streams.context import LocalContext
from fedsim.runtime.streams.program import ClientFunctions


class RayContext(LocalContext):
    """Runs server steps here, as `LocalContext` does, and sends client passes to the workers."""

    def __init__(self, workers: WorkerGroup, devices: Sequence[str]):
        super().__init__(workers=1, devices=devices, return_tensors=True)
        self.workers = workers
        self.description = workers.description
        # Each pass's serialized computation and its frozen weights, in Ray's object store.
        self._computations: weakref.WeakKeyDictionary[ClientFunctions, ray.ObjectRef]
        self._computations = weakref.WeakKeyDictionary()
        # A frozen weight goes there once, and each worker fetches it once.
        self._put_frozen = functools.cache(lambda name: ray.put(frozen.named(name).value.numpy()))

    def _run_clients(self, bound: BoundPass, comp: tff.Computation, stage: int) -> PartialResult:
        if bound.functions not in self._computations:
            weights = {name: self._put_frozen(name) for name in self._compile(comp).frozen}
            serialized = tff.framework.serialize_computation(comp)
            self._computations[bound.functions] = ray.put((serialized, weights))
        return Dispatcher(self.workers, bound, self._computations[bound.functions], stage).run()
