"""`fedsim predict`: writes a model's answers for a file of raw examples as a CSV file."""

import itertools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fedsim.base import files
from fedsim.base.errors import InputError
from fedsim.registry.config import PredictConfig
from fedsim.training import interrupts
from fedsim.training.outputs import results
from fedsim.training.outputs.generations import Generation
from fedsim.training.outputs.registry import Registry
from fedsim.training.prediction.trained_model import TrainedModel

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_OWN_HEADER = re.compile(rb'(file,)?"?prediction(\r?\n|/|,"?probability/)')


class Written(NamedTuple):
    """What `fedsim predict` reports."""

    generation: Generation
    num_rows: int
    notes: list[str]  # What was inferred about the data, filled in, or left out.


def predict(config: PredictConfig) -> Written:
    """Does what `fedsim predict` does, but for the printing."""
    generation = Registry(config.root_output_dir).find(config.model).for_client(config.client)
    output = Path(config.output).expanduser()
    with files.writing(output):
        _check_output(output, Path(config.data).expanduser())

    notes: list[str] = []
    num_rows = 0
    with interrupts.raised():
        frames = TrainedModel(generation, generation.weights()).in_parts(
            config.data, notes, _as_cells, header=config.header, decimal_mark=config.decimal_mark
        )
        first = next(frames)  # Most faults of the data show here, before anything is made.
        with files.writing(output):
            output.parent.mkdir(parents=True, exist_ok=True)
        with files.atomic(output) as file:
            for frame in itertools.chain([first], frames):
                if "file" in frame:
                    frame["file"] = _as_cells(frame["file"])
                text = frame.to_csv(index=False, header=not num_rows, lineterminator="\n")
                file.write(text.encode(errors="backslashreplace"))
                num_rows += len(frame)
    return Written(generation, num_rows, notes)


def _check_output(output: Path, data: Path) -> None:
    """Only earlier predictions are ever replaced."""
    if output.suffix.lower() != ".csv":
        raise InputError(f"--output must end in .csv, and {output} does not.")
    if output.resolve().is_relative_to(data.resolve()):
        raise InputError(f"--output would change --data, which is {data}. Choose another place.")
    if output.exists() and not (output.is_file() and _holds_predictions(output)):
        raise InputError(
            f"{output} exists, and does not hold predictions. Choose another --output, or remove "
            "it."
        )


def _holds_predictions(path: Path) -> bool:
    with path.open("rb") as file:
        header = file.readline(1024)
    return not header or _OWN_HEADER.match(header) is not None


def _as_cells(texts: Sequence[str]) -> np.ndarray:
    """Keeps a spreadsheet from taking text for a formula. A negative number stays a number."""
    cells = [text if _NUMBER.fullmatch(text) else results.cell(text) for text in texts]
    return np.array(cells, object)
