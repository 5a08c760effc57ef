"""`dashboard`."""

from __future__ import annotations

import os

import click

from celery_queuety import Queuety
from celery_queuety.cli.base import command
from celery_queuety.cli.output import Output

CREDENTIALS = "QUEUETY_DASHBOARD_AUTH"
"""Not an option, because other users of the machine can read a command line."""


@command("dashboard", json=False)
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=5556, show_default=True, help="0 takes a free one."
)
@click.option("--allowed-host", multiple=True, metavar="NAME", help="Another name that browsers reach it by.")
@click.option("--read-only", is_flag=True, help="Show runs, and refuse to change them.")
def dashboard(
    queuety: Queuety, out: Output, host: str, port: int, allowed_host: tuple[str, ...], read_only: bool
) -> None:
    """Serve the web dashboard.

    It prints a link that signs you in, unless QUEUETY_DASHBOARD_AUTH is set to user:password.
    """
    from celery_queuety.dashboard import Server

    server = Server(
        queuety,
        host,
        port,
        credentials=os.environ.get(CREDENTIALS),
        allowed_hosts=allowed_host,
        read_only=read_only,
    )
    if not server.is_local:
        out.note("Other machines can reach this address, and it speaks plain HTTP. Put HTTPS in front of it.")
    out.line(f"The dashboard is at {server.link}")
    server.run()
