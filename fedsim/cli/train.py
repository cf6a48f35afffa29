"""usage: fedsim train --experiment_name=NAME --root_output_dir=FOLDER [--flag=value ...]

Trains a federated model, and writes its results, hyperparameters, TensorBoard log and
checkpoints under the folder. Exit status: 0 done, 2 bad input, 3 diverged, 130 interrupted.
With --task, it takes google-research/federated's flags: see docs/how-to/google-trainer.md.
"""

from collections.abc import Sequence

from fedsim.cli import flags, google_trainer, topics
from fedsim.training.config import RunConfig
from fedsim.training.runner import run


def main(arguments: Sequence[str]) -> None:
    own_flags = google_trainer.translate(arguments)
    config = flags.parse(RunConfig, own_flags, __doc__, spec=RunConfig, help_text=topics.help_text)
    run(config)
