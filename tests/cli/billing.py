"""The project of docs/how-to/nightly-jobs.md."""

import os
from datetime import date
from pathlib import Path

from celery import Celery
from celery.schedules import crontab

from celery_queuety import PermanentError, Queuety, current_step, step

app = Celery("billing", set_as_current=False)
app.conf.queuety_store_url = os.environ.get("BILLING_STORE_URL")
queuety = Queuety(app)


def all_tenants():
    return [f"tenant-{number}" for number in range(int(os.environ.get("BILLING_TENANTS", 2000)))]


def load_usage(tenant, day):
    with open(Path(os.environ["BILLING_DIRECTORY"], "loaded"), "a") as log:
        print(tenant, file=log)
    return {"usage": 12, "email": None if tenant == "tenant-7" else f"{tenant}@example.com"}


def send_mail(email, usage, key):
    if email.endswith("3@example.com") and Path(os.environ["BILLING_DIRECTORY"], "outage").exists():
        raise ConnectionError("the mail server refused the connection")


@step(name="billing.measure")
def measure(state):
    return load_usage(state["tenant"], state["day"])  # {"usage": ..., "email": ...}


@step(name="billing.send_invoice")
def send_invoice(state):
    if not state["email"]:
        raise PermanentError("the tenant has no email address")
    send_mail(state["email"], state["usage"], key=current_step().idempotency_key)


invoice = queuety.workflow("invoice", backoff=1).then(measure).then(send_invoice).register()


@app.task(name="billing.start_invoices", acks_late=True)
def start_invoices():
    day, tenants = date.today().isoformat(), all_tenants()
    invoice.dispatch_many(
        [{"tenant": tenant, "day": day} for tenant in tenants],
        idempotency_keys=[f"{tenant}/{day}" for tenant in tenants],
    )


app.conf.beat_schedule = {
    "invoices": {"task": "billing.start_invoices", "schedule": crontab(hour=2, minute=0)},
    "retry invoices": {
        "task": "queuety.retry_workflow",
        "schedule": crontab(hour="3-4", minute=0),
        "kwargs": {"name": "invoice", "limit": 2000, "newer_than": 6 * 3600},
    },
}
