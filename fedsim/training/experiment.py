"""Hangs a run's outputs on its round loop, and says how the run begins and how it ends."""

import contextlib
import dataclasses
import logging
from collections.abc import Callable, Iterator

import numpy as np
import tensorflow_federated as tff

from fedsim.base import user_code
from fedsim.data import inspection
from fedsim.data.corpus import Corpus
from fedsim.runtime.interface import Runtime
from fedsim.training import interrupts, loop, opening
from fedsim.training.config import RunConfig, hyperparameters
from fedsim.training.layout import Layout
from fedsim.training.outputs import generations, hparams_file, personal_models, status, versions
from fedsim.training.outputs.best_model import BestModel
from fedsim.training.outputs.by_client import ByClientFile, Sizes
from fedsim.training.outputs.checkpoints import Checkpoint, Checkpointer
from fedsim.training.outputs.client_log import ClientLog
from fedsim.training.outputs.hparams_tab import start_log
from fedsim.training.outputs.output import Output
from fedsim.training.outputs.participation import ParticipationFile
from fedsim.training.outputs.progress import Progress
from fedsim.training.outputs.publisher import Publisher, Source
from fedsim.training.outputs.results import ResultsFile
from fedsim.training.outputs.status import Status
from fedsim.training.rows import Row
from fedsim.training.run_state import RunState
from fedsim.training.scheduled_sampling import ScheduledSampler
from fedsim.training.simulation import Simulation

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Experiment:
    """A run whose input has been checked, and whose files are locked."""

    config: RunConfig
    corpus: Corpus
    layout: Layout
    digests: dict[str, str]  # Of the options, the corpus and the user's code.
    checkpoint: Checkpoint | None  # To resume from.
    quiet: bool

    def run(
        self, runtime: Runtime, should_prune: Callable[[Row], bool]
    ) -> tuple[tff.learning.models.ModelWeights, dict[str, np.ndarray] | None]:
        """Returns the server's last weights, and the same by name if they are a global model."""
        first_round = self.checkpoint.round_num if self.checkpoint else 0
        progress = Progress(self.config, self.corpus.task, first_round, self.quiet)
        with contextlib.closing(progress):
            seen = inspection.inspect(self.corpus)
            progress.say(opening.headline(self.config, self.corpus, runtime.description))
            progress.say(opening.describe_data(self.config, self.corpus, seen))
            simulation = Simulation(
                self.config, self.corpus, runtime, self.layout.root, self.checkpoint
            )
            state = simulation.start()
            progress.show_metrics(simulation.trainer.eval_metrics.named)
            outputs = self._open_outputs(simulation, state)
            self._introduce(simulation, seen, progress)
            with status.failure_recorded(self.layout), simulation.trainer.model.blamed():
                state = loop.run_rounds(simulation, state, [*outputs, progress], should_prune)
                ending = _ending(simulation, state)
            status.record(self.layout, ending)
        self._conclude(simulation, state, progress)
        weights = simulation.weights(state)
        names = simulation.trainer.model.weight_names()
        arrays = [*weights.trainable, *weights.non_trainable]
        by_name = dict(zip([*names.trainable, *names.non_trainable], arrays, strict=True))
        return weights, by_name if simulation.trainer.has_global_model else None

    def _open_outputs(self, simulation: Simulation, state: RunState) -> list[Output]:
        """Starts the run's files, which hold the rounds up to the checkpoint and no later ones."""
        config = self.config
        layout = self.layout
        described = hyperparameters(config, self.corpus) | self.digests
        with interrupts.deferred():
            if config.overwrite:  # Only now is it certain that the new run can start.
                layout.remove()
            status.record(layout, Status("running"))
            hparams_file.write(layout, described | {"versions": versions.in_use()})
            results = ResultsFile(layout.results, simulation.rows)
            tensorboard = start_log(layout.logdir, hparams_file.shown(described), simulation.rows)
            log_size = self.checkpoint.facts["client_log_size"] if self.checkpoint else 0
            client_log = ClientLog(layout.client_log, log_size)
            by_client = self._open_by_client(simulation, state) if config.record_clients else None

        def take_checkpoint(state: RunState) -> Checkpoint:
            best_model.save()
            taken = simulation.to_checkpoint(state)
            facts = self.digests | taken.facts | {"client_log_size": client_log.size}
            if by_client:
                facts["by_client_sizes"] = by_client.sizes
            return dataclasses.replace(taken, results=results.content, facts=facts)

        checkpointer = Checkpointer(
            layout.checkpoints, config.rounds_per_checkpoint, take_checkpoint, self.checkpoint
        )
        source = _source(simulation)
        publisher = Publisher(config, self.corpus, self.digests, source, checkpointer.save)
        best_model = BestModel(
            layout, config.rounds_per_eval, publisher.prepare_best, publisher.publish_best
        )
        logs = [client_log, results, tensorboard, *([by_client] if by_client else [])]
        outputs = [*logs, best_model, checkpointer, publisher]
        if isinstance(sampler := simulation.trainer.sampler, ScheduledSampler):
            ids = self.corpus.train.ids
            outputs.append(ParticipationFile(layout.participation, ids, sampler.schedule))
        return outputs

    def _open_by_client(self, simulation: Simulation, state: RunState) -> ByClientFile:
        trainer = simulation.trainer
        metrics = list(trainer.eval_metrics.named)
        file = ByClientFile(self.layout.by_client, metrics, trainer.attackers())
        if self.checkpoint:
            file.resume(Sizes(*self.checkpoint.facts["by_client_sizes"]), state)
        else:
            file.start()
        return file

    def _introduce(
        self, simulation: Simulation, seen: inspection.Inspection, progress: Progress
    ) -> None:
        trainer = simulation.trainer
        for note in trainer.model.notes:
            progress.say(opening.fact("Model", note))
        for line in opening.describe_training(trainer):
            progress.say(line)
        if trainer.accountant:
            progress.say(opening.describe_privacy(trainer.accountant, self.config, self.corpus))
        if trainer.accountant and trainer.has_personal_models:
            folder = self.layout.models / generations.PERSONAL
            _log.warning("%s will hold personal models. %s", folder, personal_models.NOT_PRIVATE)
        opening.warn(self.config, self.corpus, seen)
        for name, digest in self.digests.items():
            if user_code.NO_DIGEST in digest:
                _log.warning(
                    "This run cannot be resumed, since --%s uses an object in which fedsim would "
                    "not notice a change. To avoid that, give it as path.py:name.",
                    name.removesuffix("_digest"),
                )
        trainer.model.check_examples(*inspection.sample(self.corpus))
        if self.checkpoint:
            progress.say(f"Resuming after round {self.checkpoint.round_num}.")

    def _conclude(self, simulation: Simulation, state: RunState, progress: Progress) -> None:
        if reason := simulation.stopping.reason(state.row, state.best):
            progress.say(reason)
        if best := state.best:
            sentence = f"Round {best.round_num} has the best {simulation.stopping.column}, "
            sentence += f"{best.value:.4f}."
            if model := generations.best(self.layout.models):
                sentence += f" Its model is {model}."
            progress.say(sentence)
        if "clock/seconds" in state.row:
            progress.say(f"That took {state.row['clock/seconds']:,.1f} simulated seconds.")
        if accountant := simulation.trainer.accountant:
            progress.say(
                f"Spent epsilon {accountant.epsilon(state.round_num):.4g} at delta "
                f"{accountant.delta:g}, with a noise multiplier of "
                f"{accountant.noise_multiplier:.4g}."
            )
        progress.say_where_files_are(self.layout)


def _source(simulation: Simulation) -> Source:
    trainer = simulation.trainer

    def own_models(state: RunState) -> Iterator[tuple[str, tff.learning.models.ModelWeights]]:
        return trainer.personal_models(state.server_state)

    return Source(
        weights=simulation.weights,
        weight_names=trainer.model.weight_names(),
        participants=trainer.participants,
        uses_compile=bool(trainer.model.compiled),
        has_global_model=trainer.has_global_model,
        personal_models=own_models if trainer.has_personal_models else None,
        base=simulation.base,
    )


def _ending(simulation: Simulation, state: RunState) -> Status:
    if not state.is_last:
        return Status("pruned", f"Behind other trials in round {state.round_num}.")
    warnings = simulation.final_warnings(state)
    for warning in warnings:
        _log.warning("%s", warning)
    return Status("done", " ".join([f"Trained to round {state.round_num}.", *warnings]))
