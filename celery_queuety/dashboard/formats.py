"""How times, numbers and names are written."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime, timedelta, timezone
from typing import Any

UNITS = ((86400, "d"), (3600, "h"), (60, "min"), (1, "s"))


def now() -> datetime:
    return datetime.now(timezone.utc)


def duration(length: timedelta | float) -> str:
    seconds = max(0, length.total_seconds() if isinstance(length, timedelta) else length)
    for size, unit in UNITS:
        if seconds >= size:
            amount = seconds / size
            return f"{round(amount, 1):g} {unit}" if amount < 10 else f"{amount:,.0f} {unit}"
    return f"{seconds * 1000:.0f} ms"


def relative(moment: datetime) -> str:
    seconds = (moment - now()).total_seconds()
    for size, unit in UNITS:
        if amount := int(abs(seconds) // size):
            return f"in {amount:,} {unit}" if seconds > 0 else f"{amount:,} {unit} ago"
    return "just now"


def exact(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M:%S} UTC"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def short_step(name: str) -> str:
    return name.removesuffix(".step").rpartition(".")[2] or name


FILTERS: dict[str, Callable[..., Any]] = {
    "duration": duration,
    "relative": relative,
    "exact": exact,
    "counted": counted,
    "short_step": short_step,
    "number": "{:,}".format,
    "percent": "{:.3%}".format,
}
