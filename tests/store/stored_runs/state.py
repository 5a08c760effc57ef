"""The state that each stored run began with: a value for each way of encoding one."""

from datetime import datetime, timezone
from decimal import Decimal
from uuid import UUID

STATE = {
    "total": Decimal("19.90"),
    "placed": datetime(2020, 1, 2, 3, 4, 5, tzinfo=timezone.utc),
    "customer": UUID(int=7),
    "note": "é😀\x00",
    "file": "\udcff.txt",
    "photo": b"\xff\x00",
    "lines": {1: [2**70, float("inf"), None]},
    3: "a key that is not text",
}
