"""Index a site whose number of pages is known only at run time, going on without those that can't be read."""

from datetime import timedelta

from celery_queuety import Goto, PermanentError, step
from example_project import services
from example_project.app import queuety

URLS_PER_LISTING = 1000


@step
def list_pages(state: dict) -> dict | Goto:
    """The sitemap comes in parts, and each part is a job of its own."""
    services.call("sitemap", seconds=0.1)
    known = state.get("urls", [])
    numbers = range(len(known), min(len(known) + URLS_PER_LISTING, state["page_count"]))
    listed = {"urls": known + [f"https://{state['site']}/{number}" for number in numbers]}
    return Goto("list", listed) if len(listed["urls"]) < state["page_count"] else listed


@step(optional=True, backoff=0.2)
def parse_page(state: dict, url: str) -> dict:
    services.call("pages", seconds=0.001)
    if url.endswith("/13"):
        raise PermanentError("the page is gone")
    return {"words": len(url)}


@step
def build_index(state: dict) -> dict:
    services.call("search", seconds=0.1)
    unread = [url for url, page in zip(state["urls"], state["parsed"], strict=True) if page is None]
    return {"indexed": len(state["urls"]) - len(unread), "unread": unread}


ingest_site = (
    queuety.workflow("ingest_site")
    .then(list_pages, label="list")
    .for_each("urls", parse_page, result_key="parsed", concurrency=8)
    .then(build_index)
    .must_complete_within(timedelta(hours=1))
    .register()
)
