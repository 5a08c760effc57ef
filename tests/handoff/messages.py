import contextlib

from celery_queuety import WorkflowFailed
from tests.support.waiting import TIMEOUT


def messages_of(run):
    """Wait for the end, and name each job's latest message by a letter: "aab" is one handoff."""
    with contextlib.suppress(WorkflowFailed):
        run.get(TIMEOUT)
    letters = {}
    jobs = run.describe(state=False).jobs
    return "".join(letters.setdefault(job.task_id, chr(ord("a") + len(letters))) for job in jobs)
