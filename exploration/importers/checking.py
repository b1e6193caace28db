"""The query that gives a file's cells their types, and each row its first fault."""

from exploration.importers.files import Source
from exploration.importers.layout import TIME, Column, Layout
from exploration.importers.spelling import decimal_mark, number_sql, time_sql
from exploration.importers.workspace import identifier, literal


def checked(source: Source, layout: Layout, found: dict[str, tuple[str, str]]) -> str:
    """Selects our columns, `fault` (null for a good row, '' for an empty one) and a bad row's `original`."""
    columns = {name: layout.column(name) for name in found}
    numeric = [cell for name, (_, cell) in found.items() if "{number}" in columns[name].kind.value]
    mark = decimal_mark(source, numeric)
    text = {name: identifier(f"text of {name}") for name in found}
    said = {name: _quoting(header, text[name]) for name, (header, _) in found.items()}
    values, faults = [], []
    for name, column in columns.items():
        time = time_sql(source, found[name][1], text[name]) if column.kind is TIME else ""
        parts = {
            "cell": text[name],
            "value": identifier(name),
            "number": number_sql(text[name], mark),
            "time": time,
        }
        values.append(f"{column.kind.value.format(**parts)} AS {identifier(name)}")
        faults += _cell_faults(column, parts, said[name], mark)
    for rule in layout.rules:
        if found.keys() >= set(rule.columns):
            faults.append(
                f"WHEN {rule.broken} THEN {said[rule.columns[0]]} || {literal(f', {rule.problem}')}"
            )
    empty = " ".join(f"WHEN {identifier(name)} IS NOT NULL THEN false" for name in found)
    empty = f"CASE {empty} ELSE trim(concat({', '.join(text.values())})) = '' END"
    cells = ", ".join(f"{cell} AS {text[name]}" for name, (_, cell) in found.items())
    original = ", ".join(f"{literal(header)}, {text[name]}" for name, (header, _) in found.items())
    return f"""
        WITH texts AS (SELECT {cells} FROM {source.relation}),
            parsed AS (SELECT *, {", ".join(values)} FROM texts),
            checked AS (SELECT *, CASE WHEN {empty} THEN '' {" ".join(faults)} END AS fault FROM parsed)
        SELECT {", ".join(_typed(identifier(name), column) for name, column in columns.items())}, fault,
            CASE WHEN fault != '' THEN json_object({original})::VARCHAR END AS original
        FROM checked"""


def _quoting(header: str, text: str) -> str:
    return f"{literal(f'column {header} is ')} || coalesce(to_json(left({text}, 80))::VARCHAR, 'empty')"


def _typed(name: str, column: Column) -> str:
    value = f"nullif({name}, {column.null})" if column.null else name
    return f"try_cast({value} AS {column.kind.type}) AS {name}"


def _cell_faults(column: Column, parts: dict[str, str], said: str, mark: str) -> list[str]:
    kind, text, value = column.kind, parts["cell"], parts["value"]
    wrong = f"""CASE WHEN {value} IS NOT NULL THEN NOT ({kind.valid.format(**parts)})
        WHEN {text} IS NOT NULL THEN NOT ({kind.empty.format(**parts)}) END"""
    problem = literal(f", which is not {kind.expected}")
    if "{number}" in kind.value:
        hint = literal(f" (the decimal mark is taken to be '{mark}': see --decimal; thousands take no mark)")
        problem += f" || if({value} IS NULL AND regexp_full_match({text}, '[0-9., \u00a0]+'), {hint}, '')"
    unfilled = f"WHEN {value} IS NULL THEN {said} || ', but needs a value'"
    return [f"WHEN {wrong} THEN {said} || {problem}", *[unfilled] * column.filled]
