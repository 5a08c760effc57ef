"""What steps and publishers write down, in files that no fault touches."""

import os
import time
from collections import Counter, defaultdict
from pathlib import Path

from kombu.utils import json

DIRECTORY_VARIABLE = "CHAOS_JOURNALS"


class Journal:
    """An append-only file. Each entry is one write, so the file's order is the order of events."""

    def __init__(self, name):
        self._path = Path(os.environ[DIRECTORY_VARIABLE], name)
        self._entries = []
        self._position = 0

    def write(self, **entry):
        with self._path.open("ab", buffering=0) as file:
            # The first newline ends whatever a killed writer left unfinished.
            file.write(f"\n{json.dumps({'at': time.time(), **entry})};\n".encode())

    def read(self):
        self._path.touch()
        with self._path.open("rb") as file:
            file.seek(self._position)
            whole_lines = file.read().rpartition(b"\n")[0]
        self._position += len(whole_lines)
        self._entries += [json.loads(line[:-1]) for line in whole_lines.split(b"\n") if line.endswith(b"};")]
        return self._entries


def note(event, run, job, step, attempt):
    """`started` when a step begins, and `recorded` once its completion has been stored."""
    Journal("steps").write(event=event, run=run, job=job, step=step, attempt=attempt, pid=os.getpid())


def note_message(body, headers, routing_key, **_):
    """A receiver for `before_task_publish`."""
    Journal("messages").write(body=body, headers=headers, queue=routing_key)


def started_after_completion(entries):
    """An earlier attempt does not count: a worker may be frozen between its claim and its first line."""
    recorded, jobs = {}, set()
    for entry in entries:
        job = entry["job"]
        if job in recorded and (entry["event"] == "recorded" or entry["attempt"] >= recorded[job]):
            jobs.add(job)
        elif entry["event"] == "recorded":
            recorded[job] = entry["attempt"]
    return jobs


def jobs_by_run(entries):
    """How many distinct jobs of each step every run started."""
    counts = defaultdict(Counter)
    for run, step, _ in {(entry["run"], entry["step"], entry["job"]) for entry in entries}:
        counts[run][step] += 1
    return counts
