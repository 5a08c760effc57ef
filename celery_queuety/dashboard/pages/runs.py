"""Finding runs."""

from __future__ import annotations

from contextlib import suppress
from datetime import datetime, timezone

from flask import Blueprint, abort, redirect, render_template, request, url_for
from werkzeug import Response

from celery_queuety import RunStatus, WorkflowNotFound
from celery_queuety.dashboard.site import queuety

PAGE = 50

pages = Blueprint("runs", __name__)


@pages.get("/runs")
def show() -> str | Response:
    query = request.args.get("q", "").strip()
    cause = cause_in_query()
    page = queuety().list_runs(
        name=_given("name"),
        status=_given("status"),
        idempotency_key=query or None,
        since=_moment("since"),
        until=_moment("until"),
        before=_given("before"),
        cause=cause,
        limit=PAGE,
    )
    if query and not page:
        with suppress(WorkflowNotFound):
            return redirect(url_for("run.show", run_id=queuety().find_run(query).id))
    return render_template(
        "runs.html", page=page, cause=cause, names=queuety().workflow_names(), statuses=list(RunStatus)
    )


def cause_in_query() -> tuple[str | None, str] | None:
    error = _given("error")
    return (_given("step"), error) if error else None


def _given(parameter: str) -> str | None:
    return request.args.get(parameter) or None


def _moment(parameter: str) -> datetime | None:
    text = _given(parameter)
    if text is None:
        return None
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        abort(400, f"{parameter} must be a date and time such as 2026-01-31T09:30.")
    return moment.replace(tzinfo=moment.tzinfo or timezone.utc)
