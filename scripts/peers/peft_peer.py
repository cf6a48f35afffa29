"""Federated LoRA as a plain loop over PyTorch and PEFT, on the GPU if there is one.

Each batch is cut to its longest text. Dropout is off, as it is in fedsim.
"""

import harness  # First, because its clock starts on import.

# isort: split
import argparse
import tempfile
from pathlib import Path

import lora_workload
import peft
import torch
import transformers
from lora_workload import RANK

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class Classifier(torch.nn.Module):
    def __init__(self, folder, classes):
        super().__init__()
        base = transformers.AutoModel.from_pretrained(folder, add_pooling_layer=False)
        adapters = peft.LoraConfig(r=RANK, lora_alpha=RANK, target_modules=["query", "value"])
        self.base = peft.get_peft_model(base, adapters)
        self.head = torch.nn.Linear(base.config.hidden_size, classes)

    def loss(self, x, y):
        x = torch.from_numpy(x[:, : (x >= 0).sum(1).max()]).to(DEVICE).long()
        mask = x >= 0
        hidden = self.base(input_ids=x.clamp(min=0), attention_mask=mask).last_hidden_state
        features = (hidden * mask[:, :, None]).sum(1) / mask.sum(1, keepdim=True)
        labels = torch.from_numpy(y).to(DEVICE).long()
        return torch.nn.functional.cross_entropy(self.head(features), labels)


def measure(run, folder):
    """Trains for the run's rounds. Returns the loss function for its report."""
    work = run.work
    model = Classifier(folder, work.spec.classes).to(DEVICE).eval()
    trained = [weight for weight in model.parameters() if weight.requires_grad]

    @torch.no_grad()
    def load(weights):
        torch._foreach_copy_(trained, weights)

    def train(client):
        optimizer = torch.optim.Adam(trained, work.spec.client_lr, eps=lora_workload.ADAM_EPSILON)
        x, y = work.client(client)
        for start in range(0, len(y), work.spec.batch_size):
            rows = slice(start, start + work.spec.batch_size)
            optimizer.zero_grad()
            model.loss(x[rows], y[rows]).backward()
            optimizer.step()

    server = [torch.from_numpy(weight.T.copy()).to(DEVICE) for weight in work.initial_weights()]
    run.begin()
    for number in range(run.rounds):
        mean = [torch.zeros_like(weight) for weight in server]
        for client in work.cohort(number):
            load(server)
            train(client)
            with torch.no_grad():
                torch._foreach_add_(mean, trained, alpha=work.sizes[client] / work.examples(number))
        server = mean
        server[-1].cpu()  # It waits for a GPU.
        run.end_round(lambda server=server: server)

    @torch.no_grad()
    def loss_of(weights, x, y):
        load(weights)
        return model.loss(x, y)

    return loss_of


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="at least 2")
    parser.add_argument("--base", help="a model's folder; by default the synthetic one")
    parser.add_argument("--examples", help="real clients; by default the synthetic ones")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        run = harness.Run("peft", args, lora_workload.LoraWorkload(args.examples))
        run.report(measure(run, args.base or lora_workload.write_base(Path(scratch))))


if __name__ == "__main__":
    main()
