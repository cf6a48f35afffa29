"""FedRep (Collins et al., 2021): a client first fits its own head, and then the shared body."""

from collections.abc import Sequence

from fedsim.algorithms import vectors
from fedsim.algorithms.fedavg import FedAvg, Update
from fedsim.algorithms.local_training import Client


class FedRep(FedAvg):
    """The head is the private layers. While one part trains, the other is frozen."""

    def choose_private_layers(self) -> Sequence[str]:
        return self.setup.config.private_layers or self.setup.layer_names[-1:]

    def client_update(self, client: Client) -> Update:
        head = self.choose_private_layers()
        with_head = client.train(only=head, epochs=self.setup.config.personal_epochs)
        trained = client.train(frozen=head, after=with_head)
        return Update(vectors.minus(client.weights, trained.weights), trained)
