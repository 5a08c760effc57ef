"""A private RabbitMQ on loopback ports, which can be killed and restarted."""

import subprocess
import uuid
from pathlib import Path

from tests.support.ports import HOST, free_port
from tests.support.process import Process, find_program
from tests.support.waiting import TIMEOUT


class RabbitMQServer(Process):
    def __init__(self):
        # The rabbitmq-server on Debian's PATH is a wrapper that runs the machine's own node.
        packaged = Path("/usr/lib/rabbitmq/bin/rabbitmq-server")
        self._program = find_program(str(packaged), "rabbitmq-server")
        self._epmd = find_program("epmd")
        self._erl_call = find_program("erl_call", also_in=[Path(self._epmd).resolve().parent])
        super().__init__()
        self.port, self._node_port = free_port(), free_port()
        self.url = self.url_of("")
        self._cookie = uuid.uuid4().hex
        (self.directory / "plugins").write_text("[].")
        (self.directory / "rabbitmq.conf").write_text(
            f"listeners.tcp.1 = {HOST}:{self.port}\ndistribution.listener.interface = {HOST}\n"
        )
        self.env = {
            "HOME": str(self.directory),
            "ERL_EPMD_ADDRESS": HOST,
            "ERL_EPMD_PORT": str(free_port()),
            "RABBITMQ_NODENAME": f"rabbit{self.port}@localhost",
            "RABBITMQ_DIST_PORT": str(self._node_port),
            "RABBITMQ_CONF_ENV_FILE": str(self.directory / "none"),
            "RABBITMQ_CONFIG_FILE": str(self.directory / "rabbitmq.conf"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(self.directory / "plugins"),
            "RABBITMQ_MNESIA_BASE": str(self.directory / "data"),
            "RABBITMQ_LOG_BASE": str(self.directory),
            "RABBITMQ_LOGS": "-",
            # Idle schedulers would otherwise spin, on cores that the workers need.
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": (
                f"+sbwt none +sbwtdcpu none +sbwtdio none -setcookie {self._cookie}"
            ),
        }

    def command(self):
        # Left to itself, Erlang would start its port mapper as a daemon that outlives the server.
        return ["sh", "-c", '"$0" & exec "$1"', self._epmd, self._program]

    def ready(self):
        return "Server startup complete" in self.logs(since_launch=True)

    def wait_ready(self, timeout=6 * TIMEOUT):
        """Erlang takes several seconds to boot, and many times that on a busy machine."""
        return super().wait_ready(timeout)

    def url_of(self, virtual_host):
        return f"amqp://guest:guest@{HOST}:{self.port}/{virtual_host}"

    def new_url(self):
        """Return the URL of an empty virtual host that nobody else has."""
        name = uuid.uuid4().hex
        self._evaluate(
            f'Host = <<"{name}">>, All = <<".*">>, User = <<"guest">>, rabbit_vhost:add(Host, User), '
            "rabbit_auth_backend_internal:set_permissions(User, Host, All, All, All, User)."
        )
        return self.url_of(name)

    def _evaluate(self, expressions):
        """As `rabbitmqctl eval` does, but without a second for starting Erlang."""
        address = f"{HOST}:{self._node_port}"
        reply = subprocess.run(
            [self._erl_call, "-address", address, "-c", self._cookie, "-R", "-e"],
            input=expressions + "\n",
            capture_output=True,
            text=True,
            timeout=TIMEOUT,
        )
        if reply.stdout.replace(" ", "") != "{ok,ok}":
            raise RuntimeError(f"RabbitMQ answered {reply.stdout}{reply.stderr}")
