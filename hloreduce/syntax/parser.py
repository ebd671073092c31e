"""The parser, with the custom forms that are ours to read: those that we print, and those of older eras."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from hloreduce.ir.attributes import ArrayAttr, Attributes, Dense, Number, Symbol, Verbatim
from hloreduce.ir.check_ops import FROM_IREE
from hloreduce.ir.diagnostics import Location
from hloreduce.ir.ops import OPS
from hloreduce.ir.records import DotAlgorithm, DotDimensionNumbers
from hloreduce.ir.types import ELEMENT_TYPES, I1, I32, I64, OpaqueType, TensorType, TupleType, Type, scalar
from hloreduce.syntax.grammar import ForeignSyntax, GenericParser
from hloreduce.syntax.lexer import IDENTIFIER, LABEL, NUMBER
from hloreduce.syntax.records import parse_layouts, parse_record
from hloreduce.syntax.short_forms import DOT_KEYWORDS, PRECISIONS, SHORT_FORMS, WINDOW, Keyword
from hloreduce.syntax.spellings import CHECKS, CONSTANTS, IDENTITIES, STANDARD_COMPARES, current_name
from hloreduce.syntax.statements import BRANCHES, FUNCTIONS, MODULES, RETURNS, Block, Statement
from hloreduce.syntax.terms import FunctionType, without_index

_UNNAMED_ARGUMENT = re.compile(r"\(\s*+[a-z!]")
_FLOAT_FORMAT = re.compile(r"e[0-9]{1,9}m[0-9]{1,9}\b")
_INDEX = OpaqueType("index")


def _element_of(type_: Type) -> Type:
    if isinstance(type_, TensorType):
        return OpaqueType(type_.element.name)
    return _INDEX if str(type_).endswith("index>") else type_


class Parser(GenericParser):
    @staticmethod
    def custom_form(name: str) -> Callable[[Any, Statement], None] | None:
        today = current_name(name)
        return _FORMS.get(today, Parser._plain if today in SHORT_FORMS else None)

    def _signature(self, op: Statement) -> None:
        """The end of most forms: attributes, then a function type, or one type for the operands and the result."""
        self._attributes(op)
        self.expect(":")
        if self.at("("):
            op.operand_types, op.result_types = self.signature()
            return
        type_ = self.type()
        op.operand_types, op.result_types = [type_] * len(op.operands), [type_]
        name = current_name(op.name)
        if name == "stablehlo.select" and self.accept(","):
            op.result_types = [self.type()]
            op.operand_types = [type_, *op.result_types * 2]
        elif name == "stablehlo.select" and isinstance(type_, OpaqueType):
            op.operand_types = [OpaqueType("i1"), type_, type_]
        elif name.startswith("chlo."):
            op.operand_types = [type_, *self.separated(self.type)] if self.accept(",") else op.operand_types
            op.result_types = self.result_types() if self.accept("->") else op.result_types
        elif self.accept("->") or self.accept("to"):
            op.result_types = [self.type()]
        elif name == "stablehlo.tuple" and isinstance(type_, TupleType):
            op.operand_types = list(type_.members)
        elif name == "stablehlo.complex" and isinstance(type_, TensorType):
            part = ELEMENT_TYPES.get(type_.element.name[len("complex<") : -1], type_.element)
            op.operand_types = [TensorType(type_.shape, part)] * 2

    def _typed_operands(self, op: Statement) -> None:
        """`%a, %b : A, B`, or nothing."""
        if self.at("%"):
            op.operands += self.separated(self._value)
            self._attributes(op)
            self.expect(":")
            op.operand_types += self.separated(self.type)

    # One method for each form

    def _module(self, op: Statement) -> None:
        name = {"sym_name": self.symbol()} if self.at("@") else {}
        op.attributes = name | (self.dictionary() if self.accept("attributes") else {})
        op.regions = [self.region()]

    def _function(self, op: Statement) -> None:
        def result() -> Type:
            type_ = self.type()
            result_attributes.append(Attributes(self.dictionary()))
            return type_

        argument_attributes: list[Attributes] = []
        result_attributes: list[Attributes] = []
        visibility = next((word for word in ("public", "private", "nested") if self.accept(word)), "public")
        name = self.symbol()
        if self.peek(_UNNAMED_ARGUMENT):
            raise self.error(f"@{name} needs a body, and names such as %arg0 for its arguments")
        arguments = self._arguments(argument_attributes)
        results = [] if not self.accept("->") else self.delimited("(", result, ")") if self.at("(") else [self.type()]
        op.attributes = {
            "sym_name": name,
            "sym_visibility": visibility,
            "function_type": FunctionType.of([type_ for _, type_ in arguments], results),
            "arg_attrs": ArrayAttr(tuple(argument_attributes)),
            "res_attrs": ArrayAttr(tuple(result_attributes)),
        } | (self.dictionary() if self.accept("attributes") else {})
        if not self.at("{"):
            raise self.expected(f"'{{' and the body of @{name}")
        op.regions = [self.region(arguments)]

    def _branch(self, op: Statement) -> None:
        def successor() -> str:
            label = self.take(LABEL, "the name of a block")
            if self.accept("("):
                self._typed_operands(op)
                self.expect(")")
            return label

        if op.name.endswith("cond_br"):
            op.operands, op.operand_types = [self._value()], [OpaqueType("i1")]
            self.expect(",")
        op.successors = self.separated(successor)

    def _call(self, op: Statement) -> None:
        name = self.symbol()
        op.attributes = {"call_target_name": name} if op.name.endswith("custom_call") else {"callee": Symbol(name)}
        op.operands = self.delimited("(", self._value, ")")
        self._signature(op)

    def _plain(self, op: Statement) -> None:
        """Operands, the keywords that the table of short forms lists, and a signature."""
        op.operands = self._operands() if self.at(("%", "(")) else []
        form = SHORT_FORMS.get(current_name(op.name))
        self._keywords(op, form.keywords if form else ())
        self._signature(op)

    def _keywords(self, op: Statement, keywords: Iterable[Keyword]) -> None:
        for keyword in keywords:
            if not keyword.optional or self.at(keyword.word):
                self.expect(keyword.word, "=")
                op.attributes[keyword.attribute] = self._keyword_value(keyword.kind)
                self.accept(",")

    def _keyword_value(self, kind: type | str) -> Any:
        if kind == PRECISIONS:
            return ArrayAttr(tuple(self.delimited("[", lambda: self.take(IDENTIFIER, "a precision"), "]")))
        if isinstance(kind, str):
            return Verbatim(f"#stablehlo<{kind} {self.take(IDENTIFIER, 'a name')}>")
        if kind is DotAlgorithm:
            return parse_record(self, DotAlgorithm)
        return {tuple: self.integers, int: self.integer, bool: self.truth, str: self.string}[kind]()

    def _dot_general(self, op: Statement) -> None:
        op.operands, lists = self._operands(), {}
        for role in ("batching", "contracting") if self.at("batching_dims") else ("contracting",):
            self.expect(f"{role}_dims", "=")
            lists[f"lhs_{role}_dimensions"] = self.integers()
            self.expect("x")
            lists[f"rhs_{role}_dimensions"] = self.integers()
            self.accept(",")
        op.attributes["dot_dimension_numbers"] = DotDimensionNumbers(**lists)
        self._keywords(op, DOT_KEYWORDS)
        self._signature(op)

    def _convolution(self, op: Statement) -> None:
        def entry() -> None:
            start, word = self.position, self.take(IDENTIFIER, "a keyword such as stride")
            if word not in WINDOW or WINDOW[word] in op.attributes:
                raise self.error(f"a window takes each of {', '.join(WINDOW)} at most once, not '{word}'", start)
            self.expect("=")
            items: list[Any] = self.delimited(
                "[", {"pad": self.integers, "reverse": self.truth}.get(word, self.integer), "]"
            )
            if word != "pad":
                op.attributes[WINDOW[word]] = tuple(items)
            elif all(len(pair) == 2 for pair in items):
                op.attributes[WINDOW[word]] = Dense.of(np.array(items).reshape(-1, 2), I64)
            else:
                raise self.error("'pad' takes a low and a high amount for each axis [convolution_c4]", start)

        op.operands = self._operands()
        self.expect("dim_numbers", "=")
        op.attributes["dimension_numbers"] = parse_layouts(self)
        self.expect(",", "window", "=", "{")
        while not self.accept("}"):
            entry()
            if not self.at("}"):
                self.expect(",")
        self._signature(op)

    def _while(self, op: Statement) -> None:
        def carried() -> tuple[str, str]:
            name = self._value()
            self.expect("=")
            return name, self._value()

        pairs = self.delimited("(", carried, ")")
        op.operands = [operand for _, operand in pairs]
        if pairs:
            self.expect(":")
            op.operand_types = op.result_types = self.separated(self.type)
        op.attributes = self.dictionary() if self.accept("attributes") else {}
        for keyword in ("cond", "do"):
            self.expect(keyword)
            op.regions.append(self.region([(name, t) for (name, _), t in zip(pairs, op.operand_types, strict=False)]))

    def _composite(self, op: Statement) -> None:
        op.attributes["name"] = self.string()
        op.operands = self._operands() if self.at("%") else []
        self._attributes(op)
        if not self.at(":"):  # a newer one may have regions
            raise ForeignSyntax
        self._signature(op)

    def _top_k(self, op: Statement) -> None:
        self.expect("(")
        op.operands = self._operands()
        self._keywords(op, [Keyword("k", "k", int)])
        self.expect(")")
        self._signature(op)

    def _reduce_precision(self, op: Statement) -> None:
        op.operands = self._operands()
        self.expect("format", "=")
        widths = self.take(_FLOAT_FORMAT, "a format such as e8m7")[1:].split("m")
        op.attributes = {"exponent_bits": Number(int(widths[0]), I32), "mantissa_bits": Number(int(widths[1]), I32)}
        self._signature(op)

    def _tuple_element(self, op: Statement) -> None:
        op.operands = self._operands()
        self.expect("[")
        op.attributes["index"] = Number(self.integer(), I32)
        self.expect("]")
        self._signature(op)

    def _slice(self, op: Statement) -> None:
        op.operands = self._operands()
        ranges = self.delimited("[", self._range, "]")
        for i, key in enumerate(("start_indices", "limit_indices", "strides")):
            op.attributes[key] = tuple(each[i] for each in ranges)
        self._signature(op)

    def _range(self) -> tuple[int, int, int]:
        start = self.integer()
        self.expect(":")
        return start, self.integer(), self.integer() if self.accept(":") else 1

    def _compare(self, op: Statement) -> None:
        op.attributes["comparison_direction"] = self.name("a direction such as LT")
        self.expect(",")
        op.operands = self._operands()
        if self.peek(IDENTIFIER):
            op.attributes["compare_type"] = self.name("a comparison type")
        self._signature(op)
        if current_name(op.name) in STANDARD_COMPARES:
            result = op.result_types[0] if op.result_types else None
            op.result_types = [TensorType(result.shape, I1) if isinstance(result, TensorType) else OpaqueType("i1")]

    def _constant(self, op: Statement) -> None:
        if self.at("("):
            return self._generic(op)
        self._attributes(op)
        start = self.position
        value = op.attributes["value"] = self.attribute()
        if isinstance(value, Verbatim) and without_index(value, op.location) is not value:
            op.result_types = [OpaqueType(value.text.rpartition(":")[2].strip())]
        elif isinstance(value, Dense):
            op.result_types = [self.type() if self.accept("->") else value.type]
        elif isinstance(value, Number):
            op.result_types = [OpaqueType(value.element.name)]
        elif isinstance(value, int | float):
            op.result_types = [OpaqueType({bool: "i1", int: "i64", float: "f64"}[type(value)])]
        else:
            raise self.error("expected a literal such as dense<1.0> : tensor<f32>", start)

    def _identity(self, op: Statement) -> None:
        """Each result has the type of its operand."""
        self._attributes(op)
        op.operands = self._operands()
        if op.operands:
            self._attributes(op)
            self.expect(":")
            if self.at("("):
                op.operand_types, op.result_types = self.signature()
            else:
                op.operand_types = op.result_types = self.separated(self.type)

    def _extract(self, op: Statement) -> None:
        op.operands = [self._value()]
        indices = self.delimited("[", self._value, "]")
        self._signature(op)
        op.operands += indices
        op.operand_types = op.operand_types + [_INDEX] * len(indices)
        op.result_types = list(map(_element_of, op.result_types))

    def _from_elements(self, op: Statement) -> None:
        op.operands = self._operands() if self.at(("%", "(")) else []
        self._signature(op)
        op.operand_types = list(map(_element_of, op.operand_types))

    def _variable(self, op: Statement) -> None:
        """IREE's module-level variable, a load from it, or a store to it."""
        op.name = current_name(op.name)
        op.operands = self._operands() if self.at("%") else []
        for word in ("public", "private", "mutable", "immutable"):
            self.accept(word)
        op.attributes["variable"] = self.symbol()
        if op.name == "flow.variable":
            self.accept("mutable")
            self.dictionary()  # hints on inlining
            if self.at(":"):
                raise self.error("a variable needs a literal as its initial value")
            self.accept("=")
            op.attributes["value"] = self.attribute()
            op.attributes |= self.dictionary() if self.accept("attributes") else {}
        else:
            self._signature(op)
            op.result_types = [] if op.operands else op.result_types

    def _reduce(self, op: Statement) -> None:
        def pair() -> tuple[str, str]:
            self.expect("(")
            operand = self._value()
            self.expect("init", ":")
            init = self._value()
            self.expect(")")
            return operand, init

        inputs, inits = zip(*self.separated(pair), strict=True)
        op.operands = [*inputs, *inits]
        start, applied = self.position, self.name("an op") if self.accept("applies") else None
        self.expect("across", "dimensions", "=")
        op.attributes["dimensions"] = self.integers()
        self._signature(op)
        if applied is None:
            self.expect("reducer")
            start, pairs = self.position, [self._arguments() for _ in inputs]
            if any(len(each) != 2 for each in pairs):
                raise self.error("'reducer' takes one pair of arguments for each input [reduce_c6]", start)
            op.regions = [self.region([left for left, _ in pairs] + [right for _, right in pairs])]
            return
        row = OPS.get(current_name(applied))
        if row is None or not row.monoid or len(inputs) != 1:
            names = ", ".join(row.name.partition(".")[2] for row in OPS.values() if row.monoid)
            raise self.error(f"'applies' takes one input and one of {names}; write others with 'reducer'", start)
        if not op.operand_types or not isinstance(op.operand_types[0], TensorType):
            raise self.error("the input of a reduce must be a tensor [reduce_i1]", start)
        location = self._coming_location() or op.location
        type_ = scalar(op.operand_types[0].element)
        body = [
            Statement(row.name, location, ["%a", "%b"], [type_, type_], [type_], results=[("%c", 1)]),
            Statement("stablehlo.return", location, ["%c"], [type_]),
        ]
        op.regions = [[Block("", [("%a", type_), ("%b", type_)], body, location)]]

    def _coming_location(self) -> Location | None:
        return self.place(self.detour(self.position, self.loc)) if self.use_locations else None

    def _check(self, op: Statement) -> None:
        """Both `check` dialects. IREE's has parentheses, and ops that compare differently under the same names."""
        is_iree = op.attributes[FROM_IREE] = self.accept("(")
        op.operands = [self._value()]
        while self.accept(","):
            if self.at("%"):
                op.operands.append(self._value())
            elif self.at(("dense", "#")):
                op.attributes["value"] = self.attribute()
            elif self.peek(NUMBER):
                op.attributes["tolerance"] = self._tolerance()
            else:
                key = self.name("a value, a literal or a tolerance")
                self.accept("=")
                op.attributes[key] = self._tolerance()
        if is_iree:
            self.expect(")")
        self._attributes(op)
        value = op.attributes.get("value")
        if isinstance(value, Dense) and not is_iree:
            op.operand_types = [value.type]
        else:
            self.expect(":")
            types = self.separated(self.type)
            op.operand_types = types * len(op.operands) if len(types) == 1 else types
            self._attributes(op)

    def _tolerance(self) -> float:
        # Not an attribute: the colon that may follow starts the op's type.
        start, token = self.position, self.take(NUMBER, "a number")
        if "." in token:
            return float(token)
        self.advance(start)
        return self.integer()

    def _reduction(self, op: Statement) -> None:
        self.expect("sizes", "=")
        op.attributes["sizes"] = self.integers()
        self.expect(",", "dimensions", "=")
        op.attributes["dimensions"] = self.integers()
        self._attributes(op)
        self.expect("->")
        op.result_types = self.delimited("(", self.type, ")")
        if self.accept("subnormals"):
            self.expect("=")
            op.attributes["subnormals"] = self.name("keep or flush")
        orders, identities = [], []
        while self.accept("stage"):
            self.expect("order", "=")
            orders.append(self.name("any, kept or fold"))
            self.expect(",", "identity", "=")
            identities.append(self.attribute())
            for keyword in ("map", "combine", "finish"):
                self.expect(keyword)
                op.regions.append(self.region(self._arguments()))
        if self.accept("emit"):
            op.regions.append(self.region(self._arguments()))
        op.attributes |= {"orders": ArrayAttr(tuple(orders)), "identities": ArrayAttr(tuple(identities))}

    def _view(self, op: Statement) -> None:
        op.operands = self._operands() if op.name == "hloreduce.load" else []
        self.expect("offset", "=")
        op.attributes["offset"] = self.integer()
        self.expect(",", "strides", "=")
        op.attributes["strides"] = self.integers()
        self._signature(op)
        op.result_types = [scalar(t.element) if isinstance(t, TensorType) else t for t in op.result_types]


