"""The `pack-indices` pass: over short rows, an argmax of integers becomes a maximum of value and index in one word.

A kernel ends each row by combining its lanes, and there the comparisons of values and of indices cost most.
"""

from __future__ import annotations

from hloreduce.ir.builder import Builder
from hloreduce.ir.nodes import Value
from hloreduce.ir.parts import Part
from hloreduce.ir.reduction import Reduction, Stage
from hloreduce.ir.types import ELEMENT_TYPES, KERNEL_TYPES, Kind
from hloreduce.ir.views import INDEX, LOAD, View
from hloreduce.library.combiners import Encoding, first_extremum, simple_monoid

# For each width of value, the lengths at which the wider word pays. Shorter rows have no lanes to combine.
_LENGTHS = {8: range(13, 257), 16: range(13, 128)}


def packed_index(part: Part, stage: Stage, reduction: Reduction) -> Encoding | None:
    strides = (View.of(op).strides[axis] for op in stage.map.ops if op.name == LOAD for axis in reduction.dimensions)
    pays = reduction.length in _LENGTHS.get(stage.identity[0].type.element.bits, ()) and 1 in strides
    return index_in_word(part, stage, reduction) if pays else None


def index_in_word(part: Part, stage: Stage, reduction: Reduction) -> Encoding | None:
    """The value in the upper half of a word of twice its width, and the index in the lower, wherever that holds it."""
    elements = [value.element for value in stage.map.returns]
    if len(elements) != 2 or not all(each.kind in Kind.INTEGER and each in KERNEL_TYPES for each in elements):
        return None
    (element, counter), index = elements, stage.map.producers().get(stage.map.returns[1])
    if element.bits > 32 or index is None or index.name != INDEX:
        return None
    view, bits = View.of(index), element.bits
    if view.last(reduction.sizes) > min(counter.bounds[1], (1 << bits) - 1):
        return None
    for largest in (True, False):
        model = first_extremum(element, counter, largest=largest)
        if (stage.combine.structure(), stage.identity) == (model.combine.structure(), model.identity):
            break
    else:
        return None
    word = ELEMENT_TYPES[element.name.replace(str(bits), str(2 * bits))]
    mask = (1 << bits) - 1
    flip = mask if largest else 0  # the lower index must win

    def encode(b: Builder, value: Value, _: Value) -> list[Value]:
        high = b.apply("shift_left", b.convert(value, word), bits)
        return [b.apply("or", high, b.apply("xor", view.index(b, word), flip))]

    def decode(b: Builder, state: Value) -> list[Value]:
        value = b.convert(b.apply("shift_right_logical", state, bits), element)
        return [value, b.convert(b.apply("xor", b.apply("and", state, mask), flip), counter)]

    return Encoding(simple_monoid("maximum" if largest else "minimum", word), encode, decode)
