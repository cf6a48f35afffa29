"""Times pfl's own FedAvg, on the GPU if there is one. Prints a JSON line for each workload."""

import peer_runs  # First, because the harness's clock starts on import.

# isort: split
import pfl_workers
import torch
from settings import SETTINGS


def main():
    args = peer_runs.parse_arguments("pfl", __doc__)
    torch.backends.cuda.matmul.allow_tf32 = args.precision == "tf32"
    torch.backends.cudnn.allow_tf32 = args.precision == "tf32"
    torch.backends.cudnn.benchmark = True
    with pfl_workers.started(SETTINGS["pfl"][args.setting].workers):
        import pfl_training

        for name in args.workloads:
            pfl_training.measure(name, args)


if __name__ == "__main__":
    main()
