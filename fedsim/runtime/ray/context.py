"""The TFF context whose server is this process, and whose clients are on a Ray cluster."""

import weakref
from collections.abc import Sequence
from typing import Any

import ray
import tensorflow_federated as tff

from fedsim.runtime.compiler.stages import ClientPass
from fedsim.runtime.ray.dispatch import Spread
from fedsim.runtime.ray.workers import Crew
from fedsim.runtime.streams.client_pass import Fold, Partial
from fedsim.runtime.streams.context import LocalContext


class RayContext(LocalContext):
    def __init__(self, crew: Crew, devices: Sequence[str]):
        super().__init__(1, devices, return_tensors=True)
        self.crew, self.description = crew, crew.description
        self._stored: weakref.WeakKeyDictionary[ClientPass, Any] = weakref.WeakKeyDictionary()

    def _fold(self, comp: tff.Computation, stage: int, fold: Fold) -> Partial:
        if fold.work not in self._stored:
            self._stored[fold.work] = ray.put(tff.framework.serialize_computation(comp))
        return Spread(self.crew, fold, self._stored[fold.work], stage).run()
