"""The short forms that follow one pattern: operands, then `keyword = value` for some attributes, then types.

The parser and the printer both read this table. A foreign op may have a row, and jaxlib still verifies it.
"""

from __future__ import annotations

import enum
from typing import NamedTuple

from hloreduce.ir.ops import OPS
from hloreduce.ir.records import DotAlgorithm


class Types(enum.Enum):
    """How the types of an op are spelt."""

    FUNCTION = enum.auto()  # (A, B) -> C
    SAME = enum.auto()  # one type if all are the same, and otherwise a function type
    ARROW = enum.auto()  # A, B -> C
    RESULT = enum.auto()  # C


class Keyword(NamedTuple):
    """`kind` is the Python type of the attribute, or the name of its enumeration."""

    word: str
    attribute: str
    kind: type | str = tuple
    optional: bool = False


class ShortForm(NamedTuple):
    types: Types
    keywords: tuple[Keyword, ...] = ()


#: The kind of a list such as `[DEFAULT, HIGHEST]`.
PRECISIONS = "precision"
#: What may follow the dimensions of a `dot_general`.
DOT_KEYWORDS = (
    Keyword("precision", "precision_config", PRECISIONS, optional=True),
    Keyword("algorithm", "algorithm", DotAlgorithm, optional=True),
)
#: The keywords in a convolution's `window = {...}`, in their order, with their attributes.
WINDOW = {
    "stride": "window_strides",
    "pad": "padding",
    "lhs_dilate": "lhs_dilation",
    "rhs_dilate": "rhs_dilation",
    "reverse": "window_reversal",
}


def _rows(names: str, types: Types, *keywords: Keyword, dialect: str = "stablehlo") -> dict[str, ShortForm]:
    return {f"{dialect}.{name}": ShortForm(types, keywords) for name in names.split()}


_CHLO_MAPS = (
    "acos acosh asin asinh atan atanh bessel_i1e conj cosh digamma erf erf_inv erfc is_inf is_neg_inf is_pos_inf "
    "lgamma sinh square tan next_after polygamma zeta"
)
_BROADCASTING = (name.partition(".")[2] for name, row in OPS.items() if row.elementwise and row.arity == 2)

SHORT_FORMS = {
    **{name: ShortForm(Types.SAME) for name, row in OPS.items() if row.elementwise},
    **_rows("bitcast_convert is_finite reshape dynamic_update_slice", Types.FUNCTION),
    **_rows("dynamic_reshape dynamic_pad real_dynamic_slice", Types.FUNCTION),
    **_rows("after_all", Types.SAME),
    **_rows("tuple create_token partition_id replica_id", Types.RESULT),
    **_rows("iota", Types.RESULT, Keyword("dim", "iota_dimension", int)),
    **_rows("dynamic_iota", Types.FUNCTION, Keyword("dim", "iota_dimension", int)),
    **_rows("broadcast", Types.FUNCTION, Keyword("sizes", "broadcast_sizes")),
    **_rows("broadcast_in_dim dynamic_broadcast_in_dim", Types.FUNCTION, Keyword("dims", "broadcast_dimensions")),
    **_rows("transpose", Types.FUNCTION, Keyword("dims", "permutation")),
    **_rows("reverse", Types.SAME, Keyword("dims", "dimensions")),
    **_rows("concatenate get_dimension_size set_dimension_size", Types.FUNCTION, Keyword("dim", "dimension", int)),
    **_rows("dynamic_slice", Types.FUNCTION, Keyword("sizes", "slice_sizes")),
    **_rows(
        "pad",
        Types.FUNCTION,
        Keyword("low", "edge_padding_low"),
        Keyword("high", "edge_padding_high"),
        Keyword("interior", "interior_padding"),
    ),
    **_rows("dot", Types.FUNCTION, DOT_KEYWORDS[0]),
    **_rows("einsum", Types.FUNCTION, Keyword("config", "einsum_config", str)),
    **_rows("cholesky", Types.SAME, Keyword("lower", "lower", bool, optional=True)),
    **_rows("fft", Types.FUNCTION, Keyword("type", "fft_type", "fft_type"), Keyword("length", "fft_length")),
    **_rows("rng", Types.FUNCTION, Keyword("distribution", "rng_distribution", "rng_distribution")),
    **_rows("rng_bit_generator", Types.FUNCTION, Keyword("algorithm", "rng_algorithm", "rng_algorithm")),
    **_rows(_CHLO_MAPS, Types.ARROW, dialect="chlo"),
    **{
        f"chlo.broadcast_{name}": ShortForm(Types.FUNCTION)
        for name in (*_BROADCASTING, "select", "next_after", "polygamma", "zeta")
    },
}
