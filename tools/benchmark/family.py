"""The relatives of a reduction: norms, pairs, scans, windows, segments and selection.

A case names a function that `family_jax`, `family_numpy` and `family_torch` each write as their users would.
"""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from tools.benchmark.cases import Input

#: Without these, results as large as the input would time glibc's page faults, which swing tenfold.
ALLOCATOR = {"MALLOC_MMAP_MAX_": "0", "MALLOC_ARENA_MAX": "1", "MALLOC_TRIM_THRESHOLD_": "4000000000"}


@dataclass(frozen=True)
class FamilyCase:
    """The function `kind` of `inputs`, with keyword `options`. It counts towards the group `row`."""

    row: str
    kind: str
    inputs: tuple[Input, ...]
    options: tuple[tuple[str, Any], ...]

    def __str__(self) -> str:
        options = "".join(f" {name}={value}".replace(", ", ",") for name, value in self.options)
        return f"{self.row}: {self.kind} {self.inputs[0]}{options}"

    def written_in(self, library: str) -> Callable[..., Any]:
        function = getattr(importlib.import_module(f"tools.benchmark.family_{library}"), self.kind)
        return functools.partial(function, **dict(self.options))

    def operands_in(self, library: str, arrays: list[Any]) -> list[Any]:
        """The function's arguments. A sparse matrix is built of its values, rows and columns before the timing."""
        if self.row != "matrix":
            return arrays
        *entries, vector = arrays
        return [
            replace(self, kind=self.kind.replace("product", "matrix")).written_in(library)(*entries, len(vector)),
            vector,
        ]


def family_case(row: str, kind: str, *inputs: Input, **options: Any) -> FamilyCase:
    distinct = tuple(replace(each, seed=seed) for seed, each in enumerate(inputs))
    return FamilyCase(row, kind, distinct, tuple(options.items()))


def _f32(*shape: int) -> Input:
    return Input("f32", shape)


def family_cases() -> list[FamilyCase]:
    """The 36 cases. The last input of a gradient is the gradient of its function's result."""
    groups = "normalise", "pairs", "scan", "window", "segment", "select"
    normalise, pairs, scan, window, segment, select = (functools.partial(family_case, group) for group in groups)
    line, square, rows = _f32(2**22), _f32(2048, 2048), _f32(100000, 64)
    tokens, features, maps = _f32(4096, 1024), _f32(16, 56, 56, 64), _f32(8, 112, 112, 64)
    # On a grid every distance is exact, so no near tie can fall differently.
    lattice = Input("f32", (4096, 3), step=1 / 64)

    def ids(length: int, count: int, ordered: bool = False) -> Input:
        return Input("i32", (length,), below=count, ordered=ordered)

    def segments(kind: str, x: Input, count: int, ordered: bool) -> FamilyCase:
        return segment(kind, x, ids(x.shape[0], count, ordered), count=count, ordered=ordered)

    return [
        *(normalise("softmax", x, axis=1) for x in (square, _f32(32, 128256), _f32(8, 21, 160, 160))),
        normalise("layer_norm", tokens, _f32(1024), _f32(1024)),
        normalise("layer_norm_gradient", tokens, _f32(1024), _f32(1024), tokens),
        normalise("rms_norm", _f32(1024, 4096), _f32(4096)),
        normalise("batch_norm", features, _f32(64), _f32(64)),
        normalise("batch_norm_gradient", features, _f32(64), _f32(64), features),
        pairs("nearest", lattice, lattice),
        pairs("density", _f32(4096, 3), _f32(4096, 3)),
        pairs("product_max", _f32(4096, 8), _f32(4096, 8)),
        pairs("product_logsumexp", _f32(4096, 16), _f32(4096, 16)),
        scan("cumsum", line, axis=0),
        *(scan("cumsum", square, axis=axis) for axis in (0, 1)),
        scan("cumsum", Input("i32", (16384, 256)), axis=1),
        scan("cummax", square, axis=1),
        scan("cumlogsumexp", _f32(512, 4096), axis=1),
        window("moving_mean", line, window=(100,)),
        window("moving_max", line, window=(1000,)),
        window("moving_mean", _f32(8192, 512), window=(30, 1)),
        window("moving_max", _f32(512, 8192), window=(1, 50)),
        window("moving_mean", square, window=(15, 15)),
        window("moving_max", Input("ui8", (2048, 2048)), window=(7, 7)),
        window("max_pool", maps, size=3, stride=2, padding=1),
        window("max_pool_gradient", maps, _f32(8, 56, 56, 64), size=3, stride=2, padding=1),
        segments("segment_sum", line, 1000, False),
        segments("segment_sum", line, 100000, True),
        segments("segment_sum", rows, 5000, False),
        segments("segment_max", rows, 5000, True),
        segment("bincount", Input("ui8", (2**23,)), count=256),
        segment("neighbour_sum", _f32(20000, 64), ids(300000, 20000), ids(300000, 20000, True)),
        select("top_k", _f32(32, 128256), k=50),
        select("top_k", _f32(8192, 512), k=8),
        *(select("median", x) for x in (_f32(4096, 1001), line)),
    ]
