"""The reductions that are timed beside the peers."""

from __future__ import annotations

import math
import random
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hloreduce.ir.types import ELEMENT_TYPES

IMAGES = (64, 3, 280, 81)
ELEVEN_SETS = ((0,), (1,), (2,), (3,), (0, 1), (0, 3), (0, 2), (2, 3), (0, 1, 3), (1, 2, 3), (0, 1, 2, 3))
FOUR_SETS = ((0,), (2,), (3,), (2, 3))
ARG_KINDS = ("argmax", "argmin")


@dataclass(frozen=True)
class Input:
    """An array of seeded random data."""

    element: str
    shape: tuple[int, ...]
    #: Half of the elements are -inf.
    masked: bool = False
    seed: int = 0
    #: Floats are multiples of this.
    step: float | None = None
    #: Integers are indices into this many things, and rise if `ordered`.
    below: int | None = None
    ordered: bool = False
    #: No two floats are equal, so that every engine picks the same ones.
    distinct: bool = False

    def __str__(self) -> str:
        return f"{self.element}[{'x'.join(map(str, self.shape))}]{' masked' * self.masked}"

    @property
    def dtype(self) -> np.dtype[Any]:
        return ELEMENT_TYPES[self.element].dtype

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


@dataclass(frozen=True)
class Case:
    """`kind` over `axes` of `input`, widened to `into` first. It counts towards `row` of the report."""

    row: str
    kind: str
    input: Input
    axes: tuple[int, ...]
    into: str | None = None

    def __str__(self) -> str:
        return f"{self.kind} {self.input} {{{','.join(map(str, self.axes))}}}"

    @property
    def inputs(self) -> tuple[Input, ...]:
        return (self.input,)

    @property
    def arg_axis(self) -> int | None:
        """The axis as argmax takes it: one, or None for all."""
        return self.axes[0] if len(self.axes) == 1 else None

    @property
    def nbytes(self) -> int:
        """How much the case must read and write."""
        kept = math.prod(n for axis, n in enumerate(self.input.shape) if axis not in self.axes)
        if self.kind in ARG_KINDS:
            width = 8 if self.input.dtype.itemsize == 8 else 4
        else:
            width = ELEMENT_TYPES[self.into or self.input.element].dtype.itemsize
        return self.input.nbytes + (1 if self.kind == "roughness" else kept) * width

    def grown(self, nbytes: int) -> Case:
        """The same case with its first axis grown until the input has about `nbytes`."""
        first, *others = self.input.shape
        first = max(first, round(first * nbytes / self.input.nbytes))
        return replace(self, input=replace(self.input, shape=(first, *others)))

    def evaluate(self, xp: Any, x: Any, logsumexp: Any = None) -> Any:
        """The case as a user of NumPy, `jax.numpy` or CuPy would write it."""
        into = None if self.into is None else ELEMENT_TYPES[self.into].dtype
        if self.kind in ("sum", "mean"):
            return getattr(xp, self.kind)(x, axis=self.axes, dtype=into)
        x = x if into is None else x.astype(into)
        if self.kind in ARG_KINDS:
            return getattr(xp, self.kind)(x, axis=self.arg_axis)
        if self.kind == "norm2":
            return xp.sqrt(xp.sum(x * x, axis=self.axes))
        if self.kind == "roughness":
            return sum(xp.sum(xp.diff(x, axis=axis) ** 2) for axis in self.axes)
        if self.kind == "logsumexp":
            if logsumexp is not None:
                return logsumexp(x, axis=self.axes)
            peak = xp.max(x, axis=self.axes, keepdims=True)
            return xp.log(xp.sum(xp.exp(x - peak), axis=self.axes)) + xp.squeeze(peak, self.axes)
        return getattr(xp, self.kind)(x, axis=self.axes)


def standard_cases() -> list[Case]:
    """The 64 cases. The four-axis shape and its eleven axis sets are those of MIOpen's reduction test."""
    images = Input("f32", IMAGES)
    cases = [Case(f"f32 {kind}", kind, images, axes) for kind in ("sum", "max", "norm2") for axes in ELEVEN_SETS]
    cases += [Case("f32 argmax", "argmax", images, axes) for axes in (*ELEVEN_SETS[:4], ELEVEN_SETS[-1])]
    cases += [Case(f"f32 {kind}", kind, images, axes) for kind in ("var", "logsumexp") for axes in FOUR_SETS]
    for element, into in (("f16", "f32"), ("ui8", "i32")):
        cases += [Case(f"{element} sum", "sum", Input(element, IMAGES), axes, into) for axes in FOUR_SETS]
    for shape, kinds in (((8192, 8192), ("sum", "argmax", "var")), ((4194304, 4), ("sum", "argmax"))):
        matrix = Input("f32", shape)
        cases += [Case(str(matrix), kind, matrix, (axis,)) for kind in kinds for axis in (0, 1)]
    return cases


