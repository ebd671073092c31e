"""The way in for a user's module: what is refused, and what is made of the rest before any back end sees it."""

from __future__ import annotations

from typing import Any, NamedTuple

from hloreduce.ir.diagnostics import Error
from hloreduce.ir.nodes import Module, Op
from hloreduce.ir.symbols import entry_function, target_of
from hloreduce.passes.prepare import devices, signature
from hloreduce.passes.prepare.attributes import drop_unknown_attributes
from hloreduce.runtime.arrays import platform_names
from hloreduce.syntax.tuples import tensor_types

_HOST_OPS = ("stablehlo.infeed", "stablehlo.outfeed", "stablehlo.send", "stablehlo.recv")
_SHAPE_OPS = frozenset(
    f"stablehlo.dynamic_{name}" for name in ("iota", "reshape", "broadcast_in_dim", "pad", "gather", "conv")
) | {"stablehlo.real_dynamic_slice", "stablehlo.dynamic_reduce_window", "shape_assertion"}


class Entry(NamedTuple):
    """A module whose entry takes and returns tensors, and how many devices it needs, with an op that shows it."""

    module: Module
    devices: tuple[int, Op | None]
    #: Whether shapes must be worked out, or assertions on them checked, before the module can run.
    is_dynamic: bool


def prepare(module: Module, device: Any) -> Entry:
    """`module`, made ready to be called on arrays on `device`."""
    _refuse_host_calls(module)
    _refuse_raw_names(module)
    module = signature.flatten_signature(drop_unknown_attributes(module), _platform_index(module, device))
    needed = devices.devices_needed(module)
    module = module if needed[1] else devices.drop_sharding(module)
    values = [value for function in module.functions for value in function.body.arguments]
    values += [result for op in module.walk() for result in op.results]
    has_shape_ops = any(target_of(op) in _SHAPE_OPS for op in module.walk())
    return Entry(module, needed, has_shape_ops or not all(type_.is_static for type_ in tensor_types(values)))


def refuse_missing_types(module: Module) -> None:
    """XLA aborts the process on a 6-bit float."""
    entry = entry_function(module)
    places = [(op.results, op.location) for op in module.walk()]
    for values, location in [(entry.body.arguments, entry.location), *places]:
        for type_ in tensor_types(values):
            if type_.element.bits == 6:
                advice = "XLA has no 6-bit floats at all, so use the reference back end or a wider type"
                raise Error(f"XLA has no {type_.element}; {advice}", location)


def _refuse_host_calls(module: Module) -> None:
    """Refuse the ops that refer to the process that printed the module. XLA would crash or wait for ever on them."""
    for op in module.walk():
        target = target_of(op)
        if ("python" in target and "callback" in target) or target in ("CustomSPMDPartitioning", "InspectSharding"):
            problem = "calls back into the Python process that printed this module, so it cannot run from a file"
            raise Error(f"the Python callback '{target}' {problem}", op.location)
        if target in _HOST_OPS:
            raise Error(f"'{target}' exchanges data with a host program, and there is none", op.location)


def _refuse_raw_names(module: Module) -> None:
    """A name in MLIR may hold any bytes, but jaxlib can neither look such a one up nor quote it."""
    names = [(f.name, f.location) for f in module.functions] + [(target_of(op), op.location) for op in module.walk()]
    for name, location in names:
        if not name.isascii() and any("\udc80" <= character <= "\udcff" for character in name):
            raise Error("this name is not UTF-8 text, so the program cannot be run", location)


def _platform_index(module: Module, device: Any) -> int | None:
    """Plain text does not list its platforms. There the first is taken, unless a LAPACK call marks the CPU."""
    entry = entry_function(module)
    if not signature.takes_platform_index(entry):
        return None
    listed, cpu = module.attributes.get("hloreduce.platforms"), signature.lapack_platform(module)
    if listed is None:
        return 0 if cpu is None else cpu if "cpu" in platform_names(device) else int(cpu == 0)
    ours = platform_names(device)
    for index, platform in enumerate(listed.items):
        if platform in ours:
            return index
    raise Error(f"the module was exported for {', '.join(listed.items)}, and not for {ours[0]}", entry.location)
