"""The ratings as a table, and as a plot over generations."""

import collections
import logging
from pathlib import Path

import numpy as np
from matplotlib import ticker

from fedsim.base import files
from fedsim.base.errors import InputError
from fedsim.registry import ratings_db
from fedsim.registry.ratings import Ratings
from fedsim.registry.ratings_db import Player, Result
from fedsim.reporting import drawing, styles
from fedsim.reporting.names import plain
from fedsim.reporting.tables import Cell, Table

_log = logging.getLogger(__name__)

_MOST_RUNS_PLOTTED = 14
_PLOT_HEIGHT_INCHES = 3.2


def write(root: Path) -> tuple[Table, list[Path]]:
    """Rates the models of an output folder. Returns the table, and the files that were written."""
    players, results = ratings_db.read(root)
    if not results:
        raise InputError(
            f"{root} has no matches to rate. Play some with: fedsim match --tournament=20"
        )
    ratings = Ratings([player.id for player in players], results)
    if ratings.has_several_groups:
        _log.warning("No match links the groups, so a rating holds only within its group.")
    table = _table(players, results, ratings)
    with drawing.styled():
        picture = _plot(players, ratings)
    contents = {
        root / "ratings.csv": table.csv(),
        root / "ratings.png": picture.png,
        root / "ratings.pdf": picture.pdf,
    }
    for path, content in contents.items():
        with files.atomic(path) as file:
            file.write(content)
    return table, list(contents)


def _table(players: list[Player], results: list[Result], ratings: Ratings) -> Table:
    """Returns a row for each model, by group and then best first."""
    counts = _counts_by_model(results)
    values = ratings.values
    margins = ratings.margins
    rows = []
    for index in sorted(range(len(players)), key=lambda i: (ratings.groups[i], -values[i])):
        player = players[index]
        cells = _player_cells(player)
        cells += _rating_cells(float(values[index]), float(margins[index]))
        for name, count in counts[player.id].items():
            cells.append(Cell(name.title(), f"{count:,}", {name: count}))
        group = int(ratings.groups[index]) + 1
        group_text = str(group) if ratings.has_several_groups else ""
        cells.append(Cell("Group", group_text, {"group": group}))
        rows.append(cells)
    return Table("ratings", "", rows)


def _counts_by_model(results: list[Result]) -> dict[str, collections.Counter[str]]:
    counts: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    for first, second, wins, losses, draws in results:
        counts[first].update(matches=1, wins=wins, losses=losses, draws=draws)
        counts[second].update(matches=1, wins=losses, losses=wins, draws=draws)
    return counts


def _player_cells(player: Player) -> list[Cell]:
    reference = {"run": player.run, "generation": player.generation}
    return [
        Cell(
            "Model", f"{player.run}:{player.generation or player.name}", reference, is_number=False
        ),
        Cell("Name", player.name, {"name": player.name}, is_number=False),
        Cell("Round", f"{player.round_num:,}", {"round_num": player.round_num}),
    ]


def _rating_cells(rating: float, margin: float) -> list[Cell]:
    interval = {"rating": rating, "low": rating - margin, "high": rating + margin}
    return [Cell("Rating", f"{rating:.0f}", interval), Cell("95%", f"± {margin:.0f}", {})]


def _plot(players: list[Player], ratings: Ratings) -> drawing.Picture:
    """Draws a line over the generations of each of the best runs."""
    values = ratings.values
    margins = ratings.margins
    indices_by_label = collections.defaultdict(list)
    for index, player in enumerate(players):
        label = player.run if player.generation else f"{player.run}:{player.name}"
        if ratings.has_several_groups:
            label += f" (group {ratings.groups[index] + 1})"
        indices_by_label[label].append(index)
    best_first = sorted(indices_by_label, key=lambda label: -values[indices_by_label[label]].max())

    figure = drawing.figure(_PLOT_HEIGHT_INCHES)
    axes = figure.subplots()
    lines = {}
    for rank, label in enumerate(best_first[:_MOST_RUNS_PLOTTED]):
        indices = indices_by_label[label]
        lines[plain(label)] = axes.errorbar(
            [_position(players[index], players) for index in indices],
            values[indices],
            yerr=margins[indices],
            capsize=2,
            elinewidth=0.8,
            **styles.line_style(rank),
        )
    axes.set(xlabel="Generation", ylabel="Rating, with its 95% interval")
    axes.xaxis.set_major_locator(ticker.MaxNLocator(integer=True, min_n_ticks=1))
    if ratings.has_several_groups:
        axes.set_title("Ratings in different groups cannot be compared")
    axes.grid()
    drawing.legend(figure, lines)
    return drawing.finish("ratings", "", figure)


def _position(player: Player, players: list[Player]) -> float:
    """Returns a generation's number. `E:best` has none, and lies among the others by its round."""
    if player.generation:
        return player.generation
    numbered = [other for other in players if other.run == player.run and other.generation]
    rounds = [0, *(other.round_num for other in numbered)]
    return float(np.interp(player.round_num, rounds, [0, *(each.generation for each in numbered)]))
