"""The commands that train a report's runs again, worked out from the runs' own files."""

import dataclasses
import shlex
from collections.abc import Sequence
from typing import NamedTuple

from fedsim.base import user_code
from fedsim.base.options import changed
from fedsim.reporting import defaults
from fedsim.reporting.analysis import Analysis
from fedsim.reporting.run_files import HparamValue
from fedsim.reporting.runs import Run
from fedsim.reporting.settings import RUN_NAME, chosen_by_algorithm, default_of, group_by, sort_key
from fedsim.training import flag_writing

_LINE_LENGTH = 88
_INDENT = "    "

# By name, a run's value of each flag that has an effect in it. None is the flag's default.
_Flags = dict[str, HparamValue]


class Script(NamedTuple):
    """Shell commands, after some comments on what they cannot repeat."""

    comments: list[str]
    commands: list[list[str]]  # The words of each, without quoting.

    @property
    def lines(self) -> list[str]:
        """A line for each comment and for each command."""
        return [*(f"# {text}" for text in self.comments), *map(shlex.join, self.commands)]

    @property
    def wrapped_lines(self) -> list[str]:
        """The same, with long commands continued by a backslash."""
        comments = self.lines[: len(self.comments)]
        return comments + [line for command in self.commands for line in _wrapped(command)]


def script(analysis: Analysis) -> Script | None:
    """Returns what trains the runs again and reports them, unless users' own loops wrote all."""
    root = f"--root_output_dir={analysis.root.resolve().name}_again"
    tunings = [search for search in analysis.searches if search.flags is not None]
    commands = [["grid", root, *(search.flags or [])] for search in tunings]
    tuned_runs = {name for search in tunings for name in search.runs}
    others = [run for run in analysis.runs if run.name not in tuned_runs]
    repeated = [run for run in others if "config_digest" in run.hparams and run.status != "pruned"]
    if repeated:
        name = ["--experiment_name=untuned"] if tunings else []
        commands.append(["grid", root, *name, *grid_flags(repeated)])
    if not commands:
        return None
    commands.append(["report", root, *_report_flags(analysis)])

    notes = []
    if any(search.is_sweep for search in analysis.searches):
        notes.append("This trains a sweep's trials again, but does not search or choose anew.")
    if len(repeated) < len(others):
        num_left_out = len(others) - len(repeated)
        notes.append(f"Left out: {num_left_out} pruned, unrecorded or of your own training loop.")
    values = {value for run in analysis.runs for value in run.hparams.values()}
    if any(isinstance(value, str) and user_code.is_object_reference(value) for value in values):
        notes.append("A name in <> is a Python object. Put it in a file, and give that instead.")
    return Script(notes, [["fedsim", *command] for command in commands])


def grid_flags(runs: Sequence[Run]) -> list[str]:
    """Returns the flags of the one `fedsim grid` whose cells are just these runs."""
    by_run = []
    for repeats in group_by(runs, _all_but_seed):
        flags = _flags_of(repeats[0])
        by_run += [flags | {"seed": run.seed} for run in repeats]
    names = dict.fromkeys(name for flags in by_run for name in flags)
    values = {name: {flags[name] for flags in by_run if name in flags} for name in names}
    varying = [name for name in names if len(values[name]) > 1 and name != "seed"] + ["seed"]
    # A grid leaves a shared flag out of the cells in which it has no effect.
    shared = {name: values[name].pop() for name in names if name not in varying}
    given = [_flag(name, value) for name, value in shared.items() if value is not None]

    points = _distinct(by_run, varying)
    crossed = [name for index, name in enumerate(varying) if _is_crossed(index, points)]
    paired = [name for name in varying if name not in crossed]
    steps = _distinct(by_run, paired)
    for index, name in enumerate(paired):
        given.append(_axis(name, [step[index] for step in steps]))
    if paired:
        given.append(f"--together={','.join(paired)}")
    for name in crossed:
        given.append(_axis(name, [value for (value,) in _distinct(by_run, [name])]))
    return given


def _all_but_seed(run: Run) -> tuple[tuple[str, HparamValue], ...]:
    own = ("seed", RUN_NAME, "results_file", "config_digest", "corpus_digest")
    return tuple(item for item in run.hparams.items() if item[0] not in own)


def _flags_of(run: Run) -> _Flags:
    config = defaults.config_of(run.hparams)
    flags: _Flags = {}
    for name, value in run.hparams.items():
        declared = defaults.option_of(name)
        if declared is None or not flag_writing.is_needed_to_repeat(name):
            continue
        if declared.is_keywords or run.given(name) is None:
            flags[name] = run.given(name)
            continue
        unset = declared.default
        if unset is None or name in chosen_by_algorithm(run):  # Other options may decide it.
            unset = dataclasses.replace(config, **{name: unset}).setting(name)
        flags[name] = None if value == unset else value
    return flags


def _flag(name: str, value: HparamValue) -> str:
    flag, dot, argument = name.partition(".")
    text = flag_writing.flag_text(value)
    return f"--{flag}={argument}={text}" if dot else f"--{flag}={text}"


def _axis(name: str, values: Sequence[HparamValue]) -> str:
    """Spells out a default that is a plain value, as "fedavg" is."""
    default = default_of(name) if default_of(name) != () else None
    return flag_writing.axis(name, [default if value is None else value for value in values])


def _is_crossed(index: int, points: Sequence[tuple[HparamValue, ...]]) -> bool:
    """Says whether each value in this place of the points occurs with all in the other places."""
    values = {point[index] for point in points}
    rests = {point[:index] + point[index + 1 :] for point in points}
    return len(values) * len(rests) == len(points)


def _distinct(by_run: Sequence[_Flags], names: Sequence[str]) -> list[tuple[HparamValue, ...]]:
    """Returns the combinations of these flags' values, in order."""
    found = {tuple(flags.get(name) for name in names) for flags in by_run}
    return sorted(found, key=lambda values: list(map(sort_key, names, values)))


def _report_flags(analysis: Analysis) -> list[str]:
    found = []
    for name, value in changed(analysis.config).items():
        if name not in ("root_output_dir", "output_dir"):
            items = value if name == "rename" else [value]
            found += [f"--{name}={flag_writing.flag_text(item)}" for item in items]
    return found


def _wrapped(words: Sequence[str]) -> list[str]:
    """Quotes a command's words for the shell, and continues long lines with a backslash."""
    first, *others = map(shlex.quote, words)
    wrapped = [first]
    for word in others:
        if len(wrapped[-1]) + len(word) < _LINE_LENGTH:
            wrapped[-1] += f" {word}"
        else:
            wrapped[-1] += " \\"
            wrapped.append(_INDENT + word)
    return wrapped
