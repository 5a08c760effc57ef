"""What a side offers to the measurements, and the worker processes behind it."""

import json
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

import psutil

from benchmarks.shapes import Shape, State
from tests.support.process import Process
from tests.support.worker import ROOT

CONFIG_VARIABLE = "BENCHMARK_CONFIG"
READY_LINE = "benchmark worker is ready"
PATIENCE = 300

Finish = Callable[[], State]
Start = Callable[[], Finish]


@dataclass(frozen=True)
class Setup:
    """How the workers of every side in one comparison are run."""

    pool: str = "prefork"
    concurrency: int = 2
    settings: dict[str, Any] = field(default_factory=dict)
    postgres: bool = False

    @property
    def processes_and_threads(self) -> tuple[int, int]:
        return (1, self.concurrency) if self.pool == "threads" else (self.concurrency, 1)


def worker_config() -> dict[str, Any]:
    return json.loads(os.environ[CONFIG_VARIABLE])


def announce(line: str) -> None:
    # One write, past any redirection, so that two processes' lines stay apart.
    os.write(sys.__stdout__.fileno(), f"{line}\n".encode())


def announce_ready(**_: Any) -> None:
    announce(READY_LINE)


class WorkerProgram(Process):
    """Unlike the tests' workers it logs nothing per task, which would be measured too."""

    def __init__(self, arguments: list[str], config: dict[str, Any], announcements: int = 1, **env: str):
        super().__init__({CONFIG_VARIABLE: json.dumps(config), **env}, cwd=ROOT)
        self._arguments = arguments
        self._announcements = announcements

    def command(self) -> list[str]:
        return [sys.executable, "-m", *self._arguments]

    def ready(self) -> bool:
        return len(self.log_lines(READY_LINE)) >= self._announcements


class Side:
    """A client and its workers. The workers are frozen outside `awake()`, so idle sides cost nothing."""

    programs: list[WorkerProgram]

    def starter(self, shape: Shape) -> Start:
        """Return a function that starts one run and returns a function that waits for its final state."""
        raise NotImplementedError

    def disconnect(self) -> None:
        """Close the client's connections."""

    @contextmanager
    def awake(self) -> Iterator[None]:
        self._signal(signal.SIGCONT)
        try:
            yield
        except Exception:
            for program in self.programs:
                print(program.logs()[-5000:], file=sys.stderr)
            raise
        finally:
            self.freeze()

    def freeze(self) -> None:
        self._signal(signal.SIGSTOP)

    def processes(self) -> list[psutil.Process]:
        mains = [psutil.Process(program.pid) for program in self.programs]
        return [process for main in mains for process in (main, *main.children(recursive=True))]

    def _signal(self, number: int) -> None:
        for program in self.programs:
            program.signal_group(number)


@contextmanager
def running(*sides: Side) -> Iterator[None]:
    """Boot the sides' workers together, and leave them frozen."""
    with ExitStack() as stack:
        for side in sides:
            stack.callback(side.disconnect)
            for program in side.programs:
                stack.callback(program.close)
                program.launch()
        for side in sides:
            for program in side.programs:
                program.wait_ready()
            side.freeze()
        yield
