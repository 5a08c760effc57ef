"""Figures as text, and tables as Markdown."""

from dataclasses import dataclass
from statistics import median

from benchmarks.meters import SLOW_MICROSECONDS


@dataclass(frozen=True)
class Table:
    title: str
    note: str
    rows: list[dict[str, str]]

    def __str__(self) -> str:
        columns = list(dict.fromkeys(column for row in self.rows for column in row))
        lines = [
            columns,
            ["---"] * len(columns),
            *([row.get(key, "") for key in columns] for row in self.rows),
        ]
        body = "\n".join(f"| {' | '.join(line)} |" for line in lines)
        return f"### {self.title}\n\n{self.note}\n\n{body}\n"


def number(value: float) -> str:
    """Three significant digits, without an exponent."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if abs(rounded) >= 100 else f"{rounded:g}"


def with_range(values: list[float]) -> str:
    return f"{number(median(values))} ({number(min(values))} to {number(max(values))})"


def duration(seconds: float) -> str:
    if abs(seconds) >= 1:
        return f"{number(seconds)} s"
    return f"{number(seconds * 1e3)} ms"


def longest_call(seconds: float) -> str:
    return duration(seconds) if seconds else f"under {duration(SLOW_MICROSECONDS / 1e6)}"


def size(count: float) -> str:
    unit, scale = ("MB", 1e6) if count >= 1e6 else ("KB", 1e3) if count >= 1e3 else ("B", 1)
    return f"{number(count / scale)} {unit}"


def ratio(value: float) -> str:
    return f"{value:.2f}x"


def verdict(target: str, met: bool) -> str:
    return f"{target}: {'met' if met else '**missed**'}"


def at_least(target: float, value: float) -> str:
    return verdict(f"{target:g}x", value >= target)
