from django.http import JsonResponse

from orders.models import Order
from orders.workflows import fulfil


def place_order(request, cart):
    order, _ = Order.objects.get_or_create(cart=cart)
    run = fulfil.dispatch_on_commit({"order_id": order.pk}, idempotency_key=cart)
    if "coupon" in request.POST:
        raise ValueError("No such coupon")  # rolls the order back, and no run starts
    return JsonResponse({"run": run.id, "created": run.created})
