"""fedsim's --model=resnet18 for the peers, written once over the layers of either framework."""

from workload import BLOCK_FILTERS, RESNET_SHAPES

# Which of the weights the L2 penalty counts.
PENALIZED = [name.endswith(("kernel", "bias")) for name in RESNET_SHAPES]


def logits(layers, weights, images):
    """Applies the network to images of shape (examples, height, width, channels)."""
    named = dict(zip(RESNET_SHAPES, weights, strict=True))

    def convolve(name, x):
        return layers.convolve(x, named[f"{name}/kernel"])

    def normalize(name, x):
        return layers.group_norm(x, named[f"{name}/scale"], named[f"{name}/offset"])

    def activate(name, x):
        return layers.relu(normalize(name, x))

    x = layers.stem(layers.standardize(images), named["stem/kernel"])
    x = layers.max_pool(activate("stem", x))
    for block in range(len(BLOCK_FILTERS)):
        inner = activate(f"{block}/input", x) if block > 0 else x
        inner = activate(f"{block}/first", convolve(f"{block}/first", inner))
        inner = convolve(f"{block}/second", inner)
        if f"{block}/shortcut/kernel" in named:
            x = normalize(f"{block}/shortcut", convolve(f"{block}/shortcut", x))
        x = x + inner
    return layers.head(activate("features", x), named["head/kernel"], named["head/bias"])
