"""What a round asks of a client, in bytes and in examples, and how long that takes."""

from typing import NamedTuple

import numpy as np

from fedsim.clock.profiles import Profiles

# Times that differ by less than this share are equal, so that 3 times 0.1 fits in 0.3 seconds.
TOLERANCE = 1e-12


class Training(NamedTuple):
    """One loop over a client's batches, which lasts for some epochs or else for some steps."""

    epochs: int | None
    steps: int | None = None


class Costs(NamedTuple):
    """What each client of a round receives, does and sends."""

    down_bytes: int
    up_bytes: int
    trainings: tuple[Training, ...]  # Some algorithms train more than once in a round.
    batch_size: int | None  # None for a client's whole data.

    def seconds(self, profiles: Profiles, sizes: np.ndarray) -> np.ndarray:
        """Returns each client's time: its download, its training and its upload.

        A client without examples is sent nothing, and takes no time.
        """
        download = self.down_bytes / profiles.down_bytes_per_s
        training = self.examples(sizes) * profiles.seconds_per_example
        upload = self.up_bytes / profiles.up_bytes_per_s
        return np.where(sizes > 0, download + training + upload, 0)

    def examples(self, sizes: np.ndarray) -> np.ndarray:
        """Returns how many examples clients of these sizes train on, counting each repeat."""
        batch_sizes, steps_an_epoch = self._batches(sizes)
        total = np.zeros(len(sizes), np.int64)
        for training in self.trainings:
            if training.steps is None:
                total += (training.epochs or 0) * sizes
            else:
                epochs, further_steps = np.divmod(training.steps, steps_an_epoch)
                total += epochs * sizes + further_steps * batch_sizes
        return total

    def steps_within(self, seconds: float, profiles: Profiles, sizes: np.ndarray) -> np.ndarray:
        """Returns the most steps that leave each client the time to download and to upload."""
        transfers = self._replace(trainings=()).seconds(profiles, sizes)
        time_left = np.maximum(seconds * (1 + TOLERANCE) - transfers, 0)
        examples = (time_left / profiles.seconds_per_example).astype(np.int64)
        batch_sizes, steps_an_epoch = self._batches(sizes)
        epochs, further_examples = np.divmod(examples, np.maximum(sizes, 1))
        return epochs * steps_an_epoch + further_examples // batch_sizes

    def _batches(self, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the size of each client's full batches, and the steps in its epoch."""
        at_least_one = np.maximum(sizes, 1)
        batch_sizes = np.minimum(at_least_one, self.batch_size or at_least_one)
        return batch_sizes, -(-at_least_one // batch_sizes)
