import re
import signal

from tests.support.cluster import APP
from tests.support.process import Process
from tests.support.worker import ROOT, celery_command


class PrintsLink(Process):
    def __init__(self, env):
        # A test run that was started in the background would pass on that it ignores Ctrl-C.
        super().__init__(env, cwd=ROOT, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))

    def ready(self):
        return self.link

    @property
    def link(self):
        printed = re.search(r"dashboard is at (\S+)\n", self.logs())
        return printed and printed[1]

    @property
    def url(self):
        return self.link.rpartition("/")[0]


class DashboardCommand(PrintsLink):
    """`celery -A app queuety dashboard`, on a cluster's store."""

    def __init__(self, cluster, *options, env=None):
        super().__init__({**cluster.env(), **(env or {})})
        self._options = options

    def command(self):
        return celery_command(APP, "queuety", "dashboard", "--port=0", *self._options)
