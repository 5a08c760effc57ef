"""Durations, counts and long texts, as the command line and the dashboard write them."""

from __future__ import annotations

from datetime import timedelta


def duration(length: timedelta | float, decimals: int = 1) -> str:
    seconds = length.total_seconds() if isinstance(length, timedelta) else length
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60), ("s", 1)):
        if seconds >= size:
            return f"{round(seconds / size, decimals):g}{unit}"
    return f"{max(0, seconds) * 1000:.0f}ms"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def brief(text: str, width: int = 100) -> str:
    return text if len(text) <= width else text[: width - 3] + "..."
