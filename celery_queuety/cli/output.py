"""All that commands print goes through here, so no name or error can act on the terminal."""

from __future__ import annotations

import json
import math
import shutil
import sys
from collections.abc import Sequence
from dataclasses import is_dataclass
from typing import Any, NamedTuple, TextIO

import click
import msgspec

from celery_queuety import ErrorInfo

WRAP_OFF, WRAP_ON, ERASE_BELOW = "\x1b[?7l", "\x1b[?7h", "\x1b[J"


class Coloured(NamedTuple):
    text: str
    colour: str


Piece = str | Coloured
Line = list[Piece]


class Output:
    """Results go to standard output, and everything else to standard error."""

    def __init__(self, *, as_json: bool, no_color: bool) -> None:
        self.as_json = as_json
        self._no_color = no_color
        self._results = sys.stdout
        self._live_rows = 0

    def fits(self, lines: Sequence[Line]) -> bool:
        """Whether results can be printed without a terminal wrapping them."""
        widths = (len("".join(map(as_text, line)).rstrip()) for line in lines)
        return not self._results.isatty() or max(widths, default=0) <= shutil.get_terminal_size().columns

    def result(self, value: Any, lines: Sequence[Line]) -> None:
        """`value` for scripts, or `lines` for people."""
        if self.as_json:
            click.echo(json.dumps(as_plain(value), indent=2), self._results)
        elif lines:
            self._write(lines, self._results)

    def line(self, *pieces: Piece) -> None:
        self._write([list(pieces)], self._results)

    def note(self, *pieces: Piece) -> None:
        self._write([list(pieces)], sys.stderr)

    def redraw(self, lines: Sequence[Line]) -> None:
        """Replace the lines that the last call drew on the terminal."""
        if self._live_rows:
            sys.stderr.write(f"\r\x1b[{self._live_rows}A{ERASE_BELOW}")
        # The cursor can't go back to rows that have wrapped or scrolled away.
        lines = lines[: max(1, shutil.get_terminal_size().lines - 1)]
        self._live_rows = len(lines)
        sys.stderr.write(WRAP_OFF)
        try:
            if lines:
                self._write(lines, sys.stderr)
        finally:
            sys.stderr.write(WRAP_ON)
            sys.stderr.flush()

    def _write(self, lines: Sequence[Line], stream: TextIO) -> None:
        text = "\n".join("".join(map(self._paint, line)).rstrip() for line in lines)
        encoding = stream.encoding or "utf-8"
        click.echo(text.encode(encoding, "backslashreplace").decode(encoding), stream)

    def _paint(self, piece: Piece) -> str:
        if isinstance(piece, str) or self._no_color:
            return as_text(piece)
        return click.style(as_text(piece), fg=piece.colour)


def as_text(piece: Piece) -> str:
    """With each control character as its escape."""
    text = piece if isinstance(piece, str) else piece.text
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def as_plain(value: Any) -> Any:
    """Only what JSON has. Times, decimals, UUIDs, bytes and infinities become strings."""
    if isinstance(value, ErrorInfo) or is_dataclass(value):
        value = vars(value)
    if isinstance(value, dict):
        return {str(as_plain(key)): as_plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    return msgspec.to_builtins(value, enc_hook=str)
