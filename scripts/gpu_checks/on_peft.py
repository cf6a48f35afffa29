"""Times a plain loop over PyTorch and PEFT on `lora`, on the GPU if there is one."""

import peer_runs  # First, because the harness's clock starts on import.

# isort: split
import tempfile
from pathlib import Path

import lora_workload
import peft_peer
import torch


def main():
    args = peer_runs.parse_arguments("peft", __doc__)
    torch.backends.cuda.matmul.allow_tf32 = args.precision == "tf32"
    device = torch.cuda.get_device_name() if peft_peer.DEVICE == "cuda" else "cpu"
    run = peer_runs.new_run("peft", "lora", args)
    with tempfile.TemporaryDirectory() as scratch:
        loss_of = peft_peer.measure(run, lora_workload.write_base(Path(scratch)))
    peer_runs.report(run, args, device, loss_of)


if __name__ == "__main__":
    main()
