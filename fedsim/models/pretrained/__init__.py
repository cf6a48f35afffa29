"""A pretrained model from KerasHub, with a new head, and LoRA adapters if the run asks for them.

Begin with `model.py`, which puts these together:

| Where        | What                                                                       |
|--------------|----------------------------------------------------------------------------|
| `backbone`   | KerasHub's network, whose weights exist once and are frozen.               |
| `reading`    | How KerasHub is given the files, and what is corrected afterwards.         |
| `linear`     | Its dense layers and convolutions, each with the adapter that it may have. |
| `texts`      | How tokens go through it, to features or to the next token's logits.       |
| `packing`    | Texts end to end, so that its layers spend nothing on padding.             |
| `images`     | How images are prepared for it, and go through it.                         |
| `head`       | The new, linear layer from features to outputs.                            |

`fedsim/hub` finds its files, and `../pretrained_config.py` has its options.
"""
