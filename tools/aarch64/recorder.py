"""A pytest plug-in that keeps the first call of each kernel: what it was given, and what it gave."""

from __future__ import annotations

import ctypes
from dataclasses import dataclass, replace
from typing import Any

from hloreduce.codegen import cpu
from hloreduce.codegen.cpu.entry.ffi import OFFSETS
from hloreduce.ir.forms import Form

_HANDLER = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)


@dataclass(frozen=True)
class Call:
    test: str
    form: Form
    schedule: object  # if the test chose it
    in_place: bool
    sources: list[bytes]
    results: list[bytes]


class Recorder:
    """Stands in for `compile_kernel`. A call whose buffers hold more than `most_bytes` is only counted."""

    def __init__(self, most_bytes: int) -> None:
        self.calls: list[Call] = []
        self.too_large = 0
        self._most_bytes, self._compile, self._test = most_bytes, cpu.compile_kernel, ""
        self._handlers: dict[str, Any] = {}

    def pytest_configure(self) -> None:
        cpu.compile_kernel = self._compile_kernel

    def pytest_unconfigure(self) -> None:
        cpu.compile_kernel = self._compile

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._test = nodeid

    def _compile_kernel(self, form: Form, target: cpu.Cpu, schedule: object = None) -> cpu.Kernel:
        kernel = self._compile(form, target, schedule)
        if kernel.name not in self._handlers:
            self._handlers[kernel.name] = self._recording(_HANDLER(kernel.address), form, schedule)
        return replace(kernel, address=ctypes.cast(self._handlers[kernel.name], ctypes.c_void_p).value)

    def _recording(self, handler: Any, form: Form, schedule: object) -> Any:
        sizes = [value.tensor.nbytes for value in form.sources], [type_.nbytes for type_ in form.result_types]
        wanted = sum(map(sum, sizes)) <= self._most_bytes
        self.too_large += not wanted

        def call(frame: int) -> int | None:
            nonlocal wanted
            if not wanted or _word(frame + OFFSETS["CallFrame.extension_start"]):
                return handler(frame)
            wanted = False
            sources, results = (
                _buffers(frame, name, len(each)) for name, each in zip(("args", "rets"), sizes, strict=True)
            )
            given = list(map(ctypes.string_at, sources, sizes[0]))
            if error := handler(frame):
                wanted = True
                return error
            in_place = sources[:1] == results[:1] and sizes[0][0] > 0
            self.calls.append(
                Call(self._test, form, schedule, in_place, given, list(map(ctypes.string_at, results, sizes[1])))
            )
            return None

        return _HANDLER(call)


def _word(address: int) -> int:
    return ctypes.c_size_t.from_address(address).value


def _buffers(frame: int, name: str, count: int) -> list[int]:
    table = _word(frame + OFFSETS[f"CallFrame.{name}.{name}"])
    return [_word(_word(table + 8 * number) + OFFSETS["Buffer.data"]) for number in range(count)]
