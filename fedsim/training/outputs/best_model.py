"""Keeps the model of the round that is best on validation data, as the generation `E:best`."""

from collections.abc import Callable

from fedsim.base import files
from fedsim.training.layout import Layout
from fedsim.training.outputs import generations
from fedsim.training.outputs.output import Output
from fedsim.training.run_state import RunState


class BestModel(Output):
    """Most of the early rounds are the best so far, so it writes only when `save` is called.

    A last round may be evaluated out of turn. If the run is then given more rounds, that evaluation
    is dropped. So the best of the regular evaluations is kept beside it.

    Personal models cannot wait, since the clients' states move on. `prepare` writes them at once.
    """

    def __init__(
        self,
        layout: Layout,
        rounds_per_eval: int,
        prepare: Callable[[RunState], None],
        publish: Callable[[RunState], None],
    ):
        self._folder = layout.models
        self._rounds_per_eval = rounds_per_eval
        self._prepare = prepare
        self._publish = publish
        self._best_round: int | None = None
        self._unsaved: dict[bool, RunState] = {}  # By whether its evaluation was a regular one.

    def keep(self, state: RunState) -> None:
        if state.best is None or state.best.round_num == self._best_round:
            return
        if state.best.round_num == state.round_num:
            self._prepare(state)
            self._unsaved[self._is_regular(state.round_num)] = state
            self._remove_unused_personal_models()
        self._best_round = state.best.round_num  # Last, so that `finish` redoes a broken-off call.

    def finish(self, state: RunState) -> None:
        self.keep(state)
        self.save()

    def diverge(self) -> None:
        self.save()

    def save(self) -> None:
        """It must come before each checkpoint, since a resumed run cannot go back for a model."""
        if self._best_round is None:
            return
        for state in self._unsaved.values():
            self._publish(state)
        self._unsaved.clear()
        paths = generations.best_files(self._folder)
        needed = {self._best_round}
        if not self._is_regular(self._best_round):
            earlier = [number for number in paths if number < self._best_round]
            needed.add(max(filter(self._is_regular, earlier), default=self._best_round))
        with files.writing(self._folder):
            for round_num in paths.keys() - needed:
                paths[round_num].unlink()
        self._remove_unused_personal_models()

    def _remove_unused_personal_models(self) -> None:
        """Those of a saved round stay until the next is saved, for a run that is killed."""
        personal = generations.best_files(self._folder / generations.PERSONAL)
        if not personal:
            return
        saved = generations.best_files(self._folder).keys()
        unsaved = {state.round_num for state in self._unsaved.values()}
        with files.writing(self._folder):
            for round_num in personal.keys() - saved - unsaved:
                personal[round_num].unlink()

    def _is_regular(self, round_num: int) -> bool:
        return round_num % self._rounds_per_eval == 0