#: The forms that the table of short forms cannot describe.
_FORMS: dict[str, Callable[[Parser, Statement], None]] = {
    **dict.fromkeys(MODULES, Parser._module),
    **dict.fromkeys(FUNCTIONS, Parser._function),
    **dict.fromkeys(RETURNS, Parser._typed_operands),
    **dict.fromkeys(BRANCHES, Parser._branch),
    **dict.fromkeys(CHECKS, Parser._check),
    **dict.fromkeys(CONSTANTS, Parser._constant),
    **dict.fromkeys(IDENTITIES, Parser._identity),
    **dict.fromkeys(("stablehlo.compare", *STANDARD_COMPARES), Parser._compare),
    **dict.fromkeys(("stablehlo.custom_call", "func.call"), Parser._call),
    **dict.fromkeys(("flow.variable", "flow.variable.load", "flow.variable.store"), Parser._variable),
    **dict.fromkeys(("hloreduce.load", "hloreduce.index"), Parser._view),
    "tensor.extract": Parser._extract,
    "tensor.from_elements": Parser._from_elements,
    "stablehlo.dot_general": Parser._dot_general,
    "stablehlo.convolution": Parser._convolution,
    "stablehlo.while": Parser._while,
    "stablehlo.composite": Parser._composite,
    "stablehlo.reduce_precision": Parser._reduce_precision,
    "stablehlo.slice": Parser._slice,
    "stablehlo.get_tuple_element": Parser._tuple_element,
    "chlo.top_k": Parser._top_k,
    "stablehlo.reduce": Parser._reduce,
    "hloreduce.reduction": Parser._reduction,
}
