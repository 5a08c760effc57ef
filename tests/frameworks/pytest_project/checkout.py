from celery import Celery

from celery_queuety import Queuety, step

queuety = Queuety(Celery("shop"))


@step
def charge(state):
    raise ConnectionError("Tests must not reach the payment provider.")


@step
def ship(state):
    return {"shipped": True}


checkout = queuety.workflow("checkout").then(charge).then(ship)
