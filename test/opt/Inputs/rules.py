"""A plug-in that reads parsed attributes, builds ops, asks for users and reports at ops."""

from hloreduce import ir


def as_sum(op, b):
    if op.name == "stablehlo.dot_general":
        numbers, (x, y) = op.attributes["dot_dimension_numbers"], op.operands
        if numbers.lhs_batching_dimensions:
            b.error(op, "a batch is not supported")
        return b.reduce([b.apply("multiply", x, y)], [0], list(numbers.lhs_contracting_dimensions), "add")
    if op.name == "stablehlo.abs":
        b.warn(op, f"its operand has {len(b.users(op.operands[0]))} users")


PASSES = {"dots-as-sums": lambda module: ir.rewrite(module, as_sum)}
