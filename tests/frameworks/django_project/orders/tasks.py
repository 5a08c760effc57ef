from django.db import connection

from celery_queuety import step
from orders.models import Order


@step
def charge(state):
    order = Order.objects.get(pk=state["order_id"])
    order.status = "paid"
    order.save()


@step
def ship(state):
    Order.objects.filter(pk=state["order_id"], status="paid").update(status="shipped")


@step(result_key="found_open")
def look_at_connection(state):
    was_open = connection.connection is not None
    Order.objects.count()
    return [*state["found_open"], was_open]
