"""The entry point, which Celery loads for every `celery` command of every app in the environment.

The wheel installs this file as a top-level module, so that loading it does not import the package.
"""

from __future__ import annotations

from typing import Any

import click
from celery.bin.base import handle_preload_options


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        from celery_queuety.cli.commands import COMMANDS

        for command in COMMANDS:
            self.add_command(command)
        return list(self.commands)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        self.list_commands(ctx)
        return super().get_command(ctx, cmd_name)


@click.group(cls=LazyGroup)
@click.pass_context
@handle_preload_options  # type: ignore[untyped-decorator]
def queuety(ctx: click.Context, **_: Any) -> None:
    """Start, inspect and repair workflow runs."""
