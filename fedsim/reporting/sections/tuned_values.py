"""The values that tuning chose: as a table like the main one, and in sentences for the set-up."""

from fedsim.reporting import tuning_warnings
from fedsim.reporting.analysis import Analysis
from fedsim.reporting.sections import parts
from fedsim.reporting.sections.crossing import Crossing
from fedsim.reporting.settings import Setting, group_by, sort_key
from fedsim.reporting.tables import Cell, Table

_MAX_VALUES_LISTED = 12
_MAX_SETTINGS_NAMED = 8


def section(analysis: Analysis) -> parts.Section | None:
    """Shows the best value of each tuned axis, for each cell of the main table."""
    if not analysis.tuned_axes:
        return None
    crossing = Crossing(analysis)
    rows = []
    records = []
    for row in crossing.rows:
        cells = crossing.row_headings(row)
        for column in crossing.columns:
            setting = crossing.at(row, column)
            for axis in analysis.tuned_axes:
                cell = Cell(analysis.names.title(axis), _text(analysis, setting, axis), {})
                cells.append(crossing.headed(cell, column, len(analysis.tuned_axes) > 1))
            if setting:
                values = setting.values if _has_choice(analysis, setting) else {}
                record = {axis: setting.values.get(axis) for axis in analysis.arrangement.axes}
                records.append(record | {axis: values.get(axis) for axis in analysis.tuned_axes})
        rows.append(cells)
    caption = parts.caption(
        f"The best {parts.tuned_names(analysis)} of each setting, {parts.how_chosen(analysis)}.",
        parts.edge_note(analysis),
    )
    table = Table("tuned", caption, rows, records)
    return parts.Section("Tuned values", [table], printed=True, for_paper=True)


def sentences(analysis: Analysis) -> list[str]:
    """Says what was tuned over which values, and what was chosen."""
    if not analysis.tuned_axes:
        return _sweep_sentences(analysis)
    return [
        *(_tried(analysis, axis) for axis in analysis.tuned_axes),
        f"Each setting's best was {parts.how_chosen(analysis)}.",
        *(_chosen(analysis, axis) for axis in analysis.tuned_axes),
        *_sweep_sentences(analysis),
    ]


def _has_choice(analysis: Analysis, setting: Setting) -> bool:
    return analysis.choice_of(setting).has_value


def _text(analysis: Analysis, setting: Setting | None, axis: str) -> str:
    if setting is None:
        return ""
    if not _has_choice(analysis, setting):
        return "n/a"
    is_on_edge = axis in tuning_warnings.axes_on_edge(analysis, setting)
    return analysis.labels.value(axis, setting) + (parts.EDGE_MARK if is_on_edge else "")


def _tried(analysis: Analysis, axis: str) -> str:
    """Says which values all settings tried, and which only some did."""
    by_choice = [
        {setting.values[axis]: setting for setting in choice.settings if axis in setting.values}
        for choice in analysis.choices
    ]
    examples = {value: setting for tried in by_choice for value, setting in tried.items()}
    values = sorted(examples, key=lambda value: sort_key(axis, value))
    texts = {value: analysis.labels.value(axis, examples[value]) for value in values}
    beginning = f"We tuned the {analysis.names.axis(axis)} over"
    if len(values) > _MAX_VALUES_LISTED:
        lowest, *_, highest = texts.values()
        return f"{beginning} {len(values)} values in all, from {lowest} to {highest}."
    shared = [texts[each] for each in values if all(each in tried for tried in by_choice if tried)]
    further = [text for text in texts.values() if text not in shared]
    if not shared:
        return f"{beginning} some of {_as_set(further)} for each setting."
    if not further:
        return f"{beginning} {_as_set(shared)}."
    return f"{beginning} {_as_set(shared)}, and for some settings also over {_as_set(further)}."


def _as_set(texts: list[str]) -> str:
    return "{" + ", ".join(texts) + "}"


def _chosen(analysis: Analysis, axis: str) -> str:
    """Names the settings that chose each value, but not those that chose the commonest."""
    labels = analysis.labels
    having = [
        each for each in analysis.shown if axis in each.values and _has_choice(analysis, each)
    ]
    if not having:
        return ""
    *rarer, commonest = sorted(group_by(having, lambda setting: setting.key([axis])), key=len)
    name = analysis.names.axis(axis)
    if sum(map(len, rarer)) > _MAX_SETTINGS_NAMED:
        return f"The table of tuned values gives the chosen {name}."
    clauses = []
    for group in rarer:
        whose = [f"({labels.of(setting, analysis.arrangement.axes)})" for setting in group]
        if len(analysis.arrangement.axes) == 1:
            whose = [text[1:-1] for text in whose]
        clauses.append(f"{labels.value(axis, group[0])} for {parts.in_words(whose, 'and')}")
    usual = labels.value(axis, commonest[0])
    if not clauses:
        return f"The chosen {name} is {usual}{' throughout' if len(having) > 1 else ''}."
    return f"The chosen {name} is {'; '.join(clauses)}; and {usual} otherwise."


def _sweep_sentences(analysis: Analysis) -> list[str]:
    """Names the winner of each sweep whose ranges are not all among the tuned axes."""
    found = []
    for search in analysis.searches:
        axes = [axis for axis in analysis.axes if axis in search.axes]
        if search.is_sweep and not set(axes) <= set(analysis.tuned_axes):
            found.append(parts.sweep_winner(analysis, search))
    return found
