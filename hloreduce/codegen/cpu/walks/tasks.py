"""Cutting work into tasks for threads. It is measured as the bytes that a plain sum would read in the same time."""

from __future__ import annotations

from hloreduce.codegen.sizes import greatest, least

TASK_BYTES = 128 << 10
TASK_POINTS = 1 << 16  # for a walk that visits its points one by one
THREADED_BYTES = 768 << 10  # below this, waking a thread takes longer than the work
TASKS_PER_THREAD = 32


def task_count(total: int, threads: int) -> int:
    return greatest(1, least(total // TASK_BYTES, TASKS_PER_THREAD * threads))


def grain_for(units: int, total: int, threads: int) -> int:
    """The units in a task, if all of them come to `total` bytes of work. 0 if threads would not pay."""
    return greatest(1, units // task_count(total, threads)) if total >= THREADED_BYTES else 0
