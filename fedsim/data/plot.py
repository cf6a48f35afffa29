"""A picture of a corpus: how large its clients are, and what labels they hold."""

import math
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from fedsim.base.files import atomic, writing
from fedsim.data.summary import Survey

_MOST_CLIENTS = 200
_MOST_CLASSES = 100
_MOST_TICKS = 16
_TICK_CHARACTERS = 20
_LOG_SCALE_RATIO = 30  # Of the largest client to the median.


def save(survey: Survey, path: Path) -> None:
    """Draws the training clients, in the format that the path's suffix names."""
    panels = 1 if survey.labels is None else 2
    figure = Figure(figsize=(6 * panels, 4), dpi=120, layout="constrained")
    axes = figure.subplots(1, panels, squeeze=False)[0]
    title = f"{Path(survey.stored.source).name}, {survey.corpus.partition} partition"
    figure.suptitle(title, parse_math=False)
    _draw_sizes(axes[0], survey.corpus.train.sizes)
    if survey.labels is not None:
        _draw_label_mixes(axes[1], survey, survey.labels)
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
    with atomic(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower())


def _draw_sizes(axes: Axes, sizes: np.ndarray) -> None:
    values, counts = np.unique(sizes, return_counts=True)
    axes.stairs(values[::-1], np.cumsum([0, *counts[::-1]]), fill=True)
    if sizes.max() > _LOG_SCALE_RATIO * max(float(np.median(sizes)), 1):
        axes.set_yscale("symlog", linthresh=1)
    axes.set(xlabel="Clients, largest first", ylabel="Training examples", xlim=(0, len(sizes)))
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,g}"))


def _draw_label_mixes(axes: Axes, survey: Survey, labels: np.ndarray) -> None:
    all_clients = np.unique(survey.owners)
    evenly_spaced = np.linspace(0, len(all_clients) - 1, min(len(all_clients), _MOST_CLIENTS))
    clients = all_clients[evenly_spaced.astype(int)]
    commonest_first = np.argsort(-np.bincount(labels), kind="stable")
    classes = np.sort(commonest_first[:_MOST_CLASSES])

    shares = _shares(survey.owners, labels, clients, classes)
    order = np.lexsort((-shares.max(axis=0), shares.argmax(axis=0)))
    image = axes.imshow(shares[:, order], aspect="auto", cmap="Blues", vmin=0, interpolation="none")
    axes.figure.colorbar(image, label="Share of the client's examples")

    class_names = survey.corpus.classes or [str(tenth) for tenth in range(1, 11)]
    ticks = range(0, len(classes), math.ceil(len(classes) / _MOST_TICKS))
    tick_labels = [class_names[classes[tick]][:_TICK_CHARACTERS] for tick in ticks]
    axes.set_yticks(ticks, tick_labels, parse_math=False)
    shown = "Clients"
    if len(clients) < len(all_clients):
        shown = f"{len(clients)} of {len(all_clients):,} clients"
    ylabel = "Class" if survey.corpus.classes else "Tenth of the targets, lowest first"
    axes.set(xlabel=f"{shown}, by commonest label", ylabel=ylabel, xticks=[])


def _shares(
    owners: np.ndarray, labels: np.ndarray, clients: np.ndarray, classes: np.ndarray
) -> np.ndarray:
    """Returns each class's share of each client's examples, with a row for each class."""
    is_shown = np.isin(owners, clients) & np.isin(labels, classes)
    rows = classes.searchsorted(labels[is_shown])
    columns = clients.searchsorted(owners[is_shown])
    counts = np.zeros((len(classes), len(clients)))
    np.add.at(counts, (rows, columns), 1)
    return counts / np.bincount(owners)[clients]