def masked_cases() -> list[Case]:
    return [Case("masked logsumexp", "logsumexp", Input("f32", IMAGES, masked=True), axes) for axes in FOUR_SETS]


def field_cases() -> list[Case]:
    """Inputs that users of the peers have reported as slow. Roughness sums the squared differences of neighbours."""
    rows = [
        ("sum", "f32", (128, 128, 128), (0,)),
        ("sum", "f32", (256, 12, 197, 7), (3,)),
        ("argmax", "f64", (2, 256, 256, 256), (0,)),
        *(("roughness", "f32", (256, 256, 256), axes) for axes in ((0,), (1,), (2,), (0, 1, 2))),
        ("sum", "f32", (1000000,), (0,)),
    ]
    cases = [Case("", kind, Input(element, shape), axes) for kind, element, shape, axes in rows]
    return [replace(case, row=str(case)) for case in cases]


_BATCH = (1, 2, 4, 8, 16, 24, 32, 64, 100, 128, 256)
_TOKENS = (50, 77, 128, 197, 257, 512, 577, 1024, 1500, 2048)
_SIDE = (7, 13, 14, 28, 32, 56, 75, 112, 149)
_CHANNELS = (16, 24, 32, 40, 64, 96, 144, 256, 512, 960, 2048)
_HEIGHT, _WIDTH = (224, 299, 375, 480, 720, 1080), (224, 299, 500, 640, 1280, 1920)
_ROWS = (10000, 60000, 100003, 581012, 1000000, 2500000)
_FLOATS = ("f32", "f32", "bf16", "f16")

#: For each family of arrays: the sizes that each axis may have, and the element types.
_FAMILIES = {
    "activations": ((_BATCH, _TOKENS, (192, 384, 768, 1024, 1280, 4096)), (*_FLOATS, "i8")),
    "attention scores": ((_BATCH, (6, 8, 12, 32), _TOKENS, _TOKENS), _FLOATS),
    "logits": ((_BATCH, (21841, 32000, 50257, 128256)), _FLOATS),
    "features, NCHW": ((_BATCH, _CHANNELS, _SIDE, _SIDE), (*_FLOATS, "i8")),
    "features, NHWC": ((_BATCH, _SIDE, _SIDE, _CHANNELS), (*_FLOATS, "ui8")),
    "images": ((_BATCH, _HEIGHT, _WIDTH, (3, 3, 4)), ("ui8", "ui8", "ui16", "f32")),
    "volumes": (((30, 64, 155, 256), (128, 240, 256), (128, 240, 256)), ("i16", "f32", "f64")),
    "tables": ((_ROWS, (2, 3, 5, 6, 10, 17, 28, 54, 100, 784)), ("f32", "f64", "i32", "i64")),
}


def random_cases(seed: int, count: int) -> list[Case]:
    """Shapes and types of the kinds met in models and images, from 2 MB to 64 MB."""
    rng = random.Random(seed)
    cases: list[Case] = []
    while len(cases) < count:
        family = list(_FAMILIES)[len(cases) % len(_FAMILIES)]
        sizes, elements = _FAMILIES[family]
        data = Input(rng.choice(elements), tuple(map(rng.choice, sizes)))
        is_float = "f" in data.element
        kinds = ["sum", "sum", "max", "min", *ARG_KINDS] + ["mean", "norm2", "var", "logsumexp"] * is_float
        kind, rank = rng.choice(kinds), len(data.shape)
        axes = tuple(sorted(rng.sample(range(rank), 1 if kind in ARG_KINDS else rng.choice([1, *range(1, rank + 1)]))))
        is_widened = data.dtype.itemsize < 4 and kind not in ("max", "min", *ARG_KINDS)
        case = Case(family, kind, data, axes, ("f32" if is_float else "i32") if is_widened else None)
        if 2e6 <= data.nbytes <= 64e6 and all(data.shape[axis] > 1 for axis in axes) and case not in cases:
            cases.append(case)
    return cases
