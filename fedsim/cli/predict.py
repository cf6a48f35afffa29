"""usage: fedsim predict [MODEL] --root_output_dir=FOLDER --data=PATH --output=FILE.csv

Writes a row for each example, in the data's order: the prediction, in the data's own labels or
unit, and for classes the probability of each. With --client=ID, it uses that client's personal
model.
"""

from collections.abc import Sequence

from fedsim.cli import flags
from fedsim.registry.config import PredictConfig


def main(arguments: Sequence[str]) -> None:
    config = flags.parse(PredictConfig, arguments, __doc__, positional="model")
    from fedsim.registry.predicting import predict

    generation, num_rows, notes = predict(config)
    for note in notes:
        print(f"Note: {note}")
    noun = "prediction" if num_rows == 1 else "predictions"
    print(f"Wrote {num_rows:,} {noun} of {generation.title} to {config.output}")
