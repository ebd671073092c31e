"""Calling a static module on XLA: where it runs, the checks that it makes, and the diagnostic when XLA fails."""

from __future__ import annotations

import contextlib
import itertools
import re
from collections.abc import Sequence
from typing import Any

import jax
import jax.extend.backend
import numpy as np

from hloreduce.ir.diagnostics import Error
from hloreduce.ir.layouts import is_layout
from hloreduce.ir.nodes import Function, Module, Op
from hloreduce.ir.ops import KernelCode, kernel_code
from hloreduce.ir.symbols import entry_function, target_of
from hloreduce.ir.types import Array
from hloreduce.passes.prepare.devices import declared_count
from hloreduce.passes.prepare.hoist_checks import hoist_checks
from hloreduce.passes.prepare.signature import flatten_signature, module_of_op
from hloreduce.reference.verdicts import require_check
from hloreduce.runtime.arrays import find_device, is_jax, is_tracer, wait_if_lent
from hloreduce.runtime.jax import primitive, rewriting

#: How many ops are compiled alone in the search for the one that XLA refused.
_SUSPECTS = 48


class Launcher:
    """Runs a module through the primitive."""

    def __init__(self, module: Module, needed: tuple[int, Op | None], backend: str, device: Any, exact: bool) -> None:
        self._function = entry_function(module)
        module, self._checks = hoist_checks(module)
        self._program = primitive.Callee(backend, exact, module)
        self._call = primitive.jitted(self._program)

        # Where there is one platform, naming it asks for nothing, and a call can skip the placing.
        self._any_of_platform = isinstance(device, str)
        is_moot = device is None or (self._any_of_platform and len(jax.extend.backend.backends()) == 1)
        self._device = None if is_moot else find_device(device)
        self._spread = self._all_devices(module, *needed)
        self._must_place = self._device is not None or self._spread is not None

    def run(self, arguments: Sequence[Any]) -> Sequence[Any]:
        try:
            results = self._run_placed(arguments) if self._must_place else self._call(*arguments)
            return self._check(results) if self._checks else wait_if_lent(arguments, results)
        except jax.errors.JaxRuntimeError as failure:
            raise self._diagnose(failure) from None

    def fetch(self, arguments: Sequence[Any]) -> list[Array]:
        try:
            # Had a result failed meanwhile, JAX would abort the process as NumPy asked for its memory.
            return [np.asarray(result) for result in jax.block_until_ready(self.run(arguments))]
        except jax.errors.JaxRuntimeError as failure:
            raise self._diagnose(failure) from None

    def place(self, arguments: Sequence[Any]) -> list[Any]:
        def is_settled(array: Any) -> bool:
            if not is_jax(array) or is_tracer(array):
                return is_tracer(array)
            if self._spread is not None:
                return len(array.devices()) == len(self._spread.device_set)
            if self._device is None or array.devices() == {self._device}:
                return True
            return self._any_of_platform and all(each.platform == self._device.platform for each in array.devices())

        with jax.enable_x64(True), self._on_device():
            # An array from the host stays uncommitted, so that it can join arguments that are sharded.
            return [
                array
                if is_settled(array)
                else jax.device_put(array, self._spread or (self._device if is_jax(array) else None))
                for array in arguments
            ]

    def remarks(self, arguments: Sequence[Any] | None) -> list[str]:
        given = _abstract_arguments(self._function, self._spread)
        for index, array in enumerate(arguments or ()):
            if is_jax(array):  # it decides the devices, which an array on the host does not
                (given[index],) = self.place([array])
        with jax.enable_x64(True), self._on_device(), rewriting.explaining() as lines:
            jax.jit(lambda *arrays: self._program.bind(*arrays)).lower(*given)
        return lines

    def _on_device(self) -> contextlib.AbstractContextManager[Any]:
        return contextlib.nullcontext() if self._device is None else jax.default_device(self._device)

    def _run_placed(self, arguments: Sequence[Any]) -> Sequence[Any]:
        mesh = contextlib.nullcontext() if self._spread is None or arguments else jax.set_mesh(self._spread.mesh)
        with self._on_device(), mesh:
            return self._call(*self.place(arguments))

    def _all_devices(self, module: Module, needed: int, op: Op | None) -> Any:
        """For a program that is written for several devices, a copy on each of as many."""
        if op is None or needed == 1:
            return None
        name, devices = target_of(op), jax.devices(self._device and self._device.platform)
        if needed != declared_count(module, "partitions"):
            raise Error(f"'{name}' needs {needed} devices as replicas, and JAX runs a program as one", op.location)
        if needed > len(devices):
            hint = f"for virtual ones, set JAX_NUM_CPU_DEVICES={needed}"
            raise Error(f"'{name}' needs {needed} devices, and JAX has {len(devices)}; {hint}", op.location)
        return jax.NamedSharding(jax.sharding.Mesh(np.array(devices[:needed]), "devices"), jax.P())

    def _check(self, results: Sequence[Any]) -> Sequence[Any]:
        own = len(self._function.body.returns)
        if is_tracer(results[own]):
            raise Error("a check cannot be made under a JAX transformation", self._checks[0].location)
        jax.block_until_ready(results)
        for op, actual, expected in zip(self._checks, results[own::2], results[own + 1 :: 2], strict=True):
            require_check(op, actual, expected)
        return results[:own]

    def _diagnose(self, failure: Exception) -> Error:
        """XLA's messages seldom hold a location, so we look for an op that fails alone in the same way."""
        module, summary = self._program.module, _summary(failure)
        distinct: dict[Any, Op] = {}
        for op in module.walk():
            distinct.setdefault((op.name, op.attributes, *(value.type for value in op.operands + op.results)), op)
        # Ops that a kernel could run are the least likely, and an op with regions fails whenever one inside it does.
        suspects = sorted(
            distinct.values(),
            key=lambda op: (kernel_code(op) is not KernelCode.NONE or is_layout(op), bool(op.regions)),
        )
        for op in itertools.islice((op for op in suspects if op.name != "func.call"), _SUSPECTS):
            if self._status_alone(module_of_op(module, op)) == summary.partition(":")[0]:
                return Error(f"XLA cannot run '{target_of(op)}': {summary}", op.location)
        return Error(f"XLA cannot run '{self._function.name}': {summary}", self._function.location)

    def _status_alone(self, module: Module) -> str | None:
        """The status code with which XLA refuses to compile `module`, if it does."""
        try:
            module = flatten_signature(module)
            program = primitive.Callee("xla", False, module)
            with jax.enable_x64(True), self._on_device():
                abstract = _abstract_arguments(entry_function(module))
                jax.jit(program.bind).lower(*abstract).compile()
        except jax.errors.JaxRuntimeError as failure:
            return _summary(failure).partition(":")[0]
        except Error:
            pass
        return None


def _abstract_arguments(function: Function, sharding: Any = None) -> list[Any]:
    return [
        jax.ShapeDtypeStruct(value.shape, value.element.dtype, sharding=sharding) for value in function.body.arguments
    ]


def _summary(failure: Exception) -> str:
    line = re.sub(r"\s+", " ", str(failure).strip().partition("\n")[0])
    return line if len(line) <= 400 else line[:400] + "..."
