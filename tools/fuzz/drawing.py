"""The choices that go into one program: inputs, operands, axes and surroundings."""

from __future__ import annotations

import math
import random
from dataclasses import dataclass, field, replace

import ml_dtypes

from tools.fuzz.program import Shape, Value

FLOATS = ("float32",) * 7 + ("bfloat16", "float16", "float64")

#: In elements. Only the values that a program computes may be larger.
LARGEST_INPUT = 1 << 22

ORDINARY = "{rng}.normal(size={shape})"
#: `tiny` is the smallest normal number of the type, and `huge` the largest.
EDGES = (
    "{rng}.normal(size={shape}) + 1000",
    "{rng}.normal(size={shape}) * {huge:.3g} ** 0.15",
    "{rng}.integers(-3, 4, {shape})",
    "{rng}.uniform(-1, 1, {shape}) * {huge:.3g}",
    "{rng}.normal(size={shape}) * {tiny:.3g}",
    "{rng}.normal(size={shape}) * {tiny:.3g} ** 0.5",
    "{rng}.normal(size={shape}) * 2 + np.log({tiny:.3g})",
    "{rng}.choice([0.1, -0.0, 0.0, 3, np.inf, -np.inf, np.nan], {shape}, p=[0.3, 0.2, 0.2, 0.27, 0.01, 0.01, 0.01])",
    "np.where({rng}.random({shape}) < 0.3, -np.inf, {rng}.normal(size={shape}))",
    "{rng}.uniform(-1, 1, {shape}) * 5 * np.log({huge:.3g})",
)

#: Ways to say `{f}({0})`.
CALLS = (
    "jax.jit({f})({0})",
    "jax.checkpoint({f})({0})",
    "lax.cond(turns > 0, {f}, lambda a: jax.tree.map(jnp.zeros_like, {f}(a)), {0})",
    "jax.tree.map(lambda a: a[1], lax.scan(lambda c, _: (c, {f}({0})), 0, length=2)[1])",
    "jax.tree.map(lambda a: a[0], lax.scan(lambda c, _: (-c, {f}(c)), {0}, length=2)[1])",
)


@dataclass
class Draw:
    """A program in the making. `values` are the float arrays that it has so far."""

    random: random.Random
    devices: int = 1
    values: list[Value] = field(default_factory=list)

    def pick(self, *choices):
        return self.random.choice(choices)

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def data(self, shape: Shape, dtype: str, kind: str = ORDINARY) -> str:
        limits, rng = ml_dtypes.finfo(dtype), f"default_rng({self.random.randrange(1000)})"
        return kind.format(rng=rng, shape=shape, tiny=float(limits.tiny), huge=0.99 * float(limits.max))

    def input(self, shape: Shape, dtype: str) -> Value:
        even = [axis for axis, size in enumerate(shape) if self.devices > 1 and size % self.devices == 0]
        return Value(self.data(shape, dtype), (), shape, dtype, sharded_axis=self.pick(*even, *even, None))

    def recent(self) -> Value:
        """Mostly the newest value, so that programs are deep and yet share values."""
        return self.values[-1] if self.chance(0.65) else self.pick(*self.values)

    def partner(self, x: Value) -> Value:
        """A value of the type of `x` that broadcasts to its shape: an old one, or a new input."""
        fitting = [v for v in self.values if v is not x and v.dtype == x.dtype and _fits(v.shape, x.shape)]
        if fitting and self.chance(0.6):
            return self.pick(*fitting)
        return self.input(self.pick(x.shape, x.shape[-1:], kept(x.shape, self.axes(x))), x.dtype)

    def axis(self, x: Value) -> int:
        return self.pick(*[axis for axis, size in enumerate(x.shape) if size > 1] or [0])

    def axes(self, x: Value) -> Shape:
        return tuple(sorted({self.axis(x) for _ in range(self.pick(1, 1, 1, 2, 3))}))

    def reduced(self, x: Value, kind: str, axes: Shape) -> Value:
        """A position along one axis has the type of `x` too."""
        text = f"{{0}}.{kind}({axes}, keepdims=True)"
        if kind.startswith("arg"):
            text = f"{{0}}.{kind}({axes[0]}, keepdims=True).astype({{0}}.dtype)"
        return Value(text, (x,), kept(x.shape, axes), x.dtype)

    def source_of(self, x: Value) -> Value:
        """A float array that `x` is computed from."""
        return self.pick(*[each for each in x.history[:-1] if each in self.values or not each.operands] or [x])

    def called(self, x: Value, parameter: Value) -> Value:
        """The same as `x`, with the steps from `parameter` on inside a call, a branch or a loop."""
        return replace(x, text=self.pick(*CALLS), operands=(parameter, x))


def like(x: Value, text: str, *others: Value) -> Value:
    """An expression of `x` and `others` that has the shape and type of `x`."""
    return Value(text, (x, *others), x.shape, x.dtype)


def kept(shape: Shape, axes: Shape) -> Shape:
    return tuple(1 if axis in axes else size for axis, size in enumerate(shape))


def length(x: Value, axes: Shape) -> int:
    return math.prod(x.shape[axis] for axis in axes)


def _fits(shape: Shape, whole: Shape) -> bool:
    return len(shape) <= len(whole) and all(n in (1, m) for n, m in zip(shape[::-1], whole[::-1], strict=False))
