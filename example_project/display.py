"""What the demo prints."""

from celery_queuety import Run
from example_project import services

TIMELINE_WIDTH = 48


def heading(text: str) -> None:
    print(f"\n{text}\n{'-' * len(text)}")


def show_timeline(since: float) -> None:
    """Draw a row per service: `#` while a call was under way, `x` if that call failed."""
    calls = services.calls_since(since)
    start = calls[0]["started"]
    length = max(call["ended"] for call in calls) - start
    rows: dict[str, list[str]] = {}
    for call in calls:
        first, last = (round((call[edge] - start) / length * TIMELINE_WIDTH) for edge in ("started", "ended"))
        row = rows.setdefault(call["service"], [" "] * TIMELINE_WIDTH)
        row[first:last] = ("#" if call["ok"] else "x") * (last - first)
    print(f"\n  {'':12} 0 s{f'{length:.1f} s':>{TIMELINE_WIDTH - 1}}")
    for service, row in rows.items():
        count = sum(call["service"] == service for call in calls)
        print(f"  {service:12} |{''.join(row)}| {count} call{'s' if count > 1 else ''}")


def show_state(state: dict) -> None:
    print()
    for key, value in state.items():
        print(f"  {key:16} {value}")


def show_jobs(run: Run) -> None:
    description = run.describe()
    print(f"\n  The run is {description.status}:")
    for job in description.jobs:
        name = job.step.removesuffix(".step").rpartition(".")[2]
        print(f"    {name:24} {job.status:10} attempts: {job.attempts}")
