"""The peers' workloads by name. Needs only NumPy, and puts scripts/peers on the path."""

import importlib
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "peers"))
workloads = importlib.import_module("workloads")
resnet = importlib.import_module("resnet_workload")
lora = importlib.import_module("lora_workload")

NAMES = ("mlp", "cohort", "cnn", "lstm", "resnet", "lora")


def load(name):
    """Returns the workload of one of `NAMES`."""
    if name == "lora":
        return lora.LoraWorkload()
    return resnet.ResNetWorkload() if name == "resnet" else workloads.Workload(name)
