"""The workloads' models in PyTorch, shared by the pfl and Flower scripts."""

import resnet_workload
import torch
from torch import nn
from torch.nn import functional as F


class Network(nn.Module):
    """A model whose weights are a list of arrays."""

    def trainable(self):
        return [p for p in self.parameters() if p.requires_grad]

    def get_weights(self):
        return [p.detach().numpy().copy() for p in self.trainable()]

    @torch.no_grad()
    def set_weights(self, weights):
        for parameter, value in zip(self.trainable(), weights, strict=True):
            parameter.copy_(torch.from_numpy(value))
        return self


class Model(Network):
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


class ResNetLayers:
    """These put channels first, the only layout that PyTorch's group norm has on a GPU."""

    relu = staticmethod(F.relu)

    def standardize(self, x):
        x = x.permute(0, 3, 1, 2).contiguous()
        deviation, mean = torch.std_mean(x, (1, 2, 3), correction=0, keepdim=True)
        return (x - mean) / deviation.clamp(min=x[0].numel() ** -0.5)

    def stem(self, x, kernel):
        # On an image of even size, TensorFlow's SAME pads one pixel more at the far ends.
        return F.conv2d(F.pad(x, (2, 3, 2, 3)), kernel, stride=2)

    def convolve(self, x, kernel):
        return F.conv2d(x, kernel, padding=kernel.shape[-1] // 2)

    def group_norm(self, x, scale, offset):
        return F.group_norm(
            x, resnet_workload.NORM_GROUPS, scale, offset, resnet_workload.NORM_EPSILON
        )

    def max_pool(self, x):
        return F.max_pool2d(x, 3, 2, ceil_mode=True)  # This is SAME, on an even size.

    def head(self, x, kernel, bias):
        return F.linear(x.mean((2, 3)), kernel, bias)


class ResNet(Network):
    """The model of the workload `resnet`."""

    def __init__(self, weights):
        super().__init__()
        self.weights = nn.ParameterList(map(torch.from_numpy, weights))

    def loss(self, x, y):
        return F.cross_entropy(
            resnet_workload.logits(ResNetLayers(), self.trainable(), x), y.long()
        )


def initial_weights(work):
    """The workload's initial weights in PyTorch's layouts."""
    weights = [w.transpose(3, 2, 0, 1) if w.ndim == 4 else w.T for w in work.initial_weights()]
    if work.name == "lstm":
        weights[0] = weights[0].T  # An embedding is not transposed.
    return [w.copy() for w in weights]


@torch.no_grad()
def loss(name, weights, x, y):
    network = ResNet(weights) if name == "resnet" else Model(name).set_weights(weights)
    return network.loss(torch.from_numpy(x), torch.from_numpy(y))


def build(work):
    """Returns the workload's model with its initial weights, and its clients' optimizer."""
    weights = initial_weights(work)
    if work.name == "resnet":
        return ResNet(weights), _sgd_with_penalty
    return Model(work.name).set_weights(weights), torch.optim.SGD


def _sgd_with_penalty(parameters, lr):
    """Takes the L2 penalty as weight decay, which is the same step in fewer kernels."""
    decayed = {"params": [], "weight_decay": 2 * resnet_workload.L2_PENALTY}
    others = {"params": []}
    for parameter, penalized in zip(parameters, resnet_workload.PENALIZED, strict=True):
        (decayed if penalized else others)["params"].append(parameter)
    return torch.optim.SGD([decayed, others], lr=lr)
