"""The JAX types of a module's results, which on some meshes say how the results are spread over devices."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import jax

from hloreduce.ir.nodes import Module, Op, Value
from hloreduce.ir.ops import is_elementwise
from hloreduce.ir.symbols import entry_function
from hloreduce.ir.types import TensorType
from hloreduce.runtime.jax import internals

#: For each axis of a tensor, the explicit mesh axes that it is sharded over, or None.
Spec: TypeAlias = tuple[Any, ...]


def result_avals(module: Module, arguments: Sequence[Any]) -> tuple[Any, ...]:
    """The types of the entry's results, for these arguments."""
    function = entry_function(module)
    avals = [jax.typeof(argument) for argument in arguments]
    specs: Sequence[Spec] = [()] * len(function.body.returns)
    if any(any(aval.sharding.spec) for aval in avals):
        specs = _result_specs(module, function.name, [tuple(aval.sharding.spec) for aval in avals])
    # Inside a `shard_map`, the results vary over the devices as the arguments do.
    model = max(avals, key=lambda aval: (internals.varying_axes(aval), any(aval.sharding.spec)), default=None)

    def aval_of(value: Value, spec: Spec) -> Any:
        if model is None or not (any(spec) or model.sharding.mesh.manual_axes):
            return jax.core.ShapedArray(value.shape, value.element.dtype)  # XLA chooses the sharding
        return model.update(value.shape, value.element.dtype, False, sharding=model.sharding.update(spec=jax.P(*spec)))

    return tuple(map(aval_of, function.body.returns, specs))


def _result_specs(module: Module, name: str, arguments: Sequence[Spec]) -> list[Spec]:
    """Follow the sharded axes through the ops that we own. An empty spec is unknown."""
    body = module.function(name).body
    specs = dict(zip(body.arguments, arguments, strict=True))
    for op in body.ops:
        operands = [specs.get(value, ()) for value in op.operands]
        if op.name == "func.call" and any(map(any, operands)):
            specs.update(zip(op.results, _result_specs(module, op.attributes["callee"].name, operands), strict=True))
        elif (spec := next(filter(any, operands), None)) is not None:
            specs.update(
                (value, _moved(op, spec, value.type)) for value in op.results if isinstance(value.type, TensorType)
            )
    return [specs.get(value, ()) for value in body.returns]


def _moved(op: Op, spec: Spec, result: TensorType) -> Spec:
    if is_elementwise(op):
        return spec
    if op.name == "stablehlo.transpose":
        return tuple(spec[axis] for axis in op.attributes["permutation"])
    if op.name == "stablehlo.broadcast_in_dim":
        return tuple(map(dict(zip(op.attributes["broadcast_dimensions"], spec, strict=True)).get, range(result.rank)))
    if op.name in ("stablehlo.reduce", "hloreduce.reduce") and len(spec) == op.operands[0].tensor.rank:
        reduced, keeps_dims = op.attributes["dimensions"], result.rank == len(spec)
        return tuple(None if i in reduced else axes for i, axes in enumerate(spec) if keeps_dims or i not in reduced)
    return ()
