"""`fedsim match`: plays a match or a tournament, here or as Jobs, and records and reports it."""

import functools
import itertools
import logging
import math
from collections.abc import Callable, Iterator
from pathlib import Path

from fedsim.jobs.template import Template, to_yaml
from fedsim.registry import ledger, matches, on_kubernetes
from fedsim.registry.config import MatchConfig
from fedsim.registry.finding import Registry
from fedsim.registry.match_runner import Referee
from fedsim.registry.matches import LEGS, Game, IncomparableError, Pair
from fedsim.report.statistics import estimate
from fedsim.training import interrupts
from fedsim.training.outputs.generations import Generation

_log = logging.getLogger(__name__)

Play = Callable[[Pair], list[Game]]


def run(config: MatchConfig) -> None:
    registry = Registry(config.root_output_dir)
    root = registry.root
    with interrupts.raised(), Referee() as referee:
        play: Play = referee.play
        if config.launcher == "kubernetes":
            template = Template(config.job_template, root)
            play = functools.partial(on_kubernetes.play, template, root=root)
        if config.tournament:
            played = _tournament(root, registry.select(config.models), play)
            count = sum(1 for _ in itertools.islice(played, config.tournament))
            print(f"Played {count}." + " No pair is left to play." * (count < config.tournament))
            return
        a, b = map(registry.find, config.models)
        pair = Pair.of(a, b)
        if config.dry_run:
            print(to_yaml(on_kubernetes.manifests(template, pair, root)), end="")
        elif config.leg:
            matches.write_leg(pair.file(root, config.leg), referee.play(pair, [config.leg]))
            print(f"Wrote {pair.file(root, config.leg)}")
        else:
            _match(root, pair, a, play)


def _games(pair: Pair, play: Play) -> list[Game]:
    if games := play(pair):
        return games
    raise IncomparableError(
        f"{pair.first} and {pair.second} cannot be compared: each trained on all that the other "
        "held out. Train them with one --seed, or with the same --test_data."
    )


def _match(root: Path, pair: Pair, a: Generation, play: Play) -> None:
    games = _games(pair, play)
    if pair.first.id == pair.second.id:
        note = "A model against itself is not recorded."
    elif ledger.record(root, pair, games):
        note = f"Recorded in {root / 'ratings.db'}."
    else:
        note = f"It was in {root / 'ratings.db'} already, and counts once."
    b, games = _seen_by(a, pair, games)
    print(f"{a} ({a.name}) against {b} ({b.name})")
    for leg, home in zip(LEGS, (pair.first, pair.second), strict=True):
        print(
            f"  Leg {leg}, on the holdout of {home}: {_score([g for g in games if g.leg == leg])}"
        )
    print(f"{a} has {_score(games)}.")
    print(f"Mean {pair.unit} of {a} less that of {b}: {_difference(games)}.\n{note}")


def _tournament(root: Path, models: list[Generation], play: Play) -> Iterator[Pair]:
    from fedsim.registry import tournament

    for pair in tournament.pairs(root, models):
        try:
            games = _games(pair, play)
        except IncomparableError as error:
            _log.warning("%s", error)
            continue
        ledger.record(root, pair, games)
        a = min(pair.first, pair.second, key=models.index)
        b, games = _seen_by(a, pair, games)
        print(f"{a} against {b}: {_score(games)}; difference {_difference(games)}", flush=True)
        yield pair


def _seen_by(model: Generation, pair: Pair, games: list[Game]) -> tuple[Generation, list[Game]]:
    """Its opponent, and the games with it first."""
    if model == pair.first:
        return pair.second, games
    return pair.first, [game.swapped() for game in games]


def _score(games: list[Game]) -> str:
    return "{:,} wins, {:,} losses, {:,} draws".format(*ledger.tally(games))


def _difference(games: list[Game]) -> str:
    gaps = (game.first_loss - game.second_loss for game in games)
    mean, margin, count = estimate(filter(math.isfinite, gaps))
    if not count:
        return "none, as no game has two finite losses"
    interval = f"95% interval {mean - margin:+.4g} to {mean + margin:+.4g}"
    part = f", over the {count:,} games with finite losses" * (count < len(games))
    return f"{mean:+.4g} ({interval if count > 1 else 'one game gives no interval'}){part}"
