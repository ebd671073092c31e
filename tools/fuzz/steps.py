"""The steps that programs are made of. Each takes a float array and gives another, or None where it does not fit.

A new kind of op is a function here, with a rule in `bounds` for any JAX primitive that is new to it.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from tools.fuzz.drawing import FLOATS, Draw, like
from tools.fuzz.program import Value

Step = Callable[[Draw, Value], Value | None]

#: Each step, as many times as its weight.
STEPS: list[Step] = []

#: JAX has no gradient of the first, and `bounds` no rule for those of the others.
_NO_GRADIENT = (
    "fori_loop(0, turns",
    "jnp.sort",
    "lax.cummax",
    "lax.max",
    "lax.top_k",
    "jax.ops",
    "jnp.fmod",
    "jnp.prod",
    "lax.complex",
    "jnp.arccos",
)


def _step(weight: int) -> Callable[[Step], Step]:
    def register(step: Step) -> Step:
        STEPS.extend([step] * weight)
        return step

    return register


def is_differentiable(x: Value) -> bool:
    return not any(word in each.text for each in x.history for word in _NO_GRADIENT)


@_step(5)
def unary(draw: Draw, x: Value) -> Value:
    rounding = "jnp.exp({0})", "jnp.tanh({0})", "jax.nn.sigmoid({0})", "jnp.sin({0})", "{0} * {0}", "{0} ** 3"
    roots = "jnp.sqrt(abs({0}))", "lax.rsqrt({0} * {0} + 1)", "jnp.log(abs({0}))", "jnp.log1p(abs({0}))"
    return like(x, draw.pick(*rounding, *roots, "-{0}", "abs({0})", "jax.nn.relu({0})"))


@_step(3)
def multiply(draw: Draw, x: Value) -> Value:
    """These are cheap, so XLA computes them again for each user, and may contract them with what follows."""
    if draw.chance(0.5):
        return like(x, draw.pick("{0} / 3", "{0} / 1e-4", "{0} * 3e4", "{0} * 0.1 + 0.7"))
    return like(x, draw.pick("{0} * {1}", "{0} * {1}", "{0} * {1} + {0}"), draw.partner(x))


@_step(3)
def binary(draw: Draw, x: Value) -> Value:
    texts = "{0} + {1}", "{0} - {1}", "{0} / {1}", "jnp.maximum({0}, {1})"
    return like(x, draw.pick(*texts), draw.partner(x))


@_step(2)
def select(draw: Draw, x: Value) -> Value:
    other = draw.pick("{1}", "0", "{0} * 0.3", "-jnp.inf")
    return like(x, f"jnp.where({{0}} {draw.pick('>', '<=', '!=')} {{1}}, {{0}}, {other})", draw.partner(x))


@_step(4)
def mask(draw: Draw, x: Value) -> Value:
    """A product with a boolean, which hides what is not finite only where XLA makes it a `select`."""
    axes, axis = draw.axes(x), draw.axis(x)
    truths = draw.pick("jnp.isfinite({0})", "(~jnp.isnan({0}))", "({0} > {1})", "({0} > 0)", "(abs({0}) < 1e-3)")
    p = draw.pick(truths, truths, f"{truths}.astype({{0}}.dtype)", f"({truths} * 1.0)")
    texts = [f"{{0}} * {p}", f"{p} * {{0}}", f"{{0}} * {p} / {p}.sum({axes}, keepdims=True)"]
    texts.append(f"{{0}} * ({p} / {truths}.sum({axes}, {{0}}.dtype, keepdims=True))")
    texts.append(f"{{0}} * jax.nn.one_hot({{0}}.argmax({axis}), {x.shape[axis]}, dtype={{0}}.dtype, axis={axis})")
    texts.append(f"{{0}} * {truths}.all({axes}, keepdims=True)")
    texts.append("jnp.log({0}) * ({0} > 0)")
    text = f"({draw.pick(*texts)}).astype({{0}}.dtype)"
    return like(x, text, *([draw.partner(x)] if "{1}" in text else []))


@_step(2)
def guard(draw: Draw, x: Value) -> Value:
    """A comparison keeps a function from its pole, which holds only if both take a subnormal for the same number."""
    positive, nonzero = "jnp.where({0} > 0, {0}, 1)", "jnp.where({0} != 0, {0}, 1)"
    return like(x, draw.pick(f"jnp.log({positive})", f"lax.rsqrt({positive})", f"{{0}} / {nonzero}"))


@_step(2)
def cancelling(draw: Draw, x: Value) -> Value:
    """Pairs of ops between which a value may overflow, unless XLA's simplifier has merged them."""
    if draw.chance(0.4):
        return like(x, draw.pick("jnp.log(jnp.exp({0}))", "jnp.sqrt({0} * {0})", "jnp.exp({0}) ** 0.1"))
    texts = "jnp.exp({0}) * jnp.exp({1} - {0})", "jnp.exp({0}) / jnp.exp({0} + {1})", "jnp.log(abs({0}) ** {1})"
    return like(x, draw.pick(*texts, "{0} * 4 + ({1} - {0}) * 4"), draw.partner(x))


