"""Run the example workflows on a real worker, and show what happened: `make demo`."""

import time

from celery_queuety import WorkflowFailed
from example_project import services
from example_project.app import queuety
from example_project.display import heading, show_jobs, show_state, show_timeline
from example_project.sandbox import sandbox
from example_project.workflows.complex_pipeline import complex_pipeline
from example_project.workflows.enrich_profile import enrich_profile

TIMEOUT = 60


def branches_overlap() -> None:
    heading("enrich_profile: three branches run at once, and their results merge")
    began = time.time()
    state = enrich_profile.dispatch({"user_id": 42}).get(TIMEOUT)
    show_timeline(began)
    show_state(state)


def groups_anywhere() -> None:
    heading("complex_pipeline: one, two, one, two, one")
    began = time.time()
    state = complex_pipeline.dispatch({"document": "manual"}).get(TIMEOUT)
    show_timeline(began)
    show_state(state)


def bury_and_retry() -> None:
    heading("The social service is down: its branch uses every attempt and is buried")
    began = time.time()
    services.switch_off("social")
    run = enrich_profile.dispatch({"user_id": 7})
    try:
        run.get(TIMEOUT)
    except WorkflowFailed as failure:
        print(f"\n  run.get() raised WorkflowFailed: {failure.error}")
    show_jobs(run)

    heading("The service is back: retry_workflow runs only what had not finished")
    services.switch_on("social")
    queuety.retry_workflow(run.id)
    run.get(TIMEOUT)
    show_timeline(began)
    show_jobs(run)


def main() -> None:
    with sandbox():
        for scene in (branches_overlap, groups_anywhere, bury_and_retry):
            scene()
    print("\nStopped the worker and Redis. The code is in example_project/workflows/.")


if __name__ == "__main__":
    main()
