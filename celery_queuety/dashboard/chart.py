"""How many runs ended when."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from typing import NamedTuple

from celery_queuety import Queuety
from celery_queuety.dashboard.formats import now

STATUSES = ("failed", "compensated", "completed")
"""From the bottom up, so that failures share a baseline."""


class Period(NamedTuple):
    bars: int
    width: timedelta
    label: str


PERIODS = {
    "hour": Period(60, timedelta(minutes=1), "%H:%M"),
    "day": Period(48, timedelta(minutes=30), "%H:%M"),
    "week": Period(56, timedelta(hours=3), "%a %H:%M"),
}


class Bar(NamedTuple):
    start: datetime
    counts: dict[str, int]


@dataclass(frozen=True)
class Chart:
    period: Period
    bars: list[Bar]
    totals: dict[str, int]
    top: int


def chart(queuety: Queuety, period: Period) -> Chart:
    moment = now()
    latest = moment - (moment - datetime.fromtimestamp(0, timezone.utc)) % period.width
    edges = [latest + n * period.width for n in range(1 - period.bars, 2)]
    series = {status: queuety.count_ended(status, edges) for status in STATUSES}
    bars = [Bar(edges[n], {status: series[status][n] for status in STATUSES}) for n in range(period.bars)]
    totals = {status: sum(counts) for status, counts in series.items()}
    return Chart(period, bars, totals, _round_up(max(sum(bar.counts.values()) for bar in bars)))


def _round_up(count: int) -> int:
    """To a round number whose half is whole."""
    scale: int = 10 ** (len(str(count)) - 1)
    return next(step * scale for step in (2, 4, 6, 8, 10) if step * scale >= count)
