"""`compile` and the `Executable` that it returns: one function of a module, called on arrays."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from hloreduce import reference, syntax
from hloreduce.ir.diagnostics import Error
from hloreduce.ir.nodes import Module, Op
from hloreduce.ir.symbols import entry_function, isolate
from hloreduce.ir.types import DYNAMIC, ELEMENT_OF_DTYPE, Array, Kind, TensorType, TupleType, Type
from hloreduce.passes.form.exact_exports import restore_exports
from hloreduce.passes.prepare.signature import module_of_op
from hloreduce.reference.verdicts import require_check
from hloreduce.runtime import entry, mode
from hloreduce.runtime.arrays import as_array, check_backend, find_device, is_jax, is_tracer, load_jax

if TYPE_CHECKING:
    from hloreduce.runtime.jax.launch import Launcher

#: An integer argument with more elements than any real rank cannot be a shape.
_SHAPE_ELEMENTS = 32
_SPECIALIZATIONS_KEPT = 256


def compile(
    module: Module, function: str | None = None, *, backend: str = "tuned", device: Any = None, exact: bool = False
) -> Executable:
    """Prepare one function of `module` to be called on arrays.

    `function` defaults to `main`, or to the only public function. `backend` is "tuned", "xla" or "reference".
    `device` is "cpu", "gpu" or a `jax.Device`; by default the function runs where its arguments live. With `exact`,
    every float sum is the true sum, rounded once.
    """
    if not isinstance(module, Module):
        raise Error(f"module is a {type(module).__name__}; expected a Module, from hloreduce.parse or hloreduce.load")
    if function is not None and not isinstance(function, str):
        raise Error(f"function is a {type(function).__name__}; expected the name of a function")
    check_backend(backend)
    chosen = entry_function(module) if function is None else module.function(function)
    return Executable(isolate(module, chosen), backend, device, bool(exact))


class Executable:
    """A compiled function. A call returns its one result, or a tuple of them; `explain` says how it reduces.

    Each tensor in a tuple is an argument or a result of its own, and tokens are left out. The other members are
    internal.
    """

    def __init__(self, module: Module, backend: str, device: Any, exact: bool) -> None:
        function = entry_function(module)
        self._name, self._location = function.name, function.location
        self._backend, self._device, self._exact = backend, device, exact
        if backend == "reference" and device not in (None, "cpu"):
            raise Error(f"the reference back end runs on the host, not on {device!r}")
        if backend != "reference" and device is not None:
            find_device(device)

        self._module, self._devices, is_dynamic = entry.prepare(module, "cpu" if backend == "reference" else device)
        body = entry_function(self._module).body
        self.argument_types = tuple(value.tensor for value in body.arguments)
        self.result_types = tuple(value.tensor for value in body.returns)
        self._signature = [(type_.shape, type_.element.dtype) for type_ in self.argument_types]

        self._specialized = functools.lru_cache(_SPECIALIZATIONS_KEPT)(self._specialize)
        self._shapes_need_values = False
        self._static = None if is_dynamic else self._runner(self._module)

    def __call__(self, *arrays: Any) -> Any:
        arguments = self._accept(arrays)
        results = (self._static or self._runner_for(arguments)).run(arguments)
        return results[0] if len(results) == 1 else tuple(results)

    def __repr__(self) -> str:
        arguments, results = (", ".join(map(str, types)) for types in (self.argument_types, self.result_types))
        return f"<hloreduce.Executable @{self._name}({arguments}) -> ({results}) on {self._backend}>"

    def explain(self, *arrays: Any) -> str:
        """One remark for each reduction: its kernel, or why XLA runs it.

        A function with dynamic shapes needs the arrays that it would be called on.
        """
        arguments = self._accept(arrays) if arrays or not self.argument_types else None
        if self._static is None and arguments is None:
            raise Error(f"'{self._name}' has dynamic shapes; pass explain() the arrays of a call", self._location)
        return "\n".join((self._static or self._runner_for(arguments or ())).remarks(arguments))

    def fetch(self, *arrays: Any) -> list[Array]:
        """Call the function and wait for its results, so that a failure while it runs is a diagnostic too."""
        arguments = self._accept(arrays)
        return (self._static or self._runner_for(arguments)).fetch(arguments)

    def place(self, *arrays: Any) -> Sequence[Any]:
        """The arrays, where a call needs them."""
        arguments = self._accept(arrays)
        return (self._static or self._runner_for(arguments)).place(arguments)

    def static_module(self, *arrays: Any) -> Module:
        """The module that the reference back end runs for these arrays."""
        arguments = self._accept(arrays)
        runner = self._static or self._runner_for(arguments)
        assert isinstance(runner, _Interpreter)
        return runner.module

    def _accept(self, arrays: Sequence[Any]) -> Sequence[Any]:
        """The arrays as arguments. Those that a caller passes again and again take the first, short way."""
        if len(arrays) != len(self._signature):
            expected = f"{len(self._signature)} argument{'' if len(self._signature) == 1 else 's'}"
            types = f" ({', '.join(map(str, self.argument_types))})" if self._signature else ""
            raise Error(f"'{self._name}' takes {expected}{types}, but was given {len(arrays)}", self._location)
        for array, (shape, dtype) in zip(arrays, self._signature, strict=True):
            if not (type(array) in _READY and array.dtype == dtype and array.shape == shape):
                return [self._convert(index, array) for index, array in enumerate(arrays)]
        return arrays

    def _convert(self, index: int, value: Any) -> Any:
        type_, array = self.argument_types[index], as_array(value)
        if is_jax(array) and not is_tracer(array):
            _READY.add(type(array))
        if isinstance(value, int | float | complex | list | tuple) and not isinstance(value, np.generic):
            array = _retype_literal(array, type_)
        fits = len(array.shape) == type_.rank and all(
            wanted in (DYNAMIC, size) for wanted, size in zip(type_.shape, array.shape, strict=True)
        )
        if not fits or array.dtype != type_.element.dtype:
            given = "".join(f"{size}x" for size in array.shape) + str(ELEMENT_OF_DTYPE.get(array.dtype, array.dtype))
            raise Error(f"argument {index} of '{self._name}' is tensor<{given}>; expected {type_}", self._location)
        return array

    def _runner_for(self, arguments: Sequence[Any]) -> Launcher | _Interpreter:
        """The runner for these shapes. Integer arguments are compiled in only if the shapes depend on them."""
        shapes = tuple(argument.shape for argument in arguments)
        if not self._shapes_need_values:
            try:
                return self._specialized(shapes, ())
            except Error:
                if not self._possible_sizes(arguments):
                    raise
        runner = self._specialized(shapes, self._possible_sizes(arguments))
        self._shapes_need_values = True
        return runner

    def _possible_sizes(self, arguments: Sequence[Any]) -> tuple[tuple[int, bytes], ...]:
        return tuple(
            (index, np.asarray(array).tobytes())
            for index, (array, type_) in enumerate(zip(arguments, self.argument_types, strict=True))
            if type_.element.kind in Kind.INTEGER and type_.is_static and type_.size <= _SHAPE_ELEMENTS
            if not is_tracer(array)
        )

    def _specialize(
        self, shapes: tuple[tuple[int, ...], ...], values: tuple[tuple[int, bytes], ...]
    ) -> Launcher | _Interpreter:
        types = [TensorType(shape, type_.element) for shape, type_ in zip(shapes, self.argument_types, strict=True)]
        known = {i: np.frombuffer(data, types[i].element.dtype).reshape(shapes[i]) for i, data in values}
        return self._runner(syntax.specialize(self._module, self._name, types, known))

    def _runner(self, module: Module) -> Launcher | _Interpreter:
        if self._backend == "reference":
            return _Interpreter(module, self._exact)
        load_jax()
        from hloreduce.runtime.jax.launch import Launcher

        return Launcher(module, self._devices, self._backend, self._device, self._exact)


#: The array types that need no conversion. JAX's joins them when it is first seen, since JAX is imported late.
_READY: set[type] = {np.ndarray}


def _retype_literal(array: Array, type_: TensorType) -> Array:
    """Python's numbers have no width of their own, so they take the argument's type if that can hold them."""
    kind = type_.element.kind
    if array.dtype.kind not in ("biufc" if kind is Kind.COMPLEX else "biuf" if kind is Kind.FLOAT else "biu"):
        return array if array.size else array.astype(type_.element.dtype)
    retyped = array.astype(type_.element.dtype)
    return retyped if kind in Kind.FLOAT | Kind.COMPLEX or np.array_equal(retyped, array) else array


class _Interpreter:
    """Runs a module on the reference interpreter, and each foreign op on XLA."""

    def __init__(self, module: Module, exact: bool) -> None:
        self.module, self._exact = module, exact
        self._foreign: Callable[[Op], Executable] = functools.cache(
            lambda op: Executable(module_of_op(module, op), "xla", "cpu", exact)
        )

    def run(self, arguments: Sequence[Any]) -> list[Array]:
        name, arrays = entry_function(self.module).name, self.place(arguments)
        exact = self._exact or mode.current().exact
        module = restore_exports(self.module) if exact else self.module
        results = reference.run(module, name, arrays, foreign=self._evaluate, on_check=require_check, exact=exact)
        # A result may be a view of an argument, which the caller can still change.
        return [each.copy() if any(np.may_share_memory(each, array) for array in arrays) else each for each in results]

    fetch = run

    def place(self, arguments: Sequence[Any]) -> list[Array]:
        if any(map(is_tracer, arguments)):
            raise Error("the reference back end needs concrete arrays; it cannot run under a JAX transformation")
        return [np.asarray(argument) for argument in arguments]

    def remarks(self, arguments: Sequence[Any] | None) -> list[str]:
        from hloreduce.placement import remarks  # which loads LLVM

        return remarks.lines(remarks.for_each_reduction(self.module, "reference", "the NumPy interpreter runs it"))

    def _evaluate(self, op: Op, values: list[Any]) -> list[Any]:
        return evaluate_alone(op, values, self._foreign(op).fetch)


def evaluate_alone(op: Op, values: Sequence[Any], fetch: Callable[..., Sequence[Array]]) -> list[Any]:
    """The interpreter's values for the results of `op`, given those of its uses. `fetch` runs its `module_of_op`."""
    results = iter(fetch(*flat_arrays(tuple(dict(zip(op.uses(), values, strict=True)).values()))))
    return [_assemble(result.type, results) for result in op.results]


def flat_arrays(value: Any) -> list[Array]:
    if isinstance(value, tuple):
        return [leaf for member in value for leaf in flat_arrays(member)]
    return [] if value is None else [value]


def _assemble(type_: Type, leaves: Iterator[Array]) -> Any:
    if isinstance(type_, TupleType):
        return tuple(_assemble(member, leaves) for member in type_.members)
    return next(leaves) if isinstance(type_, TensorType) else None
