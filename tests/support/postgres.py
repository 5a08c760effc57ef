"""A private PostgreSQL on a loopback port, with durable commits, that can be killed and restarted."""

import os
import pwd
import signal
import subprocess
import uuid
from pathlib import Path

import psutil
import psycopg

from tests.support.ports import HOST, free_port
from tests.support.process import Process, find_program
from tests.support.waiting import wait_until


def find_postgres(name):
    # Debian keeps the server's programs off the PATH.
    return find_program(name, also_in=sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True))


def server_account():
    """Arguments for Popen: PostgreSQL refuses to run as root."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


class PostgresServer(Process):
    """Keyword arguments are server settings."""

    def __init__(self, **settings):
        self._program, initdb, account = find_postgres("postgres"), find_postgres("initdb"), server_account()
        super().__init__(**account)
        self.port = free_port()
        self.url = self.url_of("postgres")
        self.settings = {
            "listen_addresses": HOST,
            "port": self.port,
            "unix_socket_directories": "",
            **settings,
        }
        os.chown(self.directory, account.get("user", -1), account.get("group", -1))
        options = ["--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync"]
        subprocess.run(
            [initdb, "-D", "data", *options],
            cwd=self.directory,
            stdout=subprocess.DEVNULL,
            check=True,
            **account,
        )

    def command(self):
        return [self._program, "-D", "data", *(f"--{key}={value}" for key, value in self.settings.items())]

    def ready(self):
        return "ready to accept connections" in self.logs(since_launch=True)

    def url_of(self, database):
        return f"postgresql://postgres@{HOST}:{self.port}/{database}"

    def new_url(self):
        """Return the URL of an empty database that nobody else has."""
        name = f"db_{uuid.uuid4().hex}"
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url_of(name)

    def stop(self):
        """Shut down cleanly, without waiting for clients to leave as SIGTERM would."""
        self.signal(signal.SIGINT)
        return self.wait()

    def kill(self):
        """Also kill the backends, which have process groups of their own."""
        if self.running:
            # Stopped, the server neither forks a backend that we miss nor reaps one that we watch.
            self.signal(signal.SIGSTOP)
            backends = psutil.Process(self.pid).children()
            for backend in backends:
                backend.kill()
            # A new server refuses to start while any of them is attached to the shared memory.
            wait_until(
                lambda: all(each.status() == psutil.STATUS_ZOMBIE for each in backends), "backends to die"
            )
        super().kill()

    def close(self):
        # A killed server would leave its shared memory behind.
        if self.running:
            self.signal(signal.SIGQUIT)
            self.wait()
        super().close()
