"""The files of a pretrained model, from the Hugging Face hub or a folder. It needs no TensorFlow.

Begin with `base_model.find`, which turns the value of `--model` into a `BaseModel`.

| Where               | What                                                         |
|---------------------|--------------------------------------------------------------|
| `names`             | Which values of `--model` mean a pretrained model.           |
| `sources`           | Getting one file, from a folder or through the hub's client. |
| `families`          | The table of architectures, and what a config says of each.  |
| `tokenizer`         | The model's own tokenizer.                                   |
| `image_preparation` | How it wants its images resized and normalised.              |
| `extra`             | Importing the libraries of the extra `pretrained`.           |

`fedsim/models/pretrained` makes a model to train from these files.
"""
