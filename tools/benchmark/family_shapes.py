"""The family on seeded random shapes, types and axes, and on sparse matrices."""

from __future__ import annotations

import itertools
import math
import random
from collections.abc import Callable
from dataclasses import replace

from tools.benchmark.cases import Input
from tools.benchmark.family import FamilyCase, family_case

_FLOATS = "f32", "f32", "f32", "f64"


class _Draw:
    """Each public method draws one case of a few million elements."""

    def __init__(self, seed: int) -> None:
        self._random = random.Random(seed)
        self._choose = self._random.choice

    def _size(self, least: int, most: int) -> int:
        """Even on a scale of logarithms. Half are round numbers."""
        size = round(math.exp(self._random.uniform(math.log(least), math.log(most))))
        unit = 1 << max(0, size.bit_length() - 2)
        return max(least, size // unit * unit) if self._random.random() < 0.5 else size

    def _rest(self, *others: int) -> int:
        return max(1, self._size(1 << 20, 1 << 22) // math.prod(others))

    def _lines(self, elements: tuple[str, ...], shortest: int, longest: int) -> tuple[Input, int]:
        """An array, and an axis of it that is the first, the middle or the last."""
        length = self._size(shortest, longest)
        rest, inner = self._rest(length), self._size(2, 512)
        layouts = [((rest, length), 1)] * 2 + [((length, rest), 0), ((max(1, rest // inner), length, inner), 1)]
        shape, axis = self._choose(layouts)
        return Input(self._choose(elements), shape), axis

    def softmax(self) -> FamilyCase:
        x, axis = self._lines(_FLOATS, 4, 50000)
        return family_case("normalise", "softmax", x, axis=axis)

    def norm(self) -> FamilyCase:
        kind = self._choose(["layer_norm", "layer_norm", "rms_norm", "rms_norm", "layer_norm_gradient"])
        element, width = self._choose(_FLOATS), self._size(32, 8192)
        x, scale = Input(element, (self._rest(width), width)), Input(element, (width,))
        others = {"layer_norm": [scale], "rms_norm": [], "layer_norm_gradient": [scale, x]}[kind]
        return family_case("normalise", kind, x, scale, *others)

    def scan(self) -> FamilyCase:
        kind = self._choose(["cumsum", "cumsum", "cummax"])
        x, axis = self._lines((*_FLOATS, "i32"), 2, self._choose([32, 100000]))
        return family_case("scan", kind, x, axis=axis)

    def moving(self) -> FamilyCase:
        kind, width = self._choose(["moving_mean", "moving_max"]), self._size(256, 4096)
        x = Input(self._choose(_FLOATS + ("ui8",) * (kind == "moving_max")), (self._rest(width), width))
        short, long = self._size(2, 21), self._size(3, 200)
        return family_case("window", kind, x, window=self._choose([(short, short)] * 2 + [(1, long), (long, 1)]))

    def pooling(self) -> FamilyCase:
        (size, stride, padding), side = self._choose([(2, 2, 0), (3, 2, 1), (3, 1, 1), (3, 2, 0)]), self._size(13, 128)
        channels, pooled = self._size(3, 256), (side + 2 * padding - size) // stride + 1
        x = Input("f32", (self._rest(side, side, channels), side, side, channels))
        dy = Input("f32", (x.shape[0], pooled, pooled, channels))
        kind, *inputs = self._choose([("max_pool", x), ("max_pool_gradient", x, dy)])
        return family_case("window", kind, *inputs, size=size, stride=stride, padding=padding)

    def segments(self) -> FamilyCase:
        kind, element = self._choose(["segment_sum", "segment_max"]), self._choose(_FLOATS)
        row = self._choose([(), (), (self._size(2, 256),)])
        x = Input(element, (self._rest(*row), *row))
        count, ordered = max(2, x.shape[0] // self._size(2, 2000)), self._choose([False, True])
        return family_case("segment", kind, x, _ids(x, count, ordered), count=count, ordered=ordered)

    def counts(self) -> FamilyCase:
        count = self._size(4, 100000)
        return family_case("segment", "bincount", Input("i32", (self._rest(),), below=count), count=count)

    def selection(self) -> FamilyCase:
        length = self._size(16, 200000) | 1  # PyTorch's median of an even number of values is not their middle
        x = Input("f32", (self._rest(length), length))
        top_k = family_case("select", "top_k", replace(x, distinct=True), k=self._size(1, min(100, length // 4)))
        return self._choose([top_k, family_case("select", "median", x)])


def _ids(x: Input, count: int, ordered: bool) -> Input:
    """An index for each row of `x`. JAX is in its 64-bit mode for all inputs or for none."""
    return Input("i64" if x.element == "f64" else "i32", x.shape[:1], below=count, ordered=ordered)


def shape_cases(seed: int, count: int) -> list[FamilyCase]:
    """The groups take turns, so a longer list starts with the shorter one."""
    draw = _Draw(seed)
    turn: list[Callable[[], FamilyCase]] = [draw.softmax, draw.scan, draw.moving, draw.segments, draw.selection]
    turn += [draw.norm, draw.scan, draw.pooling, draw.segments, draw.counts]
    return [each() for each in itertools.islice(itertools.cycle(turn), count)]


def sparse_cases() -> list[FamilyCase]:
    """Square matrices with a few entries in each row times a vector, short sorted runs, and many tiny scatters."""
    cases = []
    for element, size, each in ("f64", 16384, 5), ("f32", 16384, 5), ("f32", 200000, 7), ("f64", 50000, 27):
        values, vector = Input(element, (size * each,)), Input(element, (size,))
        rows, columns = _ids(values, size, True), _ids(values, size, False)
        cases += [family_case("matrix", kind, values, rows, columns, vector) for kind in ("coo_product", "csr_product")]
        cases.append(family_case("segment", "segment_sum", values, rows, count=size, ordered=True))
    for updates, count in (2, 4), (8, 10):
        cases.append(
            family_case("batch", "row_counts", Input("i32", (2**21 // updates, updates), below=count), count=count)
        )
    return cases
