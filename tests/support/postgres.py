"""A private PostgreSQL on a loopback port, with durable commits, that can be killed and restarted."""

import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from pathlib import Path

import psutil
import psycopg

PATIENCE = 60


def find_program(name):
    """Debian keeps the server's programs off the PATH."""
    versions = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    program = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], *map(str, versions)]))
    if program is None:
        raise RuntimeError(f"{name} was not found: install the PostgreSQL server")
    return program


def server_account():
    """Arguments for Popen: PostgreSQL refuses to run as root."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


class PostgresServer:
    """Use as a context manager. Keyword arguments are server settings."""

    def __init__(self, **settings):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.settings = {
            "listen_addresses": "127.0.0.1",
            "port": self.port,
            "unix_socket_directories": "",
            **settings,
        }
        self.url = self.url_of("postgres")

    def __enter__(self):
        account = server_account()
        # Not under pytest's directory, which the server's account may not enter.
        self.directory = Path(tempfile.mkdtemp(prefix="queuety-postgres-"))
        self.log = self.directory / "server.log"
        os.chown(self.directory, account.get("user", -1), account.get("group", -1))
        options = ["--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync"]
        if self._spawn("initdb", *options).wait() != 0:
            raise RuntimeError(f"initdb failed:\n{self.log.read_text()}")
        self.start()
        return self

    def __exit__(self, *error):
        self.stop()
        shutil.rmtree(self.directory)

    def url_of(self, database):
        return f"postgresql://postgres@127.0.0.1:{self.port}/{database}"

    def create_database(self):
        """Return the URL of a new, empty database."""
        name = f"db_{uuid.uuid4().hex}"
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url_of(name)

    def start(self):
        """Start on the same port and data, and return once recovery is over."""
        self.process = self._spawn("postgres", *(f"--{key}={value}" for key, value in self.settings.items()))
        deadline = time.monotonic() + PATIENCE
        while self.process.poll() is None and time.monotonic() < deadline:
            try:
                psycopg.connect(self.url).close()
            except psycopg.OperationalError:
                time.sleep(0.02)
            else:
                return
        self.stop()
        raise RuntimeError(f"PostgreSQL did not start:\n{self.log.read_text()}")

    def stop(self):
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait(PATIENCE)

    def kill(self):
        """SIGKILL the server and each backend, which have process groups of their own."""
        server = psutil.Process(self.process.pid)
        # Stopped, it neither forks a backend that we miss nor reaps one that we are about to kill.
        server.suspend()
        backends = server.children(recursive=True)
        for backend in backends:
            backend.kill()
        # A new server refuses to start while any of them is attached to the shared memory.
        while any(backend.status() != psutil.STATUS_ZOMBIE for backend in backends):
            time.sleep(0.005)
        self.process.kill()
        self.process.wait()

    def restart(self):
        self.stop()
        self.start()

    def _spawn(self, program, *arguments):
        with self.log.open("a") as log:
            return subprocess.Popen(
                [find_program(program), "-D", self.directory / "data", *arguments],
                cwd=self.directory,
                stdout=log,
                stderr=log,
                **server_account(),
            )
