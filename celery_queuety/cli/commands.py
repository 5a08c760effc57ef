"""The commands, in the order of `--help`."""

import click

COMMANDS: list[click.Command] = []
