"""FedPer (Arivazhagan et al., 2019): clients share the body of a model, and each keeps its head."""

from collections.abc import Sequence

from fedsim.algorithms.fedavg import FedAvg


class FedPer(FedAvg):
    """FedAvg whose last layer is private, unless `--private_layers` names others."""

    def choose_private_layers(self) -> Sequence[str]:
        return self.setup.config.private_layers or self.setup.layer_names[-1:]
