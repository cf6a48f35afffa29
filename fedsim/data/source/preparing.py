"""Turns one source file, with its includes inlined, into the texts that a model trains on."""

import re

from fedsim.data.source import checkers, features, formatting, kernels, renaming, tokens
from fedsim.data.source.config import SourceConfig
from fedsim.data.source.outcomes import MAX_BRACKET_DEPTH, Outcome, Rejected

# Raise this whenever the same file and options would give other texts.
VERSION = 1


def prepare(text: str, suffix: str, config: SourceConfig) -> Outcome:
    """Returns the examples of a file whose name ends in `suffix`, or why it has none."""
    try:
        return Outcome(_examples(text, suffix, config))
    except Rejected as rejected:
        return rejected.outcome
    except RecursionError:
        return Outcome([], "nested too deeply", "an expression is too long to follow")


def _examples(text: str, suffix: str, config: SourceConfig) -> list[str]:
    language = config.language
    assert language is not None
    _check_cheaply(text, language)
    if config.preprocess:
        text = formatting.normalise(text, language)
    if not text.strip():
        raise Rejected("empty")
    if "\N{REPLACEMENT CHARACTER}" in text:  # This comes late, since in a comment it does no harm.
        raise Rejected("not UTF-8 text")

    by_kernel = config.encoding == "static_features"
    examples = list(kernels.split(text)) if by_kernel else [text]
    if not examples:
        raise Rejected("no kernel")
    if config.rename_identifiers:
        examples = [renaming.rename(example, language) for example in examples]
    if config.check_source:
        examples = _accepted_by_checker(examples, language, suffix)
    if by_kernel:
        examples = [features.with_features(example) for example in examples]
    return examples


def _check_cheaply(text: str, language: str) -> None:
    """Rejects what is not worth a formatter's or a checker's time."""
    if "\0" in text:
        raise Rejected("not UTF-8 text")
    if language == "python":  # The lexer knows only the languages that are written like C.
        return
    code = tokens.code_only(text)
    if not code.strip():
        raise Rejected("empty")
    if _bracket_depth(code) > MAX_BRACKET_DEPTH:
        raise Rejected("nested too deeply", f"over {MAX_BRACKET_DEPTH} levels of brackets")
    if language == "opencl" and not kernels.KEYWORD.search(code):
        raise Rejected("no kernel")


def _bracket_depth(code: str) -> int:
    """Returns the most brackets that are open at once."""
    depth = 0
    deepest = 0
    for bracket in re.findall(r"[()\[\]{}]", code):
        if bracket in "([{":
            depth += 1
            deepest = max(deepest, depth)
        elif depth > 0:
            depth -= 1
    return deepest


def _accepted_by_checker(examples: list[str], language: str, suffix: str) -> list[str]:
    """Returns the examples that the checker accepts, and rejects the file if there is none."""
    accepted = []
    errors = []
    for example in examples:
        if error := checkers.complaint(example, language, suffix):
            errors.append(error)
        else:
            accepted.append(example)
    if not accepted:
        raise Rejected("refused by the checker", errors[0])
    return accepted
