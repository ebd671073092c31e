"""A module of kernel calls as one C function, which needs no XLA, no threads and no heap.

The kernels are those that XLA would call, each with its `handler`. Only the launcher differs: this one runs every
phase whole, on the calling thread. So whatever is made of phases can leave the process.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from hloreduce.codegen.cpu import machine
from hloreduce.codegen.cpu.launcher import LAUNCH, float_modes_llvm, memory_needed
from hloreduce.ir.attributes import Dense
from hloreduce.ir.diagnostics import Error
from hloreduce.ir.nodes import Function, Op, Value
from hloreduce.ir.symbols import target_of
from hloreduce.ir.types import Kind, TensorType

_LINE = 64

# A frame is the address of the buffers' addresses, then that of a block for scratch and local memory.
_SUPPORT = f"""
%phase = type {{ptr, i64, i64, i64, i64}}

define ptr @{LAUNCH}(ptr %frame, ptr %phases, i64 %count, i64 %scratch.bytes, i64 %local.bytes) nounwind {{
entry:
  %fields = load {{ptr, ptr}}, ptr %frame
  %buffers = extractvalue {{ptr, ptr}} %fields, 0
  %scratch = extractvalue {{ptr, ptr}} %fields, 1
  %beyond = getelementptr i8, ptr %scratch, i64 %scratch.bytes
  %local = call ptr @aligned(ptr %beyond)
  br label %test
test:
  %i = phi i64 [0, %entry], [%i.next, %run]
  %more = icmp ult i64 %i, %count
  br i1 %more, label %run, label %done
run:
  %row = getelementptr %phase, ptr %phases, i64 %i
  %phase = load %phase, ptr %row
  %function = extractvalue %phase %phase, 0
  %units = extractvalue %phase %phase, 1
  %flushes = extractvalue %phase %phase, 4
  %mode = call i64 @choose_subnormals(i64 %flushes)
  call void %function(ptr %buffers, ptr %scratch, ptr %local, i64 0, i64 %units)
  call void @set_float_mode(i64 %mode)
  %i.next = add i64 %i, 1
  br label %test
done:
  ret ptr null
}}

define internal ptr @aligned(ptr %address) nounwind {{
  %inside = getelementptr i8, ptr %address, i64 {_LINE - 1}
  %aligned = call ptr @llvm.ptrmask.p0.i64(ptr %inside, i64 -{_LINE})
  ret ptr %aligned
}}

