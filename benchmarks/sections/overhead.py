"""What Queuety costs an app that is not running a workflow."""

import compileall
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import celery_queuety
from benchmarks.lab import Lab
from benchmarks.load import compare
from benchmarks.options import Options
from benchmarks.report import Table, duration, ratio, verdict, with_range
from benchmarks.shapes import chain_of
from benchmarks.sides.base import Setup, running
from benchmarks.sides.canvas import CanvasSide
from benchmarks.sides.canvas_with_queuety import CanvasWithQueuetySide

IMPORT_TARGET = 0.05
TIME_IMPORTS = """
from time import perf_counter as now
began = now()
from celery import Celery, Task
between = now()
from celery_queuety import Queuety, Step, step
print(between - began, now() - between)
"""


def run(lab: Lab, options: Options) -> Iterator[Table]:
    # An installed package has its bytecode, and a checkout may not.
    compileall.compile_dir(Path(celery_queuety.__file__).parent, quiet=1)
    times = [subprocess.check_output([sys.executable, "-c", TIME_IMPORTS]).split() for _ in range(7)]
    celery, added = (median(map(float, column)) for column in zip(*times, strict=True))
    target = verdict(f"under {duration(IMPORT_TARGET)}", added < IMPORT_TARGET)
    row = {"Celery": duration(celery), "Queuety adds": duration(added), "Target": target}
    yield Table("Import time", f"The median of {len(times)} new interpreters.", [row])

    sides = {"without Queuety": CanvasSide(lab, Setup()), "with Queuety": CanvasWithQueuetySide(lab, Setup())}
    with running(*sides.values()):
        results = compare(lab, sides, chain_of(1), options)
    rows = [
        {
            "Worker": name,
            "Tasks/s (range)": with_range(result.rates),
            "Ratio": ratio(result.rate / results["without Queuety"].rate),
            "Lone p50": duration(result.latency),
        }
        for name, result in results.items()
    ]
    yield Table("An ordinary task", "One empty Celery task whose result is stored and awaited.", rows)
