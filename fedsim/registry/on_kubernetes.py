"""The legs of a match as Jobs. They write files, and only this process opens the database."""

from pathlib import Path

from fedsim.jobs import cluster
from fedsim.jobs.template import Manifest, Template
from fedsim.registry import matches
from fedsim.registry.matches import LEGS, Game, Pair


def manifests(template: Template, pair: Pair, root: Path) -> list[Manifest]:
    """Returns a Job for each leg."""
    for model in pair.models:
        template.warn_of_unseen(model.config)
    jobs = []
    for leg in LEGS:
        flags = [f"--root_output_dir={root.absolute()}", f"--leg={leg}"]
        command = ["match", *flags, "--", str(pair.first), str(pair.second)]
        jobs.append(template.job(command, pair.leg_path(root, leg).name))
    return jobs


def play(template: Template, pair: Pair, root: Path) -> list[Game]:
    """Runs a Job for each leg that has no file yet, and returns the games of both legs."""
    paths = [pair.leg_path(root, leg) for leg in LEGS]
    jobs = zip(paths, manifests(template, pair, root), strict=True)
    unplayed = {path: manifest for path, manifest in jobs if not path.exists()}
    if unplayed:
        any_manifest = next(iter(unplayed.values()))
        with cluster.connected(any_manifest, slots=len(unplayed)) as submit:
            futures = [submit(manifest, path.exists) for path, manifest in unplayed.items()]
            for future in futures:
                future.result()
    return [game for path in paths for game in matches.read_leg(path)]
