from tests.support.ports import HOST, free_port
from tests.support.postgres import server_account
from tests.support.process import Process, find_program

SETTINGS = """\
[databases]
* = host={host} port={postgres_port} user=postgres
[pgbouncer]
listen_addr = {host}
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 3
server_round_robin = 1
server_reset_query_always = 1
"""


class PgBouncer(Process):
    """Transaction pooling at its strictest: nothing that a client leaves in a session is there next time."""

    def __init__(self, postgres):
        self._program = find_program("pgbouncer", also_in=["/usr/sbin"])
        super().__init__(**server_account())
        self.postgres = postgres
        self.port = free_port()
        self.directory.chmod(0o755)
        settings = SETTINGS.format(host=HOST, port=self.port, postgres_port=postgres.port)
        (self.directory / "pgbouncer.ini").write_text(settings)

    def command(self):
        return [self._program, "pgbouncer.ini"]

    def ready(self):
        return "process up" in self.logs(since_launch=True)

    def new_url(self):
        return self.postgres.new_url().replace(f":{self.postgres.port}/", f":{self.port}/")
