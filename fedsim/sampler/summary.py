"""What `fedsim sample` prints."""

from pathlib import Path

from fedsim.sampler import opencl
from fedsim.sampler.checking import Sample, fingerprint
from fedsim.training.outputs.generations import Generation

_MOST_SHOWN = 10


def text(generation: Generation, samples: list[Sample], num_before: int, path: Path) -> str:
    """Shows a few samples, and counts them all. The first `num_before` were stored already."""
    lines = []
    for number in _numbers_to_show(samples, num_before):
        sample = samples[number]
        lines.append(f"--- {number}{_verdicts(sample)}\n{_printable(sample.text)}")
    lines.append(
        f"\n{len(samples):,} samples of {generation} ({generation.name}), "
        f"{len(samples) - num_before:,} of them new."
    )
    checked = [sample for sample in samples if sample.valid is not None]
    if checked:
        lines.append(_validity_line(checked, is_opencl=generation.facts["language"] == "opencl"))
    are_copies = [sample.copy for sample in samples if sample.copy is not None]
    if are_copies:
        share = _share(sum(are_copies), len(are_copies))
        lines.append(f"Copies:  {share} are in the training text")
    if samples:
        lines.append(f"Stored:  {path}")
    return "\n".join(lines)


def _numbers_to_show(samples: list[Sample], num_before: int) -> list[int]:
    """Chooses among the new samples, or among all if none is new, with the valid ones first."""
    first = num_before if len(samples) > num_before else 0
    numbers = sorted(range(first, len(samples)), key=lambda number: not samples[number].valid)
    return numbers[:_MOST_SHOWN]


def _validity_line(checked: list[Sample], is_opencl: bool) -> str:
    valid = [sample.text for sample in checked if sample.valid]
    distinct = {fingerprint(text): text for text in valid}
    line = f"Valid:   {_share(len(valid), len(checked))}; {len(distinct):,} distinct"
    if is_opencl:
        line += f", {sum(map(opencl.has_body, distinct.values())):,} with a body"
    return line


def _verdicts(sample: Sample) -> str:
    verdicts = ""
    if sample.valid:
        verdicts += ", valid"
    elif sample.valid is not None:
        first_line, _, _ = str(sample.complaint).partition("\n")
        verdicts += f", invalid: {_printable(first_line)}"
    if sample.copy:
        verdicts += ", a copy"
    return verdicts


def _printable(text: str) -> str:
    """Escapes the control characters that a model may write, which a terminal would obey."""
    return "".join(c if c.isprintable() or c in "\n\t" else repr(c)[1:-1] for c in text)


def _share(count: int, total: int) -> str:
    return f"{count:,} ({count / total:.1%})"
