import signal as signals


class LocalContainer:
    """Stands for a Docker container, so that pytest-celery's nodes can drive a local process."""

    def __init__(self, process, url=None):
        self.process = process
        self.celeryconfig = {"url": url, "host_url": url}

    def __getattr__(self, name):
        return getattr(self.process, name)

    @property
    def status(self):
        return "running" if self.process.running else "exited"

    def kill(self, signal):
        number = signals.Signals[signal] if isinstance(signal, str) else signal
        if number == signals.SIGKILL:
            self.process.kill()
        else:
            self.process.signal(number)

    def restart(self, timeout):
        self.process.restart()

    def reload(self):
        """A process's status is never stale."""

    def teardown(self):
        self.process.close()
