from shop.celery import queuety

from orders.tasks import charge, ship

fulfil = queuety.workflow("fulfil").then(charge).then(ship).register()
