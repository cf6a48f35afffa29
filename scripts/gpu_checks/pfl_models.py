"""The workloads' models for pfl: the peers' own, and the ResNet."""

import resnet
import torch
import torch_models
from torch.nn import functional
from workload import L2_PENALTY, NORM_EPSILON, NORM_GROUPS


class Layers:
    """These put channels first, the only layout that PyTorch's group norm has on a GPU."""

    relu = staticmethod(functional.relu)

    def standardize(self, x):
        x = x.permute(0, 3, 1, 2).contiguous()
        deviation, mean = torch.std_mean(x, (1, 2, 3), correction=0, keepdim=True)
        return (x - mean) / deviation.clamp(min=x[0].numel() ** -0.5)

    def stem(self, x, kernel):
        # On an image of even size, TensorFlow's SAME pads one pixel more at the far ends.
        return functional.conv2d(functional.pad(x, (2, 3, 2, 3)), kernel, stride=2)

    def convolve(self, x, kernel):
        return functional.conv2d(x, kernel, padding=kernel.shape[-1] // 2)

    def group_norm(self, x, scale, offset):
        return functional.group_norm(x, NORM_GROUPS, scale, offset, NORM_EPSILON)

    def max_pool(self, x):
        return functional.max_pool2d(x, 3, 2, ceil_mode=True)  # This is SAME, on an even size.

    def head(self, x, kernel, bias):
        return functional.linear(x.mean((2, 3)), kernel, bias)


class ResNet(torch.nn.Module):
    def __init__(self, weights):
        super().__init__()
        self.weights = torch.nn.ParameterList(map(torch.from_numpy, weights))

    def loss(self, x, y):
        return functional.cross_entropy(resnet.logits(Layers(), self.trainable(), x), y)

    def trainable(self):
        return list(self.weights.parameters())


def build(work):
    """Returns the workload's model with its initial weights, and its clients' optimizer."""
    weights = torch_models.initial_weights(work)
    if work.name == "resnet":
        return ResNet(weights), _sgd_with_penalty
    return torch_models.Model(work.name).set_weights(weights), torch.optim.SGD


def _sgd_with_penalty(parameters, lr):
    """Takes the L2 penalty as weight decay, which is the same step in fewer kernels."""
    decayed = {"params": [], "weight_decay": 2 * L2_PENALTY}
    others = {"params": []}
    for parameter, penalized in zip(parameters, resnet.PENALIZED, strict=True):
        (decayed if penalized else others)["params"].append(parameter)
    return torch.optim.SGD([decayed, others], lr=lr)
