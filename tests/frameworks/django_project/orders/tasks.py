import asyncio
import gc

from asgiref.sync import sync_to_async
from celery import current_task
from django.db import connection

from celery_queuety import current_step, step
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


@step
async def drop_connection(state):
    await Order.objects.acount()
    await sync_to_async(lambda: connection.connection.close())()


@step(max_attempts=1)
async def count_orders(state):
    return {
        "orders": await Order.objects.acount(),
        "seen": [current_step().name, current_task.request.args[0]],
    }


@step(max_attempts=1)
async def overstay(state):
    try:
        await asyncio.Event().wait()
    finally:
        await Order.objects.acount()


@step
async def count_loops(state):
    return {
        "loops": sum(
            issubclass(type(each), asyncio.BaseEventLoop) and each.is_running() for each in gc.get_objects()
        )
    }
