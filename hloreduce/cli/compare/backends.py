"""Running modules on any back end. XLA runs in a process of its own, so that its crash is a result like any other."""

from __future__ import annotations

import functools
import multiprocessing
import signal
import warnings
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from hloreduce import reference
from hloreduce.ir.diagnostics import Error, Location, ProgramWarning
from hloreduce.ir.nodes import Module, Op
from hloreduce.ir.symbols import entry_function, target_of
from hloreduce.ir.types import Array
from hloreduce.passes.prepare.signature import module_of_op
from hloreduce.reference.interpreter import Around
from hloreduce.reference.verdicts import require_check
from hloreduce.runtime.executable import Executable, evaluate_alone


class Failure(Exception):
    """A back end gave no results. `error` is its refusal, or None if it crashed."""

    def __init__(self, backend: str, what: str, error: Error | None = None) -> None:
        super().__init__(f"{backend} {what}")
        self.backend, self.error = backend, error


class BackEnds:
    def __init__(self, device: str, exact: bool) -> None:
        self._device, self._exact = device, exact
        self._worker: tuple[Any, Any] | None = None
        self._sent: dict[Hashable, int] = {}
        self._held: Sequence[Array] | None = None  # the inputs that the worker has
        #: The ops that XLA has run for the reference interpreter, in order.
        self.borrowed: dict[tuple[str, Location | None], None] = {}

    def run(self, module: Module, backend: str, arrays: Sequence[Array]) -> list[Array]:
        if backend != "reference":
            return self._run_apart(module, backend, self._device, arrays)
        try:
            return self.interpret(module, arrays, None)
        except Error as error:
            raise Failure(backend, f"fails: {error.message}", error) from None

    def interpret(self, module: Module, arrays: Sequence[Array], around: Around | None) -> list[Array]:
        """The reference interpreter's results. With `around`, no check is made."""

        def foreign(op: Op, values: list[Any]) -> list[Any]:
            if around is None:
                self.borrowed[target_of(op), op.location] = None
            return evaluate_alone(op, values, lambda *xs: self._run_apart(module_of_op(module, op), "xla", "cpu", xs))

        name, on_check = entry_function(module).name, require_check if around is None else lambda *_: True
        return reference.run(module, name, arrays, foreign=foreign, on_check=on_check, exact=self._exact, around=around)

    def _run_apart(self, module: Module, backend: str, device: str, arrays: Sequence[Array]) -> list[Array]:
        if self._worker is None:
            context = multiprocessing.get_context("spawn")
            ours, theirs = context.Pipe()
            self._worker = context.Process(target=_serve, args=(theirs,), daemon=True), ours
            self._worker[0].start()
            theirs.close()
        process, pipe = self._worker
        key = backend, device, *(function.structure() for function in module.functions)
        new = None if key in self._sent else (module, backend, device, self._exact and backend != "stock")
        try:
            pipe.send((self._sent.setdefault(key, len(self._sent)), new, None if arrays is self._held else arrays))
            self._held = arrays
            reply: list[Array] | Error = pipe.recv()
        except (EOFError, OSError):
            process.join()
            code = process.exitcode or 0
            self.close()
            cause = signal.strsignal(-code) if code < 0 else f"exit status {code}"
            raise Failure(backend, f"crashes ({cause})") from None
        if isinstance(reply, Error):
            raise Failure(backend, f"fails: {reply.message}", reply)
        return reply

    def close(self) -> None:
        if self._worker is not None:
            process, pipe = self._worker
            process.kill()
            process.join()
            pipe.close()
        self._worker, self._sent, self._held = None, {}, None


def _serve(pipe: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    warnings.simplefilter("ignore", ProgramWarning)
    programs: dict[int, Callable[[], Executable]] = {}
    arrays: Sequence[Array] = ()
    while True:
        try:
            number, new, sent = pipe.recv()
        except EOFError:
            return
        arrays = arrays if sent is None else sent
        if new is not None:
            programs[number] = functools.cache(functools.partial(Executable, *new))
        try:
            pipe.send(programs[number]().fetch(*arrays))
        except Error as error:
            pipe.send(Error(error.message, error.location))
        except Exception as error:  # the back end under test may fail in any way
            pipe.send(Error(f"{type(error).__name__}: {str(error).partition(chr(10))[0][:400]}"))
