import socket
import sys

import httpx

from tests.support.ports import HOST, free_port
from tests.support.process import Process
from tests.support.waiting import TIMEOUT


class WebServer(Process):
    """`python -m ...`, where `{host}` and `{port}` in the arguments say where to listen."""

    def __init__(self, *arguments, **process_options):
        super().__init__(**process_options)
        self.port = free_port()
        self.http = httpx.Client(base_url=f"http://{HOST}:{self.port}", timeout=TIMEOUT, trust_env=False)
        self._arguments = [argument.format(host=HOST, port=self.port) for argument in arguments]

    def command(self):
        return [sys.executable, "-m", *self._arguments]

    def ready(self):
        with socket.socket() as caller:
            return caller.connect_ex((HOST, self.port)) == 0

    def close(self):
        self.http.close()
        super().close()