define internal void @copy(ptr %to, ptr %from, i64 %bytes) nounwind {{
entry:
  br label %test
test:
  %i = phi i64 [0, %entry], [%i.line, %line], [%i.byte, %byte]
  %source = getelementptr i8, ptr %from, i64 %i
  %target = getelementptr i8, ptr %to, i64 %i
  %i.line = add i64 %i, {_LINE}
  %i.byte = add i64 %i, 1
  %fits = icmp ule i64 %i.line, %bytes
  br i1 %fits, label %line, label %tail
line:
  %many = load <{_LINE} x i8>, ptr %source, align 1
  store <{_LINE} x i8> %many, ptr %target, align 1
  br label %test
tail:
  %more = icmp ult i64 %i, %bytes
  br i1 %more, label %byte, label %done
byte:
  %one = load i8, ptr %source
  store i8 %one, ptr %target
  br label %test
done:
  ret void
}}
"""


def is_renaming(op: Op) -> bool:
    """Whether the results of `op` are the memory of its operands."""
    if op.name in ("stablehlo.reshape", "stablehlo.optimization_barrier"):
        return True
    return op.name == "stablehlo.bitcast_convert" and min(op.operands[0].element.bits, op.result.element.bits) >= 8


@dataclass
class Standalone:
    """`function` holds only constants, renamings, and calls of kernels that were made `ahead_of_time` for `target`."""

    function: Function
    target: machine.Cpu
    _lines: list[str] = field(default_factory=list)
    _globals: list[str] = field(default_factory=list)
    _kernels: dict[str, str] = field(default_factory=dict)
    _stored_bytes: int = 0  # of the values between kernels

    def __post_init__(self) -> None:
        body = self.function.body
        self._name = re.sub(r"\W", "_", self.function.name, flags=re.ASCII)
        self._parameters = [
            *(self._parameter("const ", f"argument{i}", value.tensor) for i, value in enumerate(body.arguments)),
            *(self._parameter("", f"result{i}", value.tensor) for i, value in enumerate(body.returns)),
        ]
        origins: dict[Value, Value] = {}
        for op in filter(is_renaming, body.ops):
            origins |= {new: origins.get(old, old) for new, old in zip(op.results, op.operands, strict=True)}
        returns = [origins.get(value, value) for value in body.returns]
        # A kernel writes a result of the function where the caller wants it.
        places = {value: f"%result{i}" for i, value in enumerate(returns)}
        places |= {value: f"%argument{i}" for i, value in enumerate(body.arguments)}
        for op in body.ops:
            if op.name == "stablehlo.constant":
                places[op.result] = self._constant(op.attributes["value"])
            elif not is_renaming(op):
                places |= {value: self._allocate(value.tensor) for value in op.results if value not in places}
                self._call(op, [places[origins.get(value, value)] for value in (*op.operands, *op.results)])
        for i, value in enumerate(returns):
            self._copy(f"%result{i}", places[value], value.tensor)

    def _parameter(self, qualifier: str, name: str, type_: TensorType) -> tuple[str, str]:
        """Its declaration in C, and its name. A type that C lacks is given as its bits."""
        element = type_.element
        if element.kind is Kind.COMPLEX or (element.bits < 8 and element.kind is not Kind.BOOL):
            raise Error(f"a C function cannot take or return {type_}", self.function.location)
        integer = f"{'' if element.kind is Kind.SIGNED else 'u'}int{element.bits}_t"
        c_type = {"f32": "float", "f64": "double", "i1": "bool"}.get(element.name, integer)
        return f"{qualifier}{c_type} *{name} /* {type_} */", name

    def _constant(self, value: Dense) -> str:
        name, data = f"@constant{len(self._globals)}", value.array.tobytes()
        text = "\\" + data.hex("\\") if data else ""
        self._globals.append(f'{name} = private constant [{len(data)} x i8] c"{text}", align {_LINE}')
        return name

    def _allocate(self, type_: TensorType) -> str:
        name = f"%value{len(self._lines)}"
        self._lines.append(f"{name} = getelementptr i8, ptr %values, i64 {self._stored_bytes}")
        self._stored_bytes += -(-type_.nbytes // _LINE) * _LINE
        return name

    def _copy(self, to: str, source: str, type_: TensorType) -> None:
        if to != source:
            self._lines.append(f"call void @copy(ptr {to}, ptr {source}, i64 {type_.nbytes})")

    def _call(self, op: Op, buffers: list[str]) -> None:
        name, aliases = target_of(op), str(op.attributes.get("output_operand_aliases", ""))
        self._kernels[name] = machine.source_of(name)
        for result, operand in re.findall(r"output_tuple_indices = \[(\d*)\], operand_index = (\d+)", aliases):
            # The kernel updates this operand in place, and the caller's array is constant.
            updated = buffers[len(op.operands) + int(result or 0)]
            self._copy(updated, buffers[int(operand)], op.operands[int(operand)].tensor)
            buffers[int(operand)] = updated
        for number, buffer in enumerate(buffers):
            slot = f"%slot{len(self._lines)}"
            self._lines += [
                f"{slot} = getelementptr ptr, ptr %buffers, i64 {number}",
                f"store ptr {buffer}, ptr {slot}",
            ]
        self._lines.append(f"call ptr @{name}(ptr %frame)")

    def header(self) -> str:
        # Both the caller's block and a kernel's local memory are aligned by skipping up to a line.
        scratch_bytes = self._stored_bytes + max(map(memory_needed, self._kernels.values()), default=0) + 2 * _LINE
        upper = f"HLOREDUCE_{self._name.upper()}"
        parameters = ",\n    ".join([*(declaration for declaration, _ in self._parameters), "void *scratch"])
        return f"""/* Made by hloreduce-opt for {self.target.triple}, CPU {self.target.cpu}. */
#ifndef {upper}_H
#define {upper}_H

#include <stdbool.h>
#include <stdint.h>

#define {upper}_SCRATCH_BYTES {scratch_bytes}

#ifdef __cplusplus
extern "C" {{
#endif

/* Arrays are row-major, and no result may overlap another array. Calls that run at once need a scratch each. */
void hloreduce_{self._name}(
    {parameters});

#ifdef __cplusplus
}}
#endif

#endif
"""

    def object_code(self) -> bytes:
        ops = self.function.body.ops
        parameters = ", ".join([*(f"ptr %{name}" for _, name in self._parameters), "ptr %scratch"])
        lines: Sequence[str] = [
            f"%buffers = alloca ptr, i64 {max([1, *(len(op.operands + op.results) for op in ops)])}",
            "%frame = alloca {ptr, ptr}",
            "%values = call ptr @aligned(ptr %scratch)",
            f"%block = getelementptr i8, ptr %values, i64 {self._stored_bytes}",
            "%second = getelementptr ptr, ptr %frame, i64 1",
            "store ptr %buffers, ptr %frame",
            "store ptr %block, ptr %second",
            *self._lines,
            "ret void",
        ]
        entry = f"define void @entry({parameters}) nounwind {{\n  " + "\n  ".join(lines) + "\n}"
        declarations = (f"declare ptr @{name}(ptr)" for name in self._kernels)
        text = "\n".join([_SUPPORT, float_modes_llvm(self.target.architecture), *self._globals, *declarations, entry])
        return machine.exported_object(text, self._kernels, self.target, f"hloreduce_{self._name}")
