"""The second half: runs the saved cases on lanes, and the peers, and prints the tables."""

import math
import os
import subprocess
import sys
from typing import NamedTuple

import workload
from jobs import Job, Jobs
from settings import SETTINGS

_GOALS = {"mlp": 10, "cohort": 30, "cnn": 3, "lstm": 1.5, "resnet": 1.5, "lora": 1.2}
_PRECISIONS = ("float32", "tf32", "bfloat16")
_LARGEST_GAP = 1e-4
# Rounding can change which of two near ties a max pooling takes, and training amplifies that.
_MOST_DRIFTS = 3
_MB_A_PROCESS = 8192  # So much that none has its lanes cut by its neighbours.
_SCARCE_MB = 500  # Too little for all the examples of one of cnn's clients at once.


class Check(NamedTuple):
    claim: str
    found: str
    passed: bool


def run_all(args, scratch):
    """Returns whether every check passed."""
    jobs = Jobs(args.log or scratch / "log.jsonl")
    paths = {path.stem: path for path in sorted(args.folder.glob("*.npz"))}
    if "accuracy" not in paths:
        sys.exit(f"check_gpu: {args.folder} holds no plans. Run the first half.")
    accuracy = paths.pop("accuracy")
    workloads = [name for name in args.workloads if name in paths]
    paths = {n: path for n, path in paths.items() if n in workloads or n not in workload.NAMES}
    gpu_mb = _gpu_memory_mb()

    at_once = max(1, min(len(os.sched_getaffinity(0)), gpu_mb // _MB_A_PROCESS))
    jobs.run(_untimed(paths, workloads, accuracy, gpu_mb), at_once)
    timed = [job for name in workloads for job in _timed(name, paths[name], args, gpu_mb)]
    os.environ["FEDSIM_TURNS"] = str(scratch / "turns")
    for start in range(0, len(timed), at_once):
        jobs.run(timed[start : start + at_once], at_once)
    del os.environ["FEDSIM_TURNS"]  # pfl's workers cannot wait for a turn in the middle of a run.
    jobs.run(_of_peer("pfl", workloads, args, gpu_mb))
    jobs.run(_of_peer("peft", workloads, args, gpu_mb))

    checks = [*_agreement(jobs, paths), *_survival(jobs, gpu_mb)]
    device = next((lines[0]["device"] for lines in jobs.results.values()), "no device")
    print(f"\nOn {device}{'' if gpu_mb else ', since there is no GPU'}:")
    rows = [[check.claim, check.found, "passed" if check.passed else "FAILED"] for check in checks]
    _table(["Check", "Found", ""], rows)
    _speeds(jobs, workloads, bool(gpu_mb))
    _precisions(jobs, workloads)
    if jobs.failed:
        print(f"\nFAILED to run: {', '.join(jobs.failed)}")
    return all(check.passed for check in checks) and not jobs.failed


def _gpu_memory_mb():
    """Returns 0 without a GPU. Another process asks, so that this one holds no memory."""
    code = """if True:
        import jax
        device = jax.devices()[0]
        print(device.memory_stats()["bytes_limit"] >> 20 if device.platform == "gpu" else 0)"""
    whole = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "XLA_PYTHON_CLIENT_MEM_FRACTION": "1"}
    return int(subprocess.check_output([sys.executable, "-c", code], env=os.environ | whole))


def _variants(gpu_mb):
    """The ways to run a workload on lanes. On a CPU the others would differ only by rounding."""
    on_gpu = {name: [f"--precision={name}"] for name in _PRECISIONS} | {"autotuned": ["--autotune"]}
    return on_gpu if gpu_mb else {"float32": []}


def _untimed(paths, workloads, accuracy, gpu_mb):
    """Yields the jobs that check results, which may run side by side."""

    def job(name, *arguments, environment=None):
        return Job(name, "on_lanes.py", arguments, environment)

    if "cnn" in paths:
        scarce = {"XLA_PYTHON_CLIENT_MEM_FRACTION": f"{_SCARCE_MB / max(1, gpu_mb):.5f}"}
        limit = f"--memory_limit_mb={_SCARCE_MB}"
        yield job("scarce", "whole_batches", paths["cnn"], "--lanes=3", limit, environment=scarce)
        yield job("ample", "whole_batches", paths["cnn"], "--lanes=3")
    for precision in _PRECISIONS:
        yield job(f"accuracy {precision}", "train", accuracy, f"--precision={precision}")
    for name, path in sorted(paths.items(), key=lambda item: item[0] not in workloads):
        yield job(f"{name} again", "train", path, "--rounds=3")
        if name not in workloads:
            yield job(f"{name} float32", "train", path, "--rounds=3")


def _timed(name, path, args, gpu_mb):
    """Yields the jobs that time a workload, on lanes and in FedJAX."""
    for variant, flags in _variants(gpu_mb).items():
        arguments = ["speed", path, f"--rounds={args.rounds}", *flags]
        yield Job(f"{name} {variant}", "on_lanes.py", arguments)
    yield from _of_peer("fedjax", [name], args, gpu_mb)


def _of_peer(peer, workloads, args, gpu_mb):
    """Yields a job for each setting of the peer."""
    if peer not in args.peers:
        return
    workloads = [name for name in workloads if (name == "lora") == (peer == "peft")]
    settings = list(SETTINGS[peer].items())
    if not gpu_mb:
        settings = settings[:1]  # The others differ only on a GPU.
    python = args.environments / f".venv-{peer}/bin/python" if args.environments else sys.executable
    for name, setting in settings:
        if names := [w for w in workloads if setting.only in (None, w)]:
            arguments = [*names, f"--rounds={args.rounds}", f"--setting={name}"]
            yield Job(" ".join([peer, name, *names]), f"on_{peer}.py", arguments, python=python)


def _agreement(jobs, paths):
    for name in paths:
        first = jobs.first(f"{name} float32")
        again = jobs.first(f"{name} again")
        if first and again:
            found = f"losses within {first['gap']:.1e}"
            if first["gap"] > _LARGEST_GAP:
                found += f", OVER 1e-4; rounding moves the streams' by {first['drift']:.1e}"
            agrees = first["gap"] <= max(_LARGEST_GAP, _MOST_DRIFTS * first["drift"])
            yield Check(f"{name} agrees with the CPU's streams", found, agrees)
            is_same = first["digest"] == again["digest"]
            found = "the same bits" if is_same else "other bits"
            yield Check(f"{name} repeats in another process", found, is_same)


def _survival(jobs, gpu_mb):
    scarce = jobs.first("scarce")
    ample = jobs.first("ample")
    if scarce and ample:
        gap = math.dist(scarce["change"], ample["change"]) / math.hypot(*ample["change"])
        found = (
            f"lanes {ample['min_lanes']} to {scarce['min_lanes']}, window {ample['min_window']} to "
            f"{scarce['min_window']}, update within {gap:.1e}"
        )
        was_cut = scarce["shrinks"] > 0 and scarce["min_lanes"] < ample["min_lanes"]
        kind = "a real" if gpu_mb else "a foreseen"
        ok = was_cut and not scarce["skipped"] and gap <= _LARGEST_GAP
        yield Check(f"cnn survives {kind} lack of memory", found, ok)


def _best(jobs, peer, name):
    """The peer's run of a workload at its fastest setting."""
    runs = (run for lines in jobs.results.values() for run in lines)
    runs = [run for run in runs if (run.get("peer"), run.get("workload")) == (peer, name)]
    return max(runs, key=lambda run: run["examples_per_s"], default=None)


def _speeds(jobs, workloads, on_gpu):
    rows = []
    for name in workloads:
        own = jobs.first(f"{name} float32")
        peers = [_best(jobs, peer, name) for peer in SETTINGS]
        if not own:
            continue
        row = [name, f"{own['examples_per_s']:,.0f}"]
        row += [f"{p['examples_per_s']:,.0f} ({p['setting']})" if p else "" for p in peers]
        if fastest := max((p["examples_per_s"] for p in peers if p), default=0):
            ratio = own["examples_per_s"] / fastest
            verdict = f"{_GOALS[name]}x: {'met' if ratio >= _GOALS[name] else 'missed'}"
            row += [f"{ratio:.2f}x", verdict if on_gpu else "for a GPU"]
        else:
            row += ["", ""]
        rows.append([*row, ", ".join(f"{run['last_loss']}" for run in (own, *peers) if run)])
    _table(
        ["Examples a second", "fedsim", "FedJAX", "pfl", "PEFT", "Ratio", "Goal", "Last losses"],
        rows,
    )


def _precisions(jobs, workloads):
    """Each way of running beside float32 that repeats: its speed, and its gap to the streams."""
    rows = []
    for variant in (*_PRECISIONS, "autotuned"):
        row = [variant]
        for name in workloads:
            base, speed = (jobs.first(f"{name} {v}") for v in ("float32", variant))
            if base and speed:
                ratio = speed["examples_per_s"] / base["examples_per_s"]
                row.append(f"{ratio:.2f}x, {speed['gap']:.0e}")
            else:
                row.append("")
        scored = jobs.first(f"accuracy {variant}")
        rows.append([*row, f"{scored['accuracy']:.4f}" if scored else ""])
    _table(["Speed over float32, gap", *workloads, "Accuracy"], [r for r in rows if any(r[1:])])


def _table(header, rows):
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    print()
    for row in (header, ["-" * width for width in widths], *rows):
        print("|", " | ".join(map(str.ljust, row, widths)), "|")
