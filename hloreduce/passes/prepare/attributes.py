"""Dropping the attributes that only a front end can read, such as TensorFlow's `#tf_type.shape<2>`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from hloreduce.ir.attributes import Attribute, Attributes
from hloreduce.ir.nodes import Module, Op, Value
from hloreduce.ir.rewrite import Rewriter, rewrite
from hloreduce.syntax.verbatim import dialects_in

_KNOWN = {"stablehlo", "chlo", "mhlo", "sdy", "quant"}


def drop_unknown_attributes(module: Module) -> Module:
    def rule(op: Op, rewriter: Rewriter) -> Sequence[Value] | None:
        if not _is_unknown(op.attributes):
            return None
        rewriter.ops.append(replace(op, attributes=_known(op.attributes)))
        return op.results

    functions = tuple(
        replace(
            function,
            attributes=_known(function.attributes),
            argument_attributes=tuple(map(_known, function.argument_attributes)),
            result_attributes=tuple(map(_known, function.result_attributes)),
        )
        for function in module.functions
    )
    return rewrite(replace(module, functions=functions, attributes=_known(module.attributes)), rule)


def _known(attributes: Attributes) -> Attributes:
    return Attributes({name: value for name, value in attributes.items() if not _is_unknown(value)})


def _is_unknown(attribute: Attribute) -> bool:
    return not dialects_in(attribute) <= _KNOWN
