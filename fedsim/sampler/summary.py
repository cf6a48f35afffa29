"""What `fedsim sample` prints."""

from pathlib import Path

from fedsim.sampler import opencl
from fedsim.sampler.judging import Sample, fingerprint
from fedsim.training.outputs.generations import Generation

_SHOWN = 10


def text(generation: Generation, samples: list[Sample], stored: int, path: Path) -> str:
    """`stored` is the number of samples that there were before."""
    numbered = list(enumerate(samples))
    shown = sorted(numbered[stored:] or numbered, key=lambda pair: not pair[1].valid)[:_SHOWN]
    lines = [f"--- {number}{_verdict(one)}\n{_printable(one.text)}" for number, one in shown]
    lines.append(
        f"\n{len(samples):,} samples of {generation} ({generation.name}), "
        f"{len(samples) - stored:,} of them new."
    )
    if checked := [one for one in samples if one.valid is not None]:
        valid = [one for one in checked if one.valid]
        distinct = {fingerprint(one.text): one for one in valid}.values()
        lines.append(f"Valid:   {_share(len(valid), len(checked))}; {len(distinct):,} distinct")
        if generation.facts["language"] == "opencl":
            lines[-1] += f", {sum(opencl.has_body(one.text) for one in distinct):,} with a body"
    if known := [one.copy for one in samples if one.copy is not None]:
        lines.append(f"Copies:  {_share(sum(known), len(known))} are in the training text")
    return "\n".join(lines + [f"Stored:  {path}"] * bool(samples))


def _verdict(one: Sample) -> str:
    verdict = {None: "", True: ", valid", False: f", invalid: {one.complaint}"}[one.valid]
    return _printable(verdict.partition("\n")[0]) + ", a copy" * bool(one.copy)


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() or c in "\n\t" else repr(c)[1:-1] for c in text)


def _share(count: int, total: int) -> str:
    return f"{count:,} ({count / total:.1%})"
