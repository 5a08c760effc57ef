"""State as text, with its secrets masked."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from celery.app.utils import HIDDEN_SETTINGS

MASK = "********"
PREVIEW = 600
ONE_LINE = 80
URL_PASSWORD = re.compile(r"(://[^/\s:]*:)[^/\s]*@")


class Preview(NamedTuple):
    text: str
    is_cut: bool


class _Entry:
    """Opaque to the encoder, so that a value is masked only when its turn comes to be written."""

    __slots__ = ("key", "value")

    def __init__(self, key: Any, value: Any) -> None:
        self.key, self.value = key, value


def whole(key: Any, value: Any) -> bytes:
    return "".join(_as_json(key, value, None, indent=2)).encode(errors="backslashreplace")


def preview(key: Any, value: Any) -> Preview:
    """The start of a value, at a cost that does not grow with it. Only a long dict is indented."""
    indented = isinstance(value, dict) and _start(key, value, ONE_LINE, indent=None).is_cut
    return _start(key, value, PREVIEW, indent=2 if indented else None)


def label(key: Any) -> str:
    return _visible(str(key))


def _start(key: Any, value: Any, most: int, indent: int | None) -> Preview:
    text = ""
    for piece in _as_json(key, value, most, indent):
        text += piece
        if len(text) > most:
            break
    return Preview(_visible(text[:most]), len(text) > most)


def _as_json(key: Any, value: Any, most: int | None, indent: int | None) -> Iterator[str]:
    """Right up to the first `most` characters."""

    def unwrap(entry: _Entry) -> Any:
        value = entry.value
        if isinstance(entry.key, str) and HIDDEN_SETTINGS.search(entry.key):
            return MASK
        if isinstance(value, dict):
            return {key: _Entry(key, each) for key, each in islice(value.items(), most)}
        if isinstance(value, list):
            return [_Entry(None, each) for each in value[:most]]
        if isinstance(value, int) and value.bit_length() > 10_000:
            return hex(value)  # Python refuses to write much longer ones in decimal
        if value is None or isinstance(value, int | float):
            return value
        return URL_PASSWORD.sub(rf"\1{MASK}@", str(value))[:most]

    return json.JSONEncoder(ensure_ascii=False, indent=indent, default=unwrap).iterencode(_Entry(key, value))


def _visible(text: str) -> str:
    """Escapes what would be invisible or reorder its neighbours: it may be why the step failed."""
    return "".join(each if each.isprintable() or each == "\n" else json.dumps(each)[1:-1] for each in text)
