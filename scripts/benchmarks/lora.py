"""Federated LoRA in fedsim and in a plain loop over PyTorch and PEFT, in turn."""

import harness  # First, because its clock starts on import.

# isort: split
import argparse
import sys
import tempfile
from pathlib import Path

import lora_workload
import numpy as np
from benchmarks import workload

from fedsim.data.loading import load_corpus
from fedsim.hub import base_model
from fedsim.training.config import RunConfig

MINILM = "hf://sentence-transformers/all-MiniLM-L6-v2"
PEER = Path(__file__).resolve().parents[1] / "peers/peft_peer.py"


def save_sentences(folder, path):
    """Saves the three sites' training sentences as tokens, and then the test sentences."""
    options = {"text_column": "1", "label_column": "2", "sequence_length": 32, "model": MINILM}
    corpus = load_corpus(
        RunConfig(experiment_name="e", root_output_dir=".", data=folder, **options)
    )
    parts = [split.load(np.arange(3)) for split in (corpus.train, corpus.test)]
    x, y = map(np.concatenate, zip(*parts, strict=True))
    np.savez(path, sizes=corpus.train.sizes, x=x, y=y)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lora", action="store_true")
    parser.add_argument("--sentences", help="UCI's three files, to train the real MiniLM on")
    parser.add_argument("--environments", type=Path, default=Path(), help="holds .venv-peft")
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--base", help="run fedsim once, on the model in this folder")
    parser.add_argument("--examples", help="and on these clients")
    args = parser.parse_args()
    if args.base:
        run = harness.Run("fedsim", args, lora_workload.LoraWorkload(args.examples))
        return workload.measure(run, model=args.base, **lora_workload.FEDSIM_OPTIONS)
    from benchmarks import turns

    python = args.environments.absolute() / ".venv-peft/bin/python"
    if not python.exists():
        parser.error(f"{python} is missing. Install scripts/peers/requirements-peft.txt there.")
    with tempfile.TemporaryDirectory() as scratch:
        flags = [f"--rounds={args.rounds}"]
        if args.sentences:
            save_sentences(args.sentences, f"{scratch}/examples.npz")
            flags += [
                f"--base={base_model.find(MINILM).folder}",
                f"--examples={scratch}/examples.npz",
            ]
        else:
            flags.append(f"--base={lora_workload.write_base(Path(scratch))}")
        runs = [
            turns.measure([*command, *flags]) | {"turn": turn}
            for turn in range(args.turns)
            for command in ([sys.executable, sys.argv[0], "--lora"], [python, PEER])
        ]
    print(turns.summarise(runs).to_string())