@_step(1)
def unfused(draw: Draw, x: Value) -> Value:
    """No kernel computes these as it reads them."""
    modulus = "abs(lax.complex({0}.astype(float), jnp.ones({0}.shape))).astype({0}.dtype)"
    return like(x, draw.pick("jnp.fmod({0}, 3)", "jnp.arccos(jnp.tanh({0}))", modulus))


@_step(2)
def reduce(draw: Draw, x: Value) -> Value | None:
    axes, kind = draw.axes(x), draw.pick("sum", "mean", "max", "min", "var", "prod")
    shape = tuple(size for axis, size in enumerate(x.shape) if axis not in axes)
    is_long_product = kind == "prod" and math.prod(x.shape) > 8 * math.prod(shape)  # so is its gradient
    text = f"jnp.prod({{0}}, {axes})" if is_long_product else f"{{0}}.{kind}({axes})"
    return Value(text, (x,), shape, x.dtype) if math.prod(shape) > 1 else None


@_step(4)
def reduce_and_use(draw: Draw, x: Value) -> Value:
    texts = "{0} - {1}", "{0} - {1}", "{0} / {1}", "{0} * {1}", "jnp.where({0} == {1}, 0, {0})", "{0} * ({0} >= {1})"
    return like(x, draw.pick(*texts), draw.reduced(x, draw.pick("sum", "mean", "max", "min", "std"), draw.axes(x)))


@_step(2)
def normalise(draw: Draw, x: Value) -> Value:
    axes = draw.axes(x)
    texts = [f"jax.nn.{name}({{0}}, {axes})" for name in ("softmax", "log_softmax")]
    texts.append(f"{{0}} - jax.nn.logsumexp({{0}}, {axes}, keepdims=True)")
    texts.append(f"{{0}} * lax.rsqrt(({{0}} * {{0}}).mean({axes}, keepdims=True) + 1e-3)")
    texts.append(f"({{0}} - {{0}}.mean({axes}, keepdims=True)) / ({{0}}.std({axes}, keepdims=True) + 1e-3)")
    return like(x, draw.pick(*texts))


