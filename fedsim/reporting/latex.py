"""Writes LaTeX, in which users' text stays text."""

import re
import unicodedata

from fedsim.reporting.names import plain

_GREEK = (
    "alpha beta gamma delta zeta eta theta iota kappa mu nu xi pi rho sigma tau upsilon phi chi "
    "psi omega Gamma Delta Theta Xi Pi Sigma Phi Psi Omega"
)


def _letter(name: str) -> str:
    return unicodedata.lookup(f"GREEK {'SMALL' if name.islower() else 'CAPITAL'} LETTER {name}")


_ESCAPES = str.maketrans(
    {
        **{char: f"\\{char}" for char in "&%$#_{}"},
        # After \\ or a rule, [ and * would be arguments.
        **{char: "{" + char + "}" for char in "[]*`"},
        **{_letter(name): f"$\\{name}$" for name in _GREEK.split()},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r"\texttt{\char34}",  # It would be a closing quote, or an accent with babel.
        "ε": r"$\varepsilon$",
        "λ": r"$\lambda$",
        "Λ": r"$\Lambda$",
        "±": r"$\pm$",
        "∞": r"$\infty$",
        "≤": r"$\leq$",
        "≥": r"$\geq$",
        "≈": r"$\approx$",
        "\N{MINUS SIGN}": "$-$",
        "²": "$^2$",
        "₁": "$_1$",
        "₂": "$_2$",
        "‡": r"$^\ddagger$",
        "†": r"$^\dagger$",
    }
)
# In a typewriter font, these would otherwise come from another font, or be curled.
_CODE_ESCAPES = {char: rf"\char{ord(char)}{{}}" for char in "\\{}_^~<>|"} | {
    "'": r"\textquotesingle{}",
    "`": r"\textasciigrave{}",
    "-": "-{}",
    " ": r"\ ",
}
_LINE_MAY_BREAK_AFTER = "=,/"


def escape(text: str) -> str:
    """Returns LaTeX that typesets just this text."""
    text = plain(text).translate(_ESCAPES)
    text = re.sub("-(?=-)", "-{}", text)  # Two hyphens would become a dash.
    text = text.replace(" = ", "~=~")  # A line does not break inside "E = 5".
    return re.sub(r"^-(?=\d)", "$-$", text)  # A negative number gets a true minus sign.


def code(lines: list[str]) -> str:
    """Returns lines of a command in a typewriter font. No text can end it, as it could verbatim."""
    escaped = ("".join(map(_code_char, plain(line))) for line in lines)
    body = "".join(f"\\hangindent=1.5em {line}\\par\n" for line in escaped)
    return "\\begin{flushleft}\\ttfamily\\footnotesize\n" + body + "\\end{flushleft}\n"


def _code_char(char: str) -> str:
    escaped = _CODE_ESCAPES.get(char) or char.translate(_ESCAPES)
    return escaped + r"\allowbreak{}" if char in _LINE_MAY_BREAK_AFTER else escaped


def figure(name: str, caption: str, inches: float, is_wide: bool) -> str:
    """Returns a `figure` of the file NAME.pdf, with the label fig:NAME.

    It keeps its size, and so that of its text, unless it has to shrink to fit.
    """
    width = rf"\ifdim\linewidth<{inches:g}in\linewidth\else{inches:g}in\fi"
    environment = "figure*" if is_wide else "figure"
    lines = [
        rf"\begin{{{environment}}}",
        r"\centering",
        rf"\includegraphics[width={width}]{{{name}.pdf}}",
        rf"\caption{{{escape(caption)}}}",
        rf"\label{{fig:{name}}}",
        rf"\end{{{environment}}}",
    ]
    return "\n".join(lines) + "\n"
