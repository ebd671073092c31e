"""The constraints on `dot_general` and `convolution`."""

from __future__ import annotations

from hloreduce.ir import limits
from hloreduce.ir.constraints import compatible, expect_axes, expect_result, padding_pairs, positive_list, refusal
from hloreduce.ir.nodes import Op
from hloreduce.ir.shapes import dot_shape, padded_size, window_count
from hloreduce.ir.types import DYNAMIC, ELEMENT_TYPES, Kind, TensorType

_PRECISIONS = "DEFAULT", "HIGH", "HIGHEST"


def verify_dot_general(op: Op) -> None:
    (lhs, rhs), numbers = (value.tensor for value in op.operands), op.attributes["dot_dimension_numbers"]
    batch = numbers.lhs_batching_dimensions, numbers.rhs_batching_dimensions
    summed = numbers.lhs_contracting_dimensions, numbers.rhs_contracting_dimensions
    for side, (name, type_) in enumerate((("lhs", lhs), ("rhs", rhs))):
        distinct = f"c{3 + side}"
        expect_axes(op, f"{name} batching dimensions", batch[side], type_, f"c{5 + 2 * side}", distinct)
        expect_axes(op, f"{name} contracting dimensions", summed[side], type_, f"c{6 + 2 * side}", distinct)
        expect_axes(op, f"{name} batching and contracting dimensions", batch[side] + summed[side], type_, "", distinct)
    for role, (left, right), count, sizes in ("batching", batch, "c1", "c9"), ("contracting", summed, "c2", "c10"):
        found = [lhs.shape[axis] for axis in left], [rhs.shape[axis] for axis in right]
        if not compatible(*found):
            problem = f"has {role} dimensions of sizes {found[0]} on the left, but {found[1]} on the right"
            raise refusal(op, problem, sizes if len(left) == len(right) else count)
    _verify_precisions(op, "c11")
    if "algorithm" in op.attributes:
        _verify_algorithm(op)
    expect_result(op, TensorType(dot_shape(lhs.shape, rhs.shape, numbers), op.result.element), "c12")


def verify_convolution(op: Op) -> None:
    (lhs, rhs), result, numbers = (x.tensor for x in op.operands), op.result.tensor, op.attributes["dimension_numbers"]
    if not lhs.rank == rhs.rank == result.rank:
        label = "c1" if lhs.rank != rhs.rank else "c26"
        raise refusal(op, f"needs an input, a kernel and a result of one rank, not {lhs}, {rhs} and {result}", label)
    for what, axes, type_, count, label in (
        ("input", numbers.input_axes, lhs, "c12", "c13"),
        ("kernel", numbers.kernel_axes, rhs, "c17", "c18"),
        ("output", numbers.output_axes, result, "c19", "c20"),
    ):
        if len(axes) != type_.rank:
            raise refusal(op, f"names {len(axes)} {what} dimensions, but {type_} has {type_.rank}", count)
        expect_axes(op, f"{what} dimensions", axes, type_, label, label)
    elements = {lhs.element, rhs.element}
    is_mixable = rhs.element.kind is Kind.QUANTIZED or all(x.kind is Kind.FLOAT and x.bits == 8 for x in elements)
    if len(elements) > 1 and not is_mixable:
        raise refusal(op, f"needs operands of one element type, not {lhs.element} and {rhs.element}", "c27")
    batch, features, *image = (lhs.shape[axis] for axis in numbers.input_axes)
    inputs, outputs, *window = (rhs.shape[axis] for axis in numbers.kernel_axes)
    batch_groups = _verify_groups(op, batch, features, inputs, outputs)
    strides, bases, dilations = (
        positive_list(op, name, len(image), label)
        for name, label in (("window_strides", 2), ("lhs_dilation", 5), ("rhs_dilation", 7))
    )
    padding, reversal = padding_pairs(op, len(image), 4), op.attributes.get("window_reversal", (False,) * len(image))
    if len(reversal) != len(image):
        raise refusal(op, f"needs {len(image)} entries in 'window_reversal', not {len(reversal)}", "c9")
    if 0 in window:
        raise refusal(op, f"needs a kernel with no empty spatial axis, not {rhs}")
    limits.check_tensor(TensorType(tuple(map(padded_size, image, padding, bases)), lhs.element), op.location)
    _verify_precisions(op, "c24")
    counts = map(window_count, image, padding, window, strides, bases, dilations)
    sizes = DYNAMIC if batch == DYNAMIC else batch // batch_groups, outputs, *counts
    shape = tuple(sizes[numbers.output_axes.index(axis)] for axis in range(result.rank))
    expect_result(op, TensorType(shape, result.element), "c25")


def _verify_groups(op: Op, batch: int, features: int, inputs: int, outputs: int) -> int:
    """`inputs` and `outputs` count the features of the kernel. Returns the number of groups in the batch."""
    by_feature: int = op.attributes["feature_group_count"]
    by_batch: int = op.attributes["batch_group_count"]
    if min(by_feature, by_batch) != 1:
        label = "c21" if by_feature < 1 else "c22" if by_batch < 1 else "c23"
        raise refusal(op, f"needs positive group counts, one of them 1, not {by_feature} and {by_batch}", label)
    for what, size, groups, label in (
        ("a batch of {}", batch, by_batch, "c10"),
        ("{} input features", features, by_feature, "c11"),
        ("{} output features", outputs, by_batch, "c15"),
        ("{} output features", outputs, by_feature, "c16"),
    ):
        if size != DYNAMIC and size % groups:
            raise refusal(op, f"cannot split {what.format(size)} into {groups} groups", label)
    if DYNAMIC not in (features, inputs) and features != inputs * by_feature:
        raise refusal(op, f"has {features // by_feature} features in a group, but its kernel takes {inputs}", "c14")
    return by_batch


def _verify_precisions(op: Op, label: str) -> None:
    given = op.attributes["precision_config"].items if "precision_config" in op.attributes else ()
    if len(given) > 2 or any(each not in _PRECISIONS for each in given):
        raise refusal(op, f"needs a precision for each operand, each one of {', '.join(_PRECISIONS)}", label)


def _verify_algorithm(op: Op) -> None:
    algorithm = op.attributes["algorithm"]
    if "precision_config" in op.attributes and set(op.attributes["precision_config"].items) - {"DEFAULT"}:
        raise refusal(op, "takes an algorithm only at the DEFAULT precision", "c21")
    for name in algorithm.lhs_precision_type, algorithm.rhs_precision_type, algorithm.accumulation_type:
        if name != "tf32" and (name not in ELEMENT_TYPES or ELEMENT_TYPES[name].kind is not Kind.FLOAT):
            raise refusal(op, f"needs float types in its algorithm, not {name}")
    counts = algorithm.lhs_component_count, algorithm.rhs_component_count, algorithm.num_primitive_operations
    for label, count in enumerate(counts, 22):
        if count < 1:
            raise refusal(op, f"needs positive counts in its algorithm, not {count}", f"c{label}")
