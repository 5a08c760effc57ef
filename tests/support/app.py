from celery import Celery

from celery_queuety import Queuety

SETTINGS_VARIABLE = "TEST_CELERY_SETTINGS"


def create_app(**settings):
    app = Celery("tests", set_as_current=False)
    app.conf.update(settings)
    Queuety(app)
    return app
