"""The candidates for each peer's best settings on one GPU. Imports no framework.

A peer's first setting is its default. In all of them the data are on the device, already cut into
batches, before the clock starts. The plain loop over PEFT, the only peer on `lora`, copies
its few tokens for each batch.
"""

import dataclasses


@dataclasses.dataclass(frozen=True)
class Setting:
    xla_flags: str = ""
    unroll: int = 1  # The time steps in one turn of FedJAX's recurrent loop.
    workers: int = 1  # The processes of pfl that share the card.
    only: str | None = None  # The one workload on which this differs from the other settings.


# XLA then replays a whole step as one CUDA graph, with its loops and its shortest runs of kernels.
_COMMAND_BUFFERS = "--xla_gpu_enable_command_buffer=+WHILE --xla_gpu_graph_min_graph_size=1"

SETTINGS = {
    "fedjax": {
        "resident": Setting(),
        "graphs": Setting(xla_flags=_COMMAND_BUFFERS),
        "unrolled": Setting(unroll=10, only="lstm"),
    },
    "pfl": {
        "1_worker": Setting(),
        "5_workers": Setting(workers=5),
        "10_workers": Setting(workers=10),
    },
    "peft": {"loop": Setting()},
}
