"""Take an order: reserve and charge, ask a person about a large one, ship, and undo it all if that fails."""

from datetime import timedelta

from celery_queuety import PermanentError, current_step, step
from example_project import services
from example_project.app import queuety

LARGE_ORDER_CENTS = 50_000


@step
def price_order(state: dict) -> dict:
    cents = sum(line["cents"] * line["quantity"] for line in state["lines"])
    return {"cents": cents, "needs_approval": cents >= LARGE_ORDER_CENTS}


@step
def release_stock(state: dict) -> None:
    services.call("release", seconds=0.1)


@step(compensate=release_stock)
def reserve_stock(state: dict) -> dict:
    services.call("reserve", seconds=0.1)
    return {"reservation": f"reservation-{state['order_id']}"}


@step
def refund_card(state: dict) -> None:
    services.call("refund", seconds=0.1)


@step(compensate=refund_card)
def charge_card(state: dict) -> dict:
    services.call("charge", seconds=0.1)
    # A bank that is given this key charges once, however often the step is tried.
    return {"charge": current_step().idempotency_key}


@step
def check_approval(state: dict) -> None:
    if not state["approved"]:
        raise PermanentError("the order was not approved")


@step(backoff=0.2)
def ship(state: dict) -> dict:
    services.call("shipping", seconds=0.1)
    return {"parcel": f"parcel-{state['order_id']}"}


@step(optional=True, backoff=0.2)
def send_receipt(state: dict) -> None:
    services.call("email", seconds=0.1)


@step
def tell_support(state: dict) -> None:
    services.call("support", seconds=0.1)


order_flow = (
    queuety.workflow("order_flow")
    .then(price_order)
    .then(reserve_stock)
    .then(charge_card)
    .wait_for_signal("approved", timeout=timedelta(days=2), result_key="approved", when="needs_approval")
    .then(check_approval, when="needs_approval")
    .then(ship)
    .then(send_receipt)
    .compensate_on_failure()
    .on_failure(tell_support)
    .register()
)
