"""Writing the body of an LLVM function as text, with structured control flow.

Pure instructions are shared and placed outside every loop that they do not depend on as they are written. That leaves
LLVM nothing to do but select instructions, which keeps a kernel's compile time low.
"""

from __future__ import annotations

import contextlib
import itertools
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias, cast

from hloreduce.codegen.sizes import Size, known, least, settled

_FLOAT_BITS = {"half": 16, "float": 32, "double": 64}


class Type(NamedTuple):
    """An LLVM scalar type, or a vector of `lanes` of them."""

    scalar: str
    lanes: int = 0

    def __str__(self) -> str:
        return f"<{self.lanes} x {self.scalar}>" if self.lanes else self.scalar

    @property
    def is_float(self) -> bool:
        return self.scalar in _FLOAT_BITS

    @property
    def bits(self) -> int:
        return _FLOAT_BITS.get(self.scalar) or int(self.scalar[1:])

    @property
    def suffix(self) -> str:
        """How the name of an intrinsic spells this type."""
        return (f"v{self.lanes}" if self.lanes else "") + (f"f{self.bits}" if self.is_float else self.scalar)

    def of(self, scalar: str) -> Type:
        return Type(scalar, self.lanes)


class Var(NamedTuple):
    """An operand. `depth` counts the loops and branches around its definition."""

    type: Type
    text: str
    depth: int = 0

    def __str__(self) -> str:
        return f"{self.type} {self.text}"

    @property
    def is_constant(self) -> bool:
        """Whether every lane holds one known value."""
        return self.text.startswith("splat") or self.text.removeprefix("-")[:1].isdigit()


I32, I64, POINTER, VOID = Type("i32"), Type("i64"), Type("ptr"), Type("void")

#: An i64 that may be known while emitting, or as a `Size` before the call.
Index: TypeAlias = int | Var
Vars: TypeAlias = Sequence[Var]


def constant(type_: Type, value: float) -> Var:
    """`value` in every lane."""
    if type_.is_float:
        rounded = struct.unpack("f", struct.pack("f", value))[0] if type_.scalar == "float" else value
        text = "0x" + struct.pack(">d", rounded).hex()
    else:
        text = _integer(type_, int(value))
    return Var(type_, f"splat ({type_.scalar} {text})" if type_.lanes else text)


def vector(scalar: str, values: Iterable[int]) -> Var:
    """A constant vector of integers."""
    items = [f"{scalar} {_integer(Type(scalar), value)}" for value in values]
    return Var(Type(scalar, len(items)), f"<{', '.join(items)}>")


def _integer(type_: Type, value: int) -> str:
    half = 1 << (type_.bits - 1)
    return str((value + half) % (2 * half) - half)


def global_data(address: Var, data: bytes) -> str:
    """The definition of constant bytes, on a cache line's border."""
    text = "\\" + data.hex("\\") if data else ""
    return f'{address.text} = private constant [{len(data)} x i8] c"{text}", align 64'


def as_var(index: Index) -> Var:
    """A function that uses a `Size` must start with `load_sizes`."""
    index = settled(index)
    if isinstance(index, Size):
        return _size(index.trace.slots.setdefault(index, len(index.trace.slots)))
    return index if isinstance(index, Var) else constant(I64, index)


def _size(slot: int) -> Var:
    return Var(I64, f"%size{slot}")


def load_sizes(array: Var, count: int) -> str:
    """Instructions that define every size. LLVM drops those that nothing reads."""
    return "".join(
        f"  %slot{slot} = getelementptr i64, {array}, i64 {slot}\n  {_size(slot).text} = load i64, ptr %slot{slot}\n"
        for slot in range(count)
    )


@dataclass
class _Scope:
    label: str
    is_loop: bool
    lines: list[str] = field(default_factory=list)
    known: dict[str, Var] = field(default_factory=dict)


class Traits(NamedTuple):
    """What the choice of instructions must know of a machine."""

    vector_bytes: int
    registers: int
    mask_registers: bool = False  # without them, a comparison gives a vector as wide as its operands
    fast_subnormals: bool = False  # whether a multiplication with a subnormal result costs only a few cycles more
    streaming_stores: bool = False  # whether stores that pass the cache by are the faster way to fill much memory
    huge_pages: bool = False  # whether `madvise` can ask for them
    has_extrema: bool = False  # whether one instruction gives a minimum that keeps NaN and orders the zeros


