"""A FastAPI service that starts a run and reports its progress."""

from fastapi import FastAPI, HTTPException, Query

from celery_queuety import WorkflowCancelled, WorkflowFailed, WorkflowNotFound, WorkflowTimeout
from tests.frameworks.steps import render_page
from tests.support.worker_app import app

queuety = app.queuety

api = FastAPI()
report = queuety.workflow("report").for_each("pages", render_page, result_key="rendered")


@api.post("/reports", status_code=202)
async def start_report(pages: list[str]):
    run = await report.adispatch({"pages": pages})
    return {"id": run.id}


@api.get("/reports/{run_id}")
async def show_progress(run_id: str):
    run = await find(run_id)
    info = await run.adescribe(state=False)
    return {"status": info.status, "progress": info.stages[0].progress, "error": info.error}


@api.get("/reports/{run_id}/result")
async def wait_for_result(run_id: str, wait: float = Query(20, ge=0, le=60)):
    run = await find(run_id)
    try:
        return (await run.aget(timeout=wait))["rendered"]
    except WorkflowTimeout:
        raise HTTPException(504, "Not ready yet") from None
    except (WorkflowFailed, WorkflowCancelled):
        raise HTTPException(409, "The report failed or was cancelled") from None


async def find(run_id):
    try:
        return await queuety.aget_run(run_id)
    except WorkflowNotFound:
        raise HTTPException(404) from None
