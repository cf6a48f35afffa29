"""FedBN (Li et al., 2021): each client keeps its batch norm, to suit its own inputs."""

from collections.abc import Sequence

from fedsim.algorithms.fedavg import FedAvg
from fedsim.base.errors import InputError


class FedBN(FedAvg):
    """The scales, offsets and statistics of batch norm are private."""

    def choose_private_layers(self) -> Sequence[str]:
        layers = self.setup.config.private_layers or self.setup.batch_norm_layers
        if not layers:
            raise InputError(
                "--algorithm=fedbn keeps batch norm private, and this --model has none that "
                "gathers statistics. Use a Keras model with BatchNormalization, or name other "
                "layers in --private_layers."
            )
        return layers