class Code:
    """The body of one function. `declarations` collects what it calls."""

    def __init__(self, declarations: set[str], traits: Traits) -> None:
        self.declarations, self.traits = declarations, traits
        self._scopes = [_Scope("entry", is_loop=False)]
        self._numbers = itertools.count()
        self._outlined: dict[str, Type] = {}
        self.instructions = 0

    def text(self) -> str:
        """The instructions, which must follow the label `entry`."""
        return "\n".join(self._scopes[0].lines)

    def pure(self, type_: Type, instruction: str, *operands: Var) -> Var:
        """An instruction whose value depends on `operands` alone."""
        for scope in self._scopes:
            if instruction in scope.known:
                return scope.known[instruction]
        depth = self._depth_for(operands)
        self.instructions += 1
        result = self._scopes[depth].known[instruction] = Var(type_, f"%v{next(self._numbers)}", depth)
        self._scopes[depth].lines.append(_line(result, instruction))
        return result

    def _depth_for(self, operands: Vars) -> int:
        depth, needed = len(self._scopes) - 1, max((operand.depth for operand in operands), default=0)
        while depth > needed and self._scopes[depth].is_loop:
            depth -= 1
        return depth

    def is_invariant(self, value: Var) -> bool:
        """Whether what depends on `value` alone would leave a loop."""
        return self._depth_for([value]) < len(self._scopes) - 1

    @contextlib.contextmanager
    def outside(self, depth: int) -> Iterator[None]:
        """Write before the loops and branches that are open, but for the first `depth` of them."""
        self._scopes, inner = self._scopes[: depth + 1], self._scopes[depth + 1 :]
        try:
            yield
        finally:
            self._scopes += inner

    def once(self, key: str, make: Callable[[], Var], *operands: Var) -> Var:
        """As `pure`, for all that `make` writes. `key` tells it from any other."""
        for scope in self._scopes:
            if key in scope.known:
                return scope.known[key]
        with self.outside(depth := self._depth_for(operands)):
            result = self._scopes[depth].known[key] = make()._replace(depth=depth)
        return result

    def effect(self, type_: Type, instruction: str) -> Var:
        """An instruction that stays where it is written."""
        self.instructions += 1
        result = Var(type_, f"%v{next(self._numbers)}", len(self._scopes) - 1)
        self._scopes[-1].lines.append(_line(result, instruction))
        return result

    def allocate(self, size: int) -> Var:
        """`size` bytes of the stack frame, on a cache line's border."""
        result = Var(POINTER, f"%v{next(self._numbers)}")
        self._scopes[0].lines.insert(0, f"  {result.text} = alloca [{size} x i8], align 64")
        return result

    def store_words(self, start: Var, words: Vars) -> None:
        """Pointers and i64s, end to end."""
        for number, word in enumerate(words):
            self.effect(VOID, f"store {word}, {self.offset(start, 'i64', number)}")

    def call(self, type_: Type, name: str, *operands: Var, pure: bool = True) -> Var:
        self.declarations.add(f"declare {type_} @{name}({', '.join(str(operand.type) for operand in operands)})")
        instruction = f"call {type_} @{name}({', '.join(map(str, operands))})"
        return self.pure(type_, instruction, *operands) if pure else self.effect(type_, instruction)

    def outline(self, name: str, operands: Vars, body: Callable[..., Var]) -> Var:
        """`body(code, *operands)` as a function of its own, which the module holds once however often it is called."""
        inner, symbol = Code(self.declarations, self.traits), f"@{name}.{operands[0].type.suffix}"
        if symbol not in self._outlined:
            parameters = [Var(operand.type, f"%x{number}") for number, operand in enumerate(operands)]
            result = body(inner, *parameters)
            head = f"define internal {result.type} {symbol}({', '.join(map(str, parameters))}) nounwind"
            self.declarations.add(f"{head} {{\nentry:\n{inner.text()}\n  ret {result}\n}}")
            self._outlined[symbol] = result.type
        type_ = self._outlined[symbol]
        return self.pure(type_, f"call {type_} {symbol}({', '.join(map(str, operands))})", *operands)

    def intrinsic(self, name: str, first: Var, *rest: Var | float) -> Var:
        """`llvm.<name>`, overloaded on the type of `first`, which is also the result's."""
        return self.call(
            first.type, f"llvm.{name}.{first.type.suffix}", first, *(self._like(first, each) for each in rest)
        )

    def binary(self, opcode: str, left: Var, right: Var | float) -> Var:
        right = self._like(left, right)
        return self.pure(left.type, f"{opcode} {left}, {right.text}", left, right)

    def compare(self, predicate: str, left: Var, right: Var | float) -> Var:
        right = self._like(left, right)
        opcode = "fcmp" if left.type.is_float else "icmp"
        return self.pure(left.type.of("i1"), f"{opcode} {predicate} {left}, {right.text}", left, right)

    def select(self, condition: Var, on_true: Var | float, on_false: Var) -> Var:
        on_true = self._like(on_false, on_true)
        if condition in (constant(condition.type, 0), constant(condition.type, 1)):
            return on_true if condition == constant(condition.type, 1) else on_false
        return self.pure(on_true.type, f"select {condition}, {on_true}, {on_false}", condition, on_true, on_false)

    def _like(self, model: Var, value: Var | float) -> Var:
        if isinstance(settled(value), Size):
            scalar = self.resize(as_var(cast(int, value)), model.type.scalar)
            return self.splat(scalar, model.type.lanes) if model.type.lanes else scalar
        return value if isinstance(value, Var) else constant(model.type, value)

    def integers(self, scalar: str, values: Sequence[int]) -> Var:
        """A `vector` some of whose lanes may be sizes."""
        result = vector(scalar, (known(value) or 0 for value in values))
        for lane in (lane for lane, value in enumerate(values) if known(value) is None):
            item = self.resize(as_var(values[lane]), scalar)
            result = self.pure(result.type, f"insertelement {result}, {item}, i32 {lane}", result, item)
        return result

    def lanes_below(self, limit: Index, lanes: int, first: int = 0) -> Var:
        """A mask of the lanes whose number, counted from `first`, is less than a small `limit`."""
        limits = self.splat(self.resize(as_var(limit), "i32"), lanes)
        return self.compare("slt", vector("i32", range(first, first + lanes)), limits)

    def any_lane(self, condition: Var) -> Var:
        if not condition.type.lanes:
            return condition
        return self.call(Type("i1"), f"llvm.vector.reduce.or.{condition.type.suffix}", condition)

    def cast(self, opcode: str, value: Var, scalar: str) -> Var:
        type_ = value.type.of(scalar)
        return value if type_ == value.type else self.pure(type_, f"{opcode} {value} to {type_}", value)

    def resize(self, value: Var, scalar: str, *, signed: bool = False) -> Var:
        """An integer cut or extended to another width."""
        opcode = "trunc" if Type(scalar).bits < value.type.bits else "sext" if signed else "zext"
        return self.cast(opcode, value, scalar)

    def shuffle(self, first: Var, second: Var, lanes: Sequence[int | None]) -> Var:
        """Lanes of `first` followed by `second`; None is a lane that nothing reads."""
        mask = ", ".join(f"i32 {'poison' if lane is None else lane}" for lane in lanes)
        instruction = f"shufflevector {first}, {second}, <{len(lanes)} x i32> <{mask}>"
        return self.pure(Type(first.type.scalar, len(lanes)), instruction, first, second)

    def part(self, value: Var, start: int, lanes: int) -> Var:
        if value.is_constant:
            return value._replace(type=Type(value.type.scalar, lanes))
        return value if lanes == value.type.lanes else self.shuffle(value, value, range(start, start + lanes))

    def join(self, parts: Vars) -> Var:
        """A power of two of vectors, end to end."""
        while len(parts) > 1:
            parts = [self.shuffle(a, b, range(2 * a.type.lanes)) for a, b in zip(parts[::2], parts[1::2], strict=True)]
        return parts[0]

    def splat(self, value: Var, lanes: int) -> Var:
        type_ = Type(value.type.scalar, lanes)
        first = self.pure(type_, f"insertelement {type_} poison, {value}, i32 0", value)
        return self.pure(type_, f"shufflevector {first}, {type_} poison, <{lanes} x i32> zeroinitializer", first)

    def first_lane(self, value: Var) -> Var:
        return self.lane(value, 0)

    def lane(self, value: Var, number: int) -> Var:
        return self.pure(Type(value.type.scalar), f"extractelement {value}, i32 {number}", value)

    def offset(self, pointer: Var, scalar: str, index: Index) -> Var:
        if known(index) == 0:
            return pointer
        return self.pure(POINTER, f"getelementptr {scalar}, {pointer}, {as_var(index)}", pointer, as_var(index))

    def add(self, left: Index, right: Index) -> Index:
        if not isinstance(left, Var):
            return self.add(right, left) if isinstance(right, Var) else left + right
        return left if known(right) == 0 else self.binary("add", left, right)

    def times(self, index: Index, factor: int) -> Index:
        if not isinstance(index, Var):
            return index * factor
        return 0 if known(factor) == 0 else index if known(factor) == 1 else self.binary("mul", index, factor)

    def divide(self, index: Index, divisor: int) -> Index:
        """Rounded down. Neither is negative."""
        return self.binary("udiv", index, divisor) if isinstance(index, Var) else index // divisor

    def at_most(self, index: Index, limit: int) -> Index:
        return self.intrinsic("umin", index, limit) if isinstance(index, Var) else least(index, limit)

    def digits(self, index: Index, sizes: Sequence[int]) -> list[Index]:
        """The coordinates of point number `index` of a row-major box."""
        digits: list[Index] = []
        for place in reversed(range(len(sizes))):
            size = sizes[place]
            if size == 1 or not isinstance(index, Var):
                digits.append(0 if isinstance(index, Var) else index % size)
                index = index if isinstance(index, Var) else index // size
            elif all(outer == 1 for outer in sizes[:place]):
                digits.append(index)
            else:
                digits.append(self.binary("urem", index, size))
                index = self.binary("udiv", index, size)
        return digits[::-1]

    def repeat(self, values: Vars, body: Callable[[Vars], tuple[Vars, Var]]) -> Vars:
        """Run `body` once, and again while the condition that it returns beside the new values holds."""
        outer, number = self._scopes[-1], next(self._numbers)
        inner = _Scope(f"loop{number}", is_loop=True)
        phis = [Var(value.type, f"%v{next(self._numbers)}", len(self._scopes)) for value in values]
        self._scopes.append(inner)
        results, again = body(phis)
        self._scopes.pop()
        outer.lines += [f"  br label %loop{number}", f"loop{number}:"]
        outer.lines += map(_phi, phis, values, itertools.repeat(outer.label), results, itertools.repeat(inner.label))
        outer.lines += [*inner.lines, f"  br {again}, label %loop{number}, label %done{number}", f"done{number}:"]
        outer.label = f"done{number}"
        return [result._replace(depth=min(result.depth, len(self._scopes) - 1)) for result in results]

    def when(self, condition: Var, values: Vars, body: Callable[[Vars], Vars], *, rare: bool = False) -> Vars:
        """`body(values)` if `condition` holds, else `values`. A `rare` body is laid out of the way, with its spills."""
        outer, number = self._scopes[-1], next(self._numbers)
        inner = _Scope(f"then{number}", is_loop=False)
        self._scopes.append(inner)
        results = body(values)
        self._scopes.pop()
        phis = [Var(value.type, f"%v{next(self._numbers)}", len(self._scopes) - 1) for value in values]
        odds = ', !prof !{!"branch_weights", i32 1, i32 2000}' if rare else ""
        outer.lines += [f"  br {condition}, label %then{number}, label %done{number}{odds}", f"then{number}:"]
        outer.lines += [*inner.lines, f"  br label %done{number}", f"done{number}:"]
        outer.lines += map(_phi, phis, values, itertools.repeat(outer.label), results, itertools.repeat(inner.label))
        outer.label = f"done{number}"
        return phis

    def only_if(self, condition: Var | bool, body: Callable[[], object]) -> None:
        """`body()`, for its effects, if `condition` holds."""

        def run(nothing: Vars) -> Vars:
            body()
            return nothing

        if isinstance(condition, Var):
            self.when(condition, [], run)
        elif condition:
            body()

    def fold(self, start: Index, stop: Index, values: Vars, body: Callable[[Index, Vars], Vars]) -> Vars:
        """`values = body(i, values)` for each `i` of a range that is not empty."""
        if isinstance(start, int) and known(stop) == start + 1:
            return body(start, values)

        def iteration(current: Vars) -> tuple[Vars, Var]:
            results = body(current[0], current[1:])
            following = self.binary("add nuw nsw", current[0], 1)
            return [following, *results], self.compare("ne", following, stop)

        return self.repeat([as_var(start), *values], iteration)[1:]

    def each_lane(self, operands: Vars, count: int, body: Callable[[Vars], Vars]) -> Vars:
        """`count` vectors like the first operand, of the scalars that `body` makes of each lane of `operands`."""
        type_, scalar = operands[0].type, Type(operands[0].type.scalar)
        # Through the stack, since to insert a lane that is not constant stalls.
        slots = [self.allocate(type_.lanes * type_.bits // 8) for _ in range(max(count, len(operands)))]

        def store(values: Vars, lane: Index) -> None:
            for value, slot in zip(values, slots, strict=False):
                self.effect(VOID, f"store {value}, {self.offset(slot, scalar.scalar, lane)}, align 1")

        def load(type_: Type, count: int, lane: Index) -> Vars:
            places = [self.offset(slot, scalar.scalar, lane) for slot in slots[:count]]
            return [self.effect(type_, f"load {type_}, {place}, align 1") for place in places]

        store(operands, 0)
        self.each(0, type_.lanes, lambda lane: store(body(load(scalar, len(operands), lane)), lane))
        return load(type_, count, 0)

    def each(self, start: Index, stop: Index, body: Callable[[Index], None]) -> None:
        """`body(i)` for each `i` of a range that is not empty."""

        def iteration(index: Index, nothing: Vars) -> Vars:
            body(index)
            return nothing

        self.fold(start, stop, [], iteration)


def _line(result: Var, instruction: str) -> str:
    return f"  {instruction}" if result.type == VOID else f"  {result.text} = {instruction}"


def _phi(result: Var, first: Var, first_label: str, second: Var, second_label: str) -> str:
    return f"  {result.text} = phi {result.type} [{first.text}, %{first_label}], [{second.text}, %{second_label}]"
