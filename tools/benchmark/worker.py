"""One process for each engine, which keeps what it has compiled and sleeps while the others run."""

from __future__ import annotations

import functools
import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any, TypeVar

from tools.benchmark import data, timing
from tools.benchmark.cases import Case, Input
from tools.benchmark.engines import ENGINES, Engine, Function, Hloreduce, Limit, Unsupported
from tools.benchmark.family import FamilyCase

T = TypeVar("T")

#: Either `seconds`, with more figures on a case's first run, or `failure`.
Measurement = dict[str, Any]

_functions: dict[Case | FamilyCase, Function] = {}


def new_process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def in_new_process(function: Callable[..., T], *arguments: object) -> T:
    with new_process() as process:
        return process.submit(function, *arguments).result()


class Worker:
    """The handle on an engine's process. One that crashes is replaced."""

    def __init__(self, engine: str, device: str) -> None:
        self.arguments = engine, device
        self.process = new_process()

    def start(self) -> str | None:
        """Why the engine cannot run here, if it cannot."""
        return self.process.submit(_start, *self.arguments).result()

    def measure(self, case: Case | FamilyCase) -> Measurement:
        try:
            return self.process.submit(_measure, *self.arguments, case).result()
        except BrokenProcessPool:
            self.process = new_process()
            return {"failure": "crashed"}


@functools.cache
def _engine(name: str, device: str) -> Engine:
    return ENGINES[name](device)


def _start(name: str, device: str) -> str | None:
    try:
        _engine(name, device).put(data.aligned_empty(64))
    except (ImportError, RuntimeError, AssertionError) as error:  # torch asserts that it was built for CUDA
        return first_line(error)
    return None


def first_line(error: Exception) -> str:
    return f"{type(error).__name__}: {str(error).strip()}".splitlines()[0][:200]


@functools.lru_cache(maxsize=1)
def _arrays(engine: Engine, inputs: tuple[Input, ...]) -> list[Any]:
    return [engine.put(data.load_input(each)) for each in inputs]


def _operands(engine: Engine, case: Case | FamilyCase) -> list[Any]:
    arrays = _arrays(engine, case.inputs)
    return arrays if isinstance(case, Case) else engine.family_operands(case, arrays)


def _measure(name: str, device: str, case: Case | FamilyCase) -> Measurement:
    engine = _engine(name, device)
    try:
        if isinstance(engine, Limit):
            return {"seconds": timing.median_seconds(engine.call(case))}
        if case in _functions:
            return {"seconds": timing.median_seconds(functools.partial(_functions[case], *_operands(engine, case)))}
        return _first_measurement(engine, case, _operands(engine, case))
    except Unsupported:
        return {"failure": "unsupported"}
    except Exception as error:  # each peer has errors of its own, and one case must not end the run
        return {"failure": first_line(error)}


def _first_measurement(engine: Engine, case: Case | FamilyCase, operands: list[Any]) -> Measurement:
    """Compile the case and check its result, in a call that is also the first warm one."""
    is_our_cpu, is_plain = isinstance(engine, Hloreduce) and engine.device == "cpu", isinstance(case, Case)
    figures: Measurement = {"kernel_seconds": Hloreduce.kernel_seconds(case)} if is_our_cpu and is_plain else {}
    start = time.perf_counter()
    function = engine.function(case) if is_plain else engine.family_function(case)
    result = function(*operands)
    figures["first_call_seconds"] = time.perf_counter() - start
    results = [engine.fetch(each) for each in (result if isinstance(result, tuple | list) else [result])]
    if failure := data.mismatch(case, results, engine.tolerance):
        return {"failure": failure}
    _functions[case] = function
    call = functools.partial(function, *operands)
    figures["seconds"] = timing.median_seconds(call, warm_calls=1)
    if is_our_cpu and (peak := timing.peak_bytes(call)) is not None:
        figures["extra_bytes"] = max(0, peak - sum(each.nbytes for each in results))
    return figures
