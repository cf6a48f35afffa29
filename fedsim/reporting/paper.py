"""The files that go into a paper as they are: its set-up, and its whole experiment section."""

from collections.abc import Sequence

from fedsim.reporting import drawing, latex
from fedsim.reporting.names import plain
from fedsim.reporting.sections.parts import Section, Setup
from fedsim.reporting.tables import escape_markdown

_BEFORE_COMMANDS = "These commands repeat the experiment:"


def files(sections: Sequence[Section]) -> dict[str, str]:
    """Returns the text of each file, by its name."""
    [setup] = [section.setup for section in sections if section.setup]
    texts = {
        "setup.md": _markdown(setup),
        "setup.tex": _latex(setup),
        "section.tex": _section(setup, sections),
    }
    if setup.script:
        texts["repeat.sh"] = "".join(
            f"{line}\n" for line in ["set -e", *setup.script.wrapped_lines]
        )
    return texts


def _markdown(setup: Setup) -> str:
    text = f"{escape_markdown(setup.paragraph)}\n"
    if setup.script:
        text += f"\n{_BEFORE_COMMANDS}\n\n"
        text += "".join(f"    {plain(line)}\n" for line in setup.script.wrapped_lines)
    return text


def _latex(setup: Setup) -> str:
    text = f"{latex.escape(setup.paragraph)}\n"
    if setup.script:
        text += f"\n{_BEFORE_COMMANDS}\n{latex.code(setup.script.lines)}"
    return text


def _section(setup: Setup, sections: Sequence[Section]) -> str:
    """Returns the set-up, the main tables and the main figures, for one \\input."""
    floats = []
    for section in sections:
        if not section.for_paper:
            continue
        for picture in section.pictures:
            is_wide = picture.inches > drawing.WIDTHS["column"]
            floats.append(latex.figure(picture.name, picture.caption, picture.inches, is_wide))
        if not section.pictures:
            floats.append(section.tables[0].latex())
    beginning = [
        r"% Needs \usepackage{booktabs,graphicx}, and this folder in \graphicspath.",
        r"\section{Experiments}",
        r"\suppressfloats[t]",
        "",
    ]
    return "\n".join([*beginning, rf"\paragraph{{Set-up.}} {_latex(setup)}", *floats])
