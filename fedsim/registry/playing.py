"""`fedsim match`: plays a match or a tournament, here or as Jobs, and records and reports it."""

import functools
import logging
import math
from collections.abc import Callable, Sequence
from pathlib import Path

from fedsim.jobs.template import Template, to_yaml
from fedsim.registry import matches, on_kubernetes, ratings_db
from fedsim.registry.config import MatchConfig
from fedsim.registry.match_runner import MatchRunner
from fedsim.registry.matches import LEGS, Game, IncomparableError, Pair, Tally
from fedsim.reporting.statistics import estimate
from fedsim.training import interrupts
from fedsim.training.outputs.generations import Generation
from fedsim.training.outputs.registry import Registry

_log = logging.getLogger(__name__)

Play = Callable[[Pair], list[Game]]


def run(config: MatchConfig) -> None:
    """Does what `fedsim match` does."""
    registry = Registry(config.root_output_dir)
    root = registry.root
    with interrupts.raised(), MatchRunner() as runner:
        play: Play = runner.play
        if config.launcher == "kubernetes":
            template = Template(config.job_template, root)
            play = functools.partial(on_kubernetes.play, template, root=root)
        if config.tournament:
            _play_tournament(root, _entrants(registry, config.models), config.tournament, play)
            return

        model, opponent = map(registry.find, config.models)
        pair = Pair.of(model, opponent)
        if config.dry_run:
            print(to_yaml(on_kubernetes.manifests(template, pair, root)), end="")
        elif config.leg:
            path = pair.leg_path(root, config.leg)
            matches.write_leg(path, runner.play(pair, [config.leg]))
            print(f"Wrote {path}")
        else:
            _play_match(root, pair, model, play)


def _play_match(root: Path, pair: Pair, model: Generation, play: Play) -> None:
    """Plays and records one match, and reports it from the side of `model`."""
    games = _games_of(pair, play)
    if pair.first.id == pair.second.id:
        note = "A model against itself is not recorded."
    elif ratings_db.record(root, pair, games):
        note = f"Recorded in {ratings_db.path_in(root)}."
    else:
        note = f"It was in {ratings_db.path_in(root)} already, and counts once."

    opponent, games = _seen_by(model, pair, games)
    print(f"{model} ({model.name}) against {opponent} ({opponent.name})")
    for leg, owner in zip(LEGS, pair.models, strict=True):
        tally = Tally.of([game for game in games if game.leg == leg])
        print(f"  Leg {leg}, on the holdout of {owner}: {tally}")
    print(f"{model} has {Tally.of(games)}.")
    print(f"Mean {pair.unit} of {model} less that of {opponent}: {_mean_difference(games)}.")
    print(note)


def _entrants(registry: Registry, references: Sequence[str]) -> list[Generation]:
    """Refuses a model that was named and is not global. If none was named, those are left out."""
    models = registry.select(references)
    entrants = [model for model in models if model.has_global_model]
    if references or not entrants:
        for model in models:
            model.require_global_model("A match")
    if left_out := sorted({model.run for model in models if not model.has_global_model}):
        _log.warning("These runs have no global model, and are left out: %s.", ", ".join(left_out))
    return entrants


def _play_tournament(root: Path, models: list[Generation], num_matches: int, play: Play) -> None:
    from fedsim.registry import tournament  # It imports scikit-learn, which is slow.

    num_played = 0
    for pair in tournament.pairs(root, models):
        try:
            games = _games_of(pair, play)
        except IncomparableError as error:
            _log.warning("%s", error)
            continue
        ratings_db.record(root, pair, games)
        model = min(pair.models, key=models.index)
        opponent, games = _seen_by(model, pair, games)
        outcome = f"{Tally.of(games)}; difference {_mean_difference(games)}"
        print(f"{model} against {opponent}: {outcome}", flush=True)
        num_played += 1
        if num_played == num_matches:
            print(f"Played {num_played}.")
            return
    print(f"Played {num_played}. No pair is left to play.")


def _games_of(pair: Pair, play: Play) -> list[Game]:
    games = play(pair)
    if not games:
        raise IncomparableError(
            f"{pair.first} and {pair.second} cannot be compared: each trained on all that the "
            "other held out. Train them with one --seed, or with the same --test_data."
        )
    return games


def _seen_by(model: Generation, pair: Pair, games: list[Game]) -> tuple[Generation, list[Game]]:
    """Returns the model's opponent, and the games with the model first."""
    if model == pair.first:
        return pair.second, games
    return pair.first, [game.swapped() for game in games]


def _mean_difference(games: list[Game]) -> str:
    differences = [game.first_loss - game.second_loss for game in games]
    mean, margin, count = estimate(filter(math.isfinite, differences))
    if count == 0:
        return "none, as no game has two finite losses"
    if count == 1:
        text = f"{mean:+.4g} (one game gives no interval)"
    else:
        text = f"{mean:+.4g} (95% interval {mean - margin:+.4g} to {mean + margin:+.4g})"
    if count < len(games):
        text += f", over the {count:,} games with finite losses"
    return text
