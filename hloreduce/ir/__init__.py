"""The typed, immutable IR. `__all__` is what a user's own pass may rely on; see docs/reference/ir-api.md."""

from hloreduce.ir.builder import build_region, copy_region
from hloreduce.ir.nodes import Op, Region, Value
from hloreduce.ir.records import (
    ConvDimensionNumbers,
    DotAlgorithm,
    DotDimensionNumbers,
    GatherDimensionNumbers,
    ScatterDimensionNumbers,
)
from hloreduce.ir.rewrite import Rewriter, rewrite, users
from hloreduce.ir.types import ELEMENT_TYPES, TensorType

__all__ = [
    "ELEMENT_TYPES",
    "ConvDimensionNumbers",
    "DotAlgorithm",
    "DotDimensionNumbers",
    "GatherDimensionNumbers",
    "Op",
    "Region",
    "Rewriter",
    "ScatterDimensionNumbers",
    "TensorType",
    "Value",
    "build_region",
    "copy_region",
    "rewrite",
    "users",
]
