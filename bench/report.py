"""The report's tables, as Markdown and as JSON."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TypeAlias

Cell: TypeAlias = str | float | None
Row: TypeAlias = dict[str, Cell]
MET, AT_FLOOR, MISSED, FAILED, WRONG = "met", "at floor", "missed", "failed", "wrong result"


@dataclass
class Table:
    """The first cell names a row. A row's `verdict`, if any, applies to the figure `judged`."""

    title: str
    columns: list[str]
    rows: list[Row]
    judged: str = "ratio"
    notes: list[str] = field(default_factory=list)
    is_charted: bool = False


@dataclass
class Report:
    command: str
    date: str
    machine: dict[str, str]
    tables: list[Table] = field(default_factory=list)

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1) + "\n", encoding="utf-8")

    @staticmethod
    def load(path: Path) -> "Report":
        saved = json.loads(path.read_text(encoding="utf-8"))
        tables = [Table(**table) for table in saved["tables"]]
        return Report(saved["command"], saved["date"], saved["machine"], tables)


def number_text(value: float) -> str:
    """At most three significant digits, which is all that a timing has, and no exponent."""
    value = float(f"{value:.3g}")
    size = abs(value)
    return f"{value:,.{0 if size >= 100 else 1 if size >= 10 else 2 if size >= 0.1 else 3}f}"


def cell_text(table: Table, row: Row, column: str) -> str:
    value = row.get(column)
    if value is None or isinstance(value, str):
        return (value or "").replace("|", r"\|")
    if column == "launches":
        return f"{value:,}"
    text = f"{value:g}" if column == "target" else number_text(value)
    return f"**{text}**" if column == table.judged and row.get("verdict") == MISSED else text


def markdown(table: Table) -> str:
    def rule(column: str) -> str:
        is_text = all(isinstance(row.get(column) or "", str) for row in table.rows)
        return "---" if is_text and any(row.get(column) for row in table.rows) else "---:"

    lines = [f"### {table.title}", "", "| " + " | ".join(table.columns) + " |"]
    lines.append("|" + "|".join(map(rule, table.columns)) + "|")
    for row in table.rows:
        lines.append("| " + " | ".join(cell_text(table, row, c) for c in table.columns) + " |")
    return "\n".join([*lines, *(["", *table.notes] if table.notes else []), ""])
