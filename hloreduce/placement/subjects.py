"""What a reduction is called in a remark, such as "sum of f32[8,64] over axis 1"."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from hloreduce.ir.forms import FORMS, form_of
from hloreduce.ir.indexing import POOLING, SCATTER
from hloreduce.ir.named_op import NAMED, POSITIONS, NamedReduction
from hloreduce.ir.nodes import Op, Region
from hloreduce.ir.program import PROGRAM
from hloreduce.ir.reduction import Reduction
from hloreduce.ir.types import I32, Kind, TensorType
from hloreduce.passes.form.chlo_scan import CHLO_SCAN
from hloreduce.passes.laws.analysis import monoid_name
from hloreduce.placement.as_written import REDUCE, WINDOW

_MONOIDS = {"add": "sum", "multiply": "product", "maximum": "max", "minimum": "min"}
_ON_BOOLEANS = {"and": "all", "or": "any"}
_OPS = {POOLING: "pooling gradient", CHLO_SCAN: "scan", "stablehlo.dot_general": "dot product"}


class Subject(NamedTuple):
    name: str
    element: str
    shape: tuple[int | None, ...]
    axes: tuple[int, ...] | None = None  # that it combines along, unless those are all of them

    @property
    def array(self) -> str:
        return f"{self.element}[{','.join('?' if size is None else str(size) for size in self.shape)}]"

    def __str__(self) -> str:
        axes = f" over {'axis' if len(self.axes) == 1 else 'axes'} {','.join(map(str, self.axes))}" if self.axes else ""
        return f"{self.name} of {self.array}{axes}"


def subject_of(op: Op, function: str = "") -> Subject:
    """Only the name of its `function` tells that a `reduce` of JAX's finds an index."""
    if op.name in FORMS:
        form = form_of(op)
        read = (form.sources or op.results)[0].tensor
        if isinstance(form, Reduction) and not form.stages:
            return _subject("elementwise loop", op.results[0].tensor)
        if not isinstance(form, Reduction) or form.sweep or len(form.stages) != 1:
            return _subject("reduction" if form.walk == "reduce" else op.name.partition(".")[2], read)
        return _subject(_combining(form.stages[0].combine), TensorType(form.sizes, read.element), form.dimensions)
    if op.name in (PROGRAM, "stablehlo.while"):
        carried = (value.type for value in op.results if isinstance(value.type, TensorType) and value.type.is_static)
        return _subject("loop", max(carried, key=lambda type_: type_.size, default=TensorType((), I32)))
    if op.name == NAMED:
        named = NamedReduction.of(op)
        return _subject(named.kind, named.input.tensor, named.dimensions)
    read = op.operands[0].tensor
    if op.name == REDUCE:
        name = next((each for each in POSITIONS if function.startswith(each) and len(op.results) == 2), None)
        return _subject(name or _combining(op.regions[0]), read, op.attributes["dimensions"])
    if op.name == WINDOW:
        sizes = op.attributes["window_dimensions"]
        axes = [axis for axis, size in enumerate(sizes) if size > 1]
        is_scan = len(axes) == 1 and sizes[axes[0]] == read.shape[axes[0]] and op.results[0].shape == read.shape
        return _subject(f"{'cumulative' if is_scan else 'windowed'} {_combining(op.regions[0])}", read, axes)
    if op.name == SCATTER:
        name = f"scattered {_combining(op.regions[0])}" if monoid_name(op.regions[0]) else "scatter"
        return _subject(name, op.operands[-1].tensor)
    return _subject(_OPS.get(op.name, op.name.partition(".")[2]), read)


def _subject(name: str, read: TensorType, axes: Sequence[int] = ()) -> Subject:
    return Subject(name, str(read.element), read.shape, tuple(sorted(axes)) if len(axes) < read.rank else None)


def _combining(body: Region) -> str:
    name = monoid_name(body) or "reduction"
    return (_ON_BOOLEANS if body.returns[0].element.kind is Kind.BOOL else _MONOIDS).get(name, name)
