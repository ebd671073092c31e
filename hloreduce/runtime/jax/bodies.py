"""Rewriting the bodies of `pmap` and `shard_map` in a program for several devices.

A body over all axes of its mesh is a program for one device, and is rewritten as one. XLA splits all the rest itself,
and would gather the operands of a kernel there.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

from jaxlib.mlir import ir
from jaxlib.mlir.dialects import func, sdy

from hloreduce.runtime.jax import embed, internals, reading

_MANUAL = "sdy.manual_computation"
#: Our passes take this op for arithmetic of XLA's, and so pin its result where a kernel and XLA both read it.
_FROM_OUTSIDE = "builtin.unrealized_conversion_cast"


def rewrite_bodies(module: Any, devices: int, rewrite: Callable[[Any], Any | None]) -> Any | None:
    """A copy of `module` in which each body calls what `rewrite` makes of it, or None if it makes nothing of any."""
    with module.context, ir.Location.unknown():
        copy, is_changed = _copy(module), False
        for op in list(_whole_meshes(copy.operation, ir.SymbolTable(copy.operation), devices)):
            if (made := rewrite(_apart(op, copy))) is not None:
                _call_instead(op, _merge(made, copy))
                is_changed = True
        return _copy(copy) if is_changed else None


def _copy(module: Any) -> Any:
    """A copy without the functions that nothing calls."""
    copy = _module_of(ir.SymbolTable(module.operation)["main"], module)
    for name in module.operation.attributes:
        copy.operation.attributes[name] = module.operation.attributes[name]
    return copy


def _whole_meshes(parent: Any, symbols: Any, devices: int) -> Iterator[Any]:
    """The bodies in `parent` that leave no axis to XLA, if it has that many `devices` to split its work over."""
    for op in (op.operation for region in parent.regions for block in region for op in block):
        left = devices // _devices_of(op, symbols) if op.name == _MANUAL else devices
        if left == 1:
            yield op
        elif embed.REWRITTEN not in op.attributes:
            yield from _whole_meshes(op, symbols, left)


def _devices_of(manual: Any, symbols: Any) -> int:
    """Over how many devices a `shard_map` splits its body itself."""
    sides = (sdy.TensorShardingPerValueAttr(manual.attributes[side]) for side in ("in_shardings", "out_shardings"))
    shardings = [each for side in sides for each in side.shardings]
    if not shardings:
        return 1
    mesh, names = sdy.TensorShardingAttr(shardings[0]).mesh_or_ref, sdy.ManualAxesAttr(manual.attributes["manual_axes"])
    mesh = symbols[mesh.value].attributes["mesh"] if isinstance(mesh, ir.FlatSymbolRefAttr) else mesh
    sizes = {axis.name: axis.size for axis in map(sdy.MeshAxisAttr, sdy.MeshAttr(mesh).axes)}
    return math.prod(sizes[names[index]] for index in range(len(names)))


def _apart(manual: Any, host: Any) -> Any:
    """A module whose `main` is a copy of the body."""
    clone = manual.clone(False)
    (block,) = clone.regions[0]
    *_, end = block
    types = [each.type for each in block.arguments], [each.type for each in end.operands]
    main: Any = func.FuncOp("main", types, loc=manual.location)
    block.append_to(main.body)
    with ir.InsertionPoint(end), end.location:
        func.return_(list(end.operands))
    end.erase()
    for operand, argument in zip(manual.operands, block.arguments, strict=True):
        if _is_computed(operand):
            first = ir.InsertionPoint.at_block_begin(block)
            marker = ir.Operation.create(_FROM_OUTSIDE, [argument.type], [argument], ip=first)
            argument.replace_all_uses_except(marker.result, marker)
    return _module_of(main, host)


def _is_computed(value: Any) -> bool:
    """Whether XLA may round a value anew for each of its users, as it never does an argument of the program."""
    if not isinstance(getattr(value.type, "element_type", None), ir.FloatType | ir.ComplexType):
        return False
    if isinstance(value.owner, ir.Block):
        parent = value.owner.owner.operation
        return bool(parent.name != "func.func" or ir.StringAttr(parent.attributes["sym_name"]).value != "main")
    op = value.owner.operation
    return _is_computed(op.operands[0]) if op.name == "sdy.sharding_constraint" else op.name != "stablehlo.constant"


def _module_of(main: Any, host: Any) -> Any:
    """Copies of the meshes of `host`, of `main`, and of the functions of `host` that `main` needs."""
    module, symbols, needed, pending = ir.Module.create(), ir.SymbolTable(host.operation), set[str](), [main]
    while pending:
        for op in reading.walk(pending.pop()):
            found = {name for key in op.attributes for name in _symbols_in(op.attributes[key])} - needed
            needed |= found
            pending += [symbols[name] for name in found]
    ops = [op.operation for op in host.body.operations]
    meshes = [op for op in ops if op.name != "func.func"]
    functions = [op for op in ops if op.name == "func.func" and op.attributes["sym_name"].value in needed]
    for op in (*meshes, main.operation, *functions):
        op.clone(ir.InsertionPoint(module.body))
    return module


def _symbols_in(attribute: Any) -> list[str]:
    if isinstance(attribute, ir.ArrayAttr):
        return [name for each in attribute for name in _symbols_in(each)]
    return [attribute.value] if isinstance(attribute, ir.FlatSymbolRefAttr) else []


def _merge(module: Any, host: Any) -> Any:
    """Move the functions of a rewritten module into `host`, which has its meshes, and return what was its `main`."""
    for op in list(reading.walk(module.operation)):
        if op.name == "func.func":
            op.attributes[embed.REWRITTEN] = ir.BoolAttr.get(True)
        elif op.name == _FROM_OUTSIDE:
            op.result.replace_all_uses_with(op.operands[0])
        if op.name in (_FROM_OUTSIDE, "sdy.mesh"):
            op.erase()
    return internals.merge_into(host, module)


def _call_instead(manual: Any, function: Any) -> None:
    (block,) = manual.regions[0]
    *ops, end = block
    with ir.InsertionPoint(end), manual.location:
        call = func.CallOp(function.type.results, ir.FlatSymbolRefAttr.get(function.name.value), list(block.arguments))
    for index, result in enumerate(call.results):
        end.operands[index] = result
    for op in reversed(ops):
        op.erase()
