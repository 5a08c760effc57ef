"""A user's tests, named so that only a pytest of their own collects them."""

from checkout import charge, checkout, ship

from celery_queuety import PermanentError

pytest_plugins = ["celery_queuety.testing"]


def test_a_paid_order_ships(queuety_sandbox):
    queuety_sandbox.replace(charge, {"charge_id": "ch_1"})
    assert checkout.dispatch({"order_id": 7}).get()["shipped"]


def test_a_declined_order_does_not_ship(queuety_sandbox):
    queuety_sandbox.fail(charge, error=PermanentError("declined"))
    assert checkout.dispatch({"order_id": 7}).status == "failed"
    assert ship not in queuety_sandbox.ran
