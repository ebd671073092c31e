"""Running a region of scalar ops on whole arrays at once."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hloreduce.ir.nodes import Region, Value
from hloreduce.ir.ops import is_elementwise
from hloreduce.ir.types import Array, TensorType
from hloreduce.reference.elementwise import Widening, apply, as_declared, widened

#: Ops that do nothing to a scalar.
_TRANSPARENT = frozenset(
    f"stablehlo.{name}" for name in ("reshape", "broadcast_in_dim", "transpose", "slice", "optimization_barrier")
)


def can_evaluate(region: Region) -> bool:
    """Whether `region` holds nothing but owned ops on scalars, as `evaluate_region` needs."""
    return all(
        (is_elementwise(op) or op.name in _TRANSPARENT or op.name == "stablehlo.constant")
        and all(isinstance(value.type, TensorType) and not value.shape for value in op.operands + op.results)
        for op in region.ops
    )


def evaluate_region(
    region: Region,
    arguments: Sequence[Array],
    known: Mapping[Value, Array] | None = None,
    widen: Widening = as_declared,
) -> list[Array]:
    """What `region` returns at each point of `arguments`, which broadcast together.

    `known` holds the values that the region captures, and the results of any ops that the caller has run itself.
    """
    values = dict(zip(region.arguments, map(np.asarray, arguments), strict=True))
    with np.errstate(all="ignore"):
        values.update((value, widened(x, value.element, widen)) for value, x in (known or {}).items())
        for op in region.ops:
            if op.name == "stablehlo.constant":
                values[op.result] = widened(op.attributes["value"].array, op.result.element, widen)
            elif op.name in _TRANSPARENT:
                values.update(zip(op.results, [values[value] for value in op.operands], strict=True))
            elif op.result not in values:
                values[op.result] = apply(op, [values[value] for value in op.operands], widen)
    results = [values[value] for value in region.returns]
    shapes = {np.shape(x) for x in (*arguments, *results)}
    return results if len(shapes) == 1 else [np.broadcast_to(x, np.broadcast_shapes(*shapes)) for x in results]


@dataclass(frozen=True)
class Body:
    """A region on scalars, with the values that it captures. `interpret` runs any such region at one point."""

    region: Region
    captured: Mapping[Value, Array]
    interpret: Callable[[list[Array]], list[Array]]

    def __call__(self, arguments: Sequence[Array]) -> list[Array]:
        """What the region returns at each point of `arguments`, which have one shape."""
        if can_evaluate(self.region):
            return evaluate_region(self.region, arguments, self.captured)
        results = [np.empty(arguments[0].shape, value.element.dtype) for value in self.region.returns]
        for point in np.ndindex(*arguments[0].shape):
            for result, x in zip(results, self.interpret([np.asarray(x[point]) for x in arguments]), strict=True):
                result[point] = x
        return results
