"""Calling functions in a child process whose time and memory are capped, so that no case can stop a fuzzer."""

from __future__ import annotations

import multiprocessing
import resource
import signal
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any

#: A call that waits uses no CPU time. It is given up after this many times its limit.
_PATIENCE = 10


class Died(Exception):
    """A call that ended its process. The message is `hang`, or `crash` with the signal or the status."""


@dataclass
class Capped:
    """A process that runs `start`, then one call after another. It is replaced when it dies, or has done `most_calls`.

    A call has `seconds` on a CPU, so that a busy machine makes no finding. `memory` is in bytes, for the whole process.
    """

    start: Callable[[], None]
    seconds: float
    memory: int
    most_calls: int
    _child: tuple[Any, Connection] | None = None
    _calls: int = 0

    def __enter__(self) -> Capped:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()

    def call(self, function: Callable[..., Any], *arguments: object) -> Any:
        """An exception in `function` is a fault of the caller's, and comes back as a `RuntimeError`."""
        if self._calls == self.most_calls:
            self._stop()
        process, connection = self._child = self._child or self._spawn()
        self._calls += 1
        try:
            connection.send((function, arguments))
            if not connection.poll(_PATIENCE * self.seconds):
                self._stop()
                raise Died("hang")
            result, failure = connection.recv()
        except (EOFError, ConnectionError):
            process.join()
            self._stop()
            code = process.exitcode
            cause = signal.strsignal(-code) if code < 0 else code
            raise Died("hang" if code == -signal.SIGPROF else f"crash ({cause})") from None
        if failure:
            raise RuntimeError(f"in the child process:\n{failure}")
        return result

    def _spawn(self) -> tuple[Any, Connection]:
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        process = context.Process(target=_serve, args=(theirs, self.start, self.seconds, self.memory), daemon=True)
        process.start()
        theirs.close()
        return process, ours

    def _stop(self) -> None:
        if self._child:
            process, connection = self._child
            process.kill()
            process.join()
            connection.close()
        self._child, self._calls = None, 0


def _serve(connection: Connection, start: Callable[[], None], seconds: float, memory: int) -> None:
    resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    start()
    while True:
        try:
            function, arguments = connection.recv()
        except EOFError:
            return
        signal.setitimer(signal.ITIMER_PROF, seconds)  # its signal ends the process, even inside XLA
        try:
            connection.send((function(*arguments), None))
        except Exception:
            connection.send((None, traceback.format_exc()))
