"""The workloads' models in PyTorch, shared by the pfl and Flower scripts."""

import torch
from torch import nn
from torch.nn import functional as F


class Model(nn.Module):
    """The model of the workload with the given name."""

    def __init__(self, name):
        super().__init__()
        self.name = name
        if name == "mlp":
            self.body = nn.Sequential(
                nn.Linear(784, 200), nn.ReLU(), nn.Linear(200, 200), nn.ReLU()
            )
            self.head = nn.Linear(200, 10)
        elif name == "cnn":
            self.convs = nn.Sequential(
                nn.Conv2d(1, 32, 3), nn.ReLU(), nn.Conv2d(32, 64, 3), nn.ReLU(), nn.MaxPool2d(2)
            ).to(memory_format=torch.channels_last)
            self.body = nn.Sequential(nn.Flatten(), nn.Linear(9216, 128), nn.ReLU())
            self.head = nn.Linear(128, 62)
        elif name == "lstm":
            self.embedding = nn.Embedding(90, 8)
            self.lstm = nn.LSTM(8, 256, num_layers=2, batch_first=True)
            for bias in (self.lstm.bias_hh_l0, self.lstm.bias_hh_l1):
                bias.requires_grad_(False).zero_()  # One bias a layer, as in Keras.
            self.body = nn.Identity()
            self.head = nn.Linear(256, 90)
        else:
            self.body = nn.Identity()
            self.head = nn.Linear(784, 10)

    def forward(self, x):
        if self.name == "cnn":
            x = self.convs(x.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        elif self.name == "lstm":
            x = self.lstm(self.embedding(x))[0]
        return self.head(self.body(x))

    def loss(self, x, y):
        return F.cross_entropy(self(x).flatten(0, -2), y.flatten().long())

    def trainable(self):
        return [p for p in self.parameters() if p.requires_grad]

    def get_weights(self):
        return [p.detach().numpy().copy() for p in self.trainable()]

    @torch.no_grad()
    def set_weights(self, weights):
        for parameter, value in zip(self.trainable(), weights, strict=True):
            parameter.copy_(torch.from_numpy(value))
        return self


def initial_weights(work):
    """The workload's initial weights in PyTorch's layouts."""
    weights = [w.transpose(3, 2, 0, 1) if w.ndim == 4 else w.T for w in work.initial_weights()]
    if work.name == "lstm":
        weights[0] = weights[0].T  # An embedding is not transposed.
    return [w.copy() for w in weights]


@torch.no_grad()
def loss(name, weights, x, y):
    return Model(name).set_weights(weights).loss(torch.from_numpy(x), torch.from_numpy(y))
