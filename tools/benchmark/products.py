"""Thin products and filters.

A case names a function that `products_jax`, `products_numpy` and `products_torch` each write as their users would.
"""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from tools.benchmark.cases import Input
from tools.benchmark.family import FamilyCase


class ProductCase(FamilyCase):
    def __str__(self) -> str:
        return f"{self.row}: {self.kind} {' '.join(map(str, self.inputs))}"

    def written_in(self, library: str) -> Callable[..., Any]:
        function = getattr(importlib.import_module(f"tools.benchmark.products_{library}"), self.kind)
        return functools.partial(function, **dict(self.options))


def _case(row: str, kind: str, *inputs: Input | tuple[int, ...], **options: Any) -> ProductCase:
    """A shape stands for an input of f32."""
    typed = (each if isinstance(each, Input) else Input("f32", each) for each in inputs)
    return ProductCase(row, kind, tuple(replace(x, seed=n) for n, x in enumerate(typed)), tuple(options.items()))


def product_cases() -> list[FamilyCase]:
    """Filters have their channels last, and as much padding as keeps the size of the image."""
    product, filter_ = (functools.partial(_case, group) for group in ("thin products", "filters"))
    square, vector, maps = (4096, 4096), (4096,), (8, 56, 56, 64)
    pairs = [(Input(element, square), Input(element, vector)) for element in ("f32", "bf16")]
    return [
        *(product("matmul", *pair[::order]) for pair in pairs for order in (1, -1)),
        product("dequantized", vector, Input("i8", square), vector),
        product("matmul", (4, 4096), square),
        product("gram", (500000, 8)),
        product("logistic_gradient", (100000, 54), (54,), (100000,)),
        product("matmul", (200000, 3, 3), (200000, 3, 3)),
        product("matmul", (100000, 6, 6), (100000, 6, 1)),
        filter_("depthwise", maps, (3, 3, 64)),
        filter_("input_gradient", maps, (3, 3, 64)),
        filter_("weight_gradient", maps, maps, window=(3, 3)),
        filter_("depthwise", (4, 56, 56, 96), (7, 7, 96)),
        filter_("depthwise", (8, 2048, 256), (5, 256)),
        filter_("depthwise", (1, 1024, 1024, 1), (5, 5, 1)),
        filter_("convolve", (10**6,), (64,)),
    ]
