"""The program that `tff_datasets` starts in a new process, to have TFF fetch a data set."""

import sys

from fedsim.data.client_data import from_client_data
from fedsim.data.tff_datasets import SYNTHETIC


def get(name: str, folder: str | None = None) -> str:
    """Downloads a data set into `folder`, or stores a synthetic one and returns its corpus id."""
    import tensorflow_federated as tff

    source = getattr(tff.simulation.datasets, name.removesuffix(SYNTHETIC))
    if name.endswith(SYNTHETIC):
        return from_client_data(source.get_synthetic(), source.get_synthetic())
    source.load_data(cache_dir=folder)
    return ""


if __name__ == "__main__":
    try:
        print(get(*sys.argv[1:]))
    except Exception as error:
        print(error)
        sys.exit(1)