@_step(3)
def rearrange(draw: Draw, x: Value) -> Value:
    axis, order = draw.axis(x), tuple(draw.random.sample(range(len(x.shape)), len(x.shape)))
    before, size, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    factor = next((n for n in (4, 3, 2) if size % n == 0), 1)
    shapes = (*before, size // factor, factor, *after), (math.prod(before) * size, *after), x.shape[::-1]
    text, shape = draw.pick(
        *((f"{{0}}.reshape{shape}", shape) for shape in shapes),
        *[(f"{{0}}.transpose{order}", tuple(x.shape[each] for each in order))] * 3,
        (f"jnp.flip({{0}}, {axis})", x.shape),
        (f"lax.slice_in_dim({{0}}, {size // 3}, {size}, axis={axis})", (*before, size - size // 3, *after)),
        (f"jnp.concatenate([{{0}}, {{0}} * 0.3], {axis})", (*before, 2 * size, *after)),
    )
    return Value(text, (x,), shape, x.dtype)


@_step(2)
def convert(draw: Draw, x: Value) -> Value | None:
    dtype = draw.pick(*FLOATS[-4:-1])
    return Value(f"{{0}}.astype(jnp.{dtype})", (x,), x.shape, dtype) if dtype != x.dtype else None


@_step(1)
def sort(draw: Draw, x: Value) -> Value:
    return like(x, f"jnp.sort({{0}}, {draw.axis(x)}, descending={draw.chance(0.3)})")


@_step(2)
def selection(draw: Draw, x: Value) -> Value:
    """The best few along the last axis, or a few places of a sorted one."""
    axis = draw.axis(x) if draw.chance(0.5) else len(x.shape) - 1
    size = x.shape[axis]
    count = min(draw.pick(1, 2, 9, 50), size)
    start = draw.pick(0, (size - count) // 2, size - count)
    text = f"lax.slice_in_dim(jnp.sort({{0}}, {axis}), {start}, {start + count}, axis={axis})"
    text = f"lax.top_k({{0}}, {count})[0]" if axis == len(x.shape) - 1 and draw.chance(0.6) else text
    return Value(text, (x,), (*x.shape[:axis], count, *x.shape[axis + 1 :]), x.dtype)


@_step(2)
def segments(draw: Draw, x: Value) -> Value:
    """Some of the ids are anywhere in their type's range, and the claim that they are sorted may be false."""
    count, seed = draw.pick(1, 3, 17, 100), draw.random.randrange(1000)
    choices = f"[*range({count})] * 4 + [-1, {count}, -2**31, 2**31 - 1, {draw.random.randrange(-(2**31), 2**31)}]"
    ids = draw.pick("{}", "np.sort({})").format(f"default_rng({seed}).choice(np.int32({choices}), {x.shape[0]})")
    text = f"jax.ops.segment_{draw.pick('sum', 'sum', 'max')}({{0}}, {ids}, {count}, {draw.chance(0.5)})"
    return Value(text, (x,), (count, *x.shape[1:]), x.dtype)


@_step(2)
def scan(draw: Draw, x: Value) -> Value:
    return like(x, f"lax.{draw.pick('cumsum', 'cumsum', 'cummax')}({{0}}, {draw.axis(x)}, {draw.chance(0.3)})")


@_step(2)
def window(draw: Draw, x: Value) -> Value | None:
    """A moving sum or maximum, or the gradient of one."""
    sizes, strides = (tuple(draw.pick(*choices) for _ in x.shape) for choices in ((1, 1, 2, 3, 5, 20), (1, 1, 1, 2)))
    padding, body = draw.pick("SAME", "VALID"), draw.pick("0.0, lax.add", "-jnp.inf, lax.max")
    rows = zip(x.shape, sizes, strides, strict=True)
    shape = tuple((n - (size if padding == "VALID" else 1)) // stride + 1 for n, size, stride in rows)
    if min(shape) < 1 or not 1 < math.prod(sizes) <= 60:
        return None
    text = f"lax.reduce_window({{0}}, {body}, {sizes}, {strides}, '{padding}')"
    if draw.chance(0.3):
        return like(x, f"jax.vjp(lambda a: {text.format('a')}, {{0}})[1]({{1}})[0]", draw.input(shape, x.dtype))
    return Value(text, (x,), shape, x.dtype)


@_step(2)
def product(draw: Draw, x: Value) -> Value | None:
    """A matrix product, or the differences of all pairs."""
    *rows, inner = x.shape
    columns = draw.pick(1, 3, 8, 33)
    if draw.chance(0.7):
        weights = draw.input((inner, columns), x.dtype)
        return Value("{0} @ {1}", (x, weights), (*rows, columns), x.dtype)
    points = draw.input((columns, inner), x.dtype)
    return Value("({0}[..., None, :] - {1}) ** 2", (x, points), (*rows, columns, inner), x.dtype)


@_step(2)
def thin_product(draw: Draw, x: Value) -> Value:
    """Over any axis of `x`: with weights that may be scaled bytes, with itself, or as a batch of small matrices."""
    axis, columns = draw.axis(x), draw.pick(1, 2, 4, 130, 1000)
    size, others = x.shape[axis], (*x.shape[:axis], *x.shape[axis + 1 :])
    if len(x.shape) == 2 and draw.chance(0.3):
        return Value(f"jnp.tensordot({{0}}, {{0}}, ({axis}, {axis}))", (x,), others * 2, x.dtype)
    if len(x.shape) > 2 and draw.chance(0.5):
        matrices = draw.input((*x.shape[:-2], x.shape[-1], draw.pick(1, 3, 6)), x.dtype)
        return Value("{0} @ {1}", (x, matrices), (*x.shape[:-1], matrices.shape[-1]), x.dtype)
    weights, columns = draw.pick("{1}", "({1} > 0.3).astype(jnp.int8) * {1}[:1]"), min(columns, 2**20 // size + 1)
    operands = x, draw.input((size, columns), x.dtype)
    return Value(f"jnp.tensordot({{0}}, {weights}, ({axis}, 0))", operands, (*others, columns), x.dtype)


@_step(3)
def convolution(draw: Draw, x: Value) -> Value | None:
    """A depthwise filter or one of few channels, in any layout, or one of its two gradients."""
    if len(x.shape) < 3:
        x = Value(f"{{0}}.reshape{(shape := (1, *x.shape, 1)[: len(x.shape) + 2])}", (x,), shape, x.dtype)
    letters = "DHW"[5 - len(x.shape) :]
    layout = draw.pick(f"N{letters}C", f"NC{letters}", "".join(draw.random.sample(f"NC{letters}", len(x.shape))))
    sizes = dict(zip(layout, x.shape, strict=True))
    groups = sizes["C"] if sizes["C"] > 4 or draw.chance(0.5) else 1
    choices = (1, 2, 3, 3, 5, 9), (1, 1, 1, 2), (1, 1, 1, 2), (1, 1, 1, 2)
    window, strides, bases, dilations = (tuple(draw.pick(*each) for _ in letters) for each in choices)
    padding = [(draw.pick(0, 1, 2, 4), draw.pick(0, 1, 2, 4)) for _ in letters]
    weights = draw.input((groups * draw.pick(1, 1, 2), sizes["C"] // groups, *window), x.dtype)
    for letter, *row, pair in zip(letters, window, strides, bases, dilations, padding, strict=True):
        size, stride, base, dilation = row
        sizes[letter] = ((sizes[letter] - 1) * base + sum(pair) - (size - 1) * dilation) // stride + 1
    shape = tuple(map((sizes | {"C": weights.shape[0]}).get, layout))
    if min(shape) < 1 or math.prod(window) > 50:
        return None
    numbers = layout, f"OI{letters}", layout
    text = f"lax.conv_general_dilated({{}}, {{}}, {strides}, {padding}, {bases}, {dilations}, {numbers}, {groups})"
    if draw.chance(0.6):
        return Value(text.format("{0}", "{1}"), (x, weights), shape, x.dtype)
    side, operands = draw.pick(0, 1), (x, weights, draw.input(shape, x.dtype))
    text = f"jax.vjp(lambda a, b: {text.format('a', 'b')}, {{0}}, {{1}})[1]({{2}})[{side}]"
    return Value(text, operands, operands[side].shape, x.dtype)


@_step(2)
def gradient(draw: Draw, x: Value) -> Value | None:
    by, axes = draw.source_of(x), draw.axes(x)
    if by is x or not is_differentiable(x):
        return None
    loss = draw.pick(f"{{f}}(a).max({axes})", f"{{f}}(a).min({axes})", "jnp.tanh({f}(a))")
    return like(by, f"jax.grad(lambda a: {loss}.sum())({{0}})", x)


@_step(1)
def call(draw: Draw, x: Value) -> Value | None:
    return draw.called(x, draw.source_of(x)) if x.operands else None


@_step(1)
def loop(draw: Draw, x: Value) -> Value | None:
    start = draw.source_of(x)
    if start is x or (start.shape, start.dtype) != (x.shape, x.dtype):
        return None
    return like(start, f"lax.fori_loop(0, {draw.pick('turns', '2')}, lambda _, a: {{f}}(a), {{0}})", x)


@_step(1)
def position(draw: Draw, x: Value) -> Value:
    return like(x, "{0} + {1}", draw.reduced(x, draw.pick("argmax", "argmin"), (draw.axis(x),)))
