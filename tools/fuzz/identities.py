"""What must hold of any float array `y`, however it was rounded, if all its users see the same bits.

A row gives the expression of a tuple, its operands, and what holds of it. The last step of a test is mostly left to the
host, so that `y` has a user which is not reduced.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import ml_dtypes

from tools.fuzz.drawing import Draw, length, like
from tools.fuzz.program import Output, Shape, Value

Row = tuple[str, tuple[Value, ...], str]
Identity = Callable[[Draw, Value, Shape], Row]

IDENTITIES: list[Identity] = []


def _identity(row: Identity) -> Identity:
    IDENTITIES.append(row)
    return row


#: These hold even where `jax.jit` breaks them, whichever engine runs the reduction.
PROMISES = ("product_comes_back",)


def draw_identity(draw: Draw, y: Value) -> Output:
    identity = draw.pick(*IDENTITIES)
    text, operands, holds = identity(draw, y, draw.axes(y))
    value = Value(text, operands, (), "tuple", is_fixed=True)
    if draw.chance(0.2):
        value = draw.called(value, draw.source_of(y))
    return Output(value, identity.__name__, holds)


def _reduced(draw: Draw, y: Value, kind: str, axes: Shape) -> Value:
    """The reduction, at times through a transpose or in a call."""
    result = draw.reduced(y, kind, axes)
    if draw.chance(0.15):
        mirrored = tuple(len(y.shape) - 1 - axis for axis in axes)
        result = replace(result, text=f"{{0}}.T.{kind}({mirrored}, keepdims=True).T")
    result = replace(result, is_fixed=True)
    return draw.called(result, y) if draw.chance(0.1) else result


def _stored(y: Value) -> Value:
    """The same array, which XLA can neither compute twice nor merge with its users."""
    return replace(like(y, "lax.optimization_barrier({0})"), is_fixed=True)


def _tiny(y: Value) -> str:
    """Below this, XLA takes a number for zero. It computes on f16 in f32."""
    return repr(float(ml_dtypes.finfo("float64" if y.dtype == "float64" else "float32").tiny))


def _same(a: str, b: str, y: Value) -> str:
    return f"({a} == {b}) | np.isnan({a}) & np.isnan({b}) | (np.maximum(abs({a}), abs({b})) < {_tiny(y)})"


def _slack(y: Value, axes: Shape) -> str:
    """For a sum of shares: their rounding, their underflow and the error of their total."""
    limits = ml_dtypes.finfo(y.dtype)
    wide = min(float(limits.eps), 2.0**-23)
    return f"{4 * float(limits.eps) + 64 * wide + length(y, axes) * float(limits.smallest_subnormal):.1e}"


@_identity
def gap_to_maximum(draw: Draw, y: Value, axes: Shape) -> Row:
    gaps = draw.pick("{0} - {1}", f"({{0}} - {{1}}).max({axes}, keepdims=True)")
    holds = f"(r[0].max({axes}, keepdims=True) == 0) | ~np.isfinite(r[1])"
    return f"{gaps}, {{1}}", (y, _reduced(draw, y, "max", axes)), holds


@_identity
def root_above_minimum(draw: Draw, y: Value, axes: Shape) -> Row:
    return "jnp.sqrt({0} - {1}), {1}", (y, _reduced(draw, y, "min", axes)), "(r[0] >= 0) | ~np.isfinite(r[1])"


@_identity
def maximum_is_met(draw: Draw, y: Value, axes: Shape) -> Row:
    meets = draw.pick("{0} == {1}", "jnp.where({0} < {1}, 0.0, 1.0)", f"({{0}} == {{1}}).sum({axes}, keepdims=True)")
    return f"{meets}, {{1}}", (y, _reduced(draw, y, "max", axes)), f"r[0].any({axes}, keepdims=True) | np.isnan(r[1])"


@_identity
def maximum_of_result(draw: Draw, y: Value, axes: Shape) -> Row:
    return "{0}, {1}", (y, _reduced(draw, y, "max", axes)), _same(f"r[0].max({axes}, keepdims=True)", "r[1]", y)


@_identity
def maximum_sorts_last(draw: Draw, y: Value, axes: Shape) -> Row:
    last = f"r[0].take([-1], {axes[0]})"
    return f"jnp.sort({{0}}, {axes[0]}), {{1}}", (y, _reduced(draw, y, "max", axes[:1])), _same(last, "r[1]", y)


@_identity
def order_is_that_of_numpy(draw: Draw, y: Value, axes: Shape) -> Row:
    """By one key or two, in either direction."""
    axis, tiny = axes[0], _tiny(y)
    flushed = f"np.where(abs(r[0]) < {tiny}, 0, r[0]).astype('f8')"
    ours, numpys = draw.pick(
        (f"jnp.argsort({{0}}, {axis})", f"np.argsort({flushed}, {axis}, kind='stable')"),
        (f"jnp.argsort({{0}}, {axis}, descending=True)", f"np.lexsort((-{flushed}, ~np.isnan({flushed})), {axis})"),
        (f"jnp.lexsort(({{0}}, jnp.abs({{0}}) > 1), {axis})", f"np.lexsort(({flushed}, abs({flushed}) > 1), {axis})"),
    )
    return f"{{0}}, {ours}", (_stored(y),), f"r[1] == {numpys}"


@_identity
def argmax_finds_maximum(draw: Draw, y: Value, axes: Shape) -> Row:
    found = f"jnp.take_along_axis({{0}}, {{0}}.argmax({axes[0]}, keepdims=True), {axes[0]})"
    return f"{found}, {{1}}", (y, _reduced(draw, y, "max", axes[:1])), _same("r[0]", "r[1]", y)


@_identity
def two_ways_to_maximum(draw: Draw, y: Value, axes: Shape) -> Row:
    operands = _reduced(draw, y, "max", axes), _reduced(draw, y, "max", draw.axes(y))
    return "{0}, {1}", operands, _same("r[0].max()", "r[1].max()", y)


@_identity
def count_of_mask(draw: Draw, y: Value, axes: Shape) -> Row:
    mask = Value("{0} >= {1}", (y, _reduced(draw, y, draw.pick("mean", "max"), axes)), y.shape, "bool", is_fixed=True)
    return f"{{0}}, {{0}}.sum({axes})", (mask,), f"r[0].sum({axes}) == r[1]"


@_identity
def shares_sum_to_one(draw: Draw, y: Value, axes: Shape) -> Row:
    terms = replace(like(y, draw.pick("jnp.exp({0})", "abs({0})", "{0} * {0}")), is_fixed=True)
    # XLA may multiply by the reciprocal, so that must be a normal number too.
    least = float(ml_dtypes.finfo(y.dtype).tiny)
    is_normal = f"(r[1] >= {least!r}) & (r[1] <= {1 / least!r})"
    holds = f"(abs(r[0].sum({axes}, np.longdouble, keepdims=True) - 1) < {_slack(y, axes)}) | ~({is_normal})"
    return "{0} / {1}, {1}", (terms, _reduced(draw, terms, "sum", axes)), holds


@_identity
def softmax_sums_to_one(draw: Draw, y: Value, axes: Shape) -> Row:
    holds = f"(abs(r[0].sum({axes}, np.longdouble) - 1) < {_slack(y, axes)}) | ~np.isfinite(r[1])"
    return f"jax.nn.softmax({{0}}, {axes}), {{0}}.max({axes})", (y,), holds


@_identity
def log_softmax_is_not_positive(draw: Draw, y: Value, axes: Shape) -> Row:
    return f"jax.nn.log_softmax({{0}}, {axes}),", (y,), "~(r[0] > 0)"


@_identity
def gradient_of_maximum(draw: Draw, y: Value, axes: Shape) -> Row:
    holds = f"(abs(r[0].sum({axes}, np.longdouble) - 1) < {_slack(y, axes)}) | np.isnan(r[1])"
    return f"jax.grad(lambda a: a.max({axes}).sum())({{0}}), {{0}}.max({axes})", (y,), holds


@_identity
def subnormals_count_as_zeros(draw: Draw, y: Value, axes: Shape) -> Row:
    holds = f"(~(abs(r[1]) < {_tiny(y)})).sum({axes}) == r[0]"
    return f"jnp.count_nonzero({{0}}, {axes}), {{0}}", (_stored(y),), holds


@_identity
def guard_keeps_from_the_pole(draw: Draw, y: Value, axes: Shape) -> Row:
    shares = replace(like(y, draw.pick("{0}", "jnp.exp({0})", f"jax.nn.softmax({{0}}, {axes})")), is_fixed=True)
    return f"jnp.log(jnp.where({{0}} > 0, {{0}}, 1)).min({axes}),", (shares,), "r[0] > -1000"


@_identity
def masked_terms_do_not_count(draw: Draw, y: Value, axes: Shape) -> Row:
    kind = draw.pick(f"sum({axes})", f"max({axes})", f"cumsum({axes[0]})")
    holds = f"(r[0] >= 0) & (r[0] <= {length(y, axes) * 1.01})"
    return f"(jnp.sqrt({{0}}) * (({{0}} > 0) & ({{0}} < 1))).astype(float).{kind},", (y,), holds


@_identity
def picked_function_has_the_bits_of_xla(draw: Draw, y: Value, axes: Shape) -> Row:
    """Another program, which has no reduction, computes the function again."""
    function = draw.pick("jnp.tanh", "jnp.exp", "jnp.sin", "jnp.expm1", "jax.nn.sigmoid")
    again = f"np.asarray(jax.jit({function})(r[1].astype(jnp.{y.dtype})), float).max({axes})"
    return f"{function}({{0}}).max({axes}), {{0}}", (_stored(y),), _same("r[0]", again, y)


@_identity
def product_comes_back(draw: Draw, y: Value, axes: Shape) -> Row:
    factors = _stored(replace(like(y, "jnp.where({0} > 0, 4096, 0.25).astype({0}.dtype)"), is_fixed=True))
    both = draw.pick(f"jnp.concatenate([{{0}}, 1 / {{0}}], {axes[0]})", "jnp.stack([{0}, 1 / {0}], -1)")
    return f"{both}.prod({(*axes, -1) if 'stack' in both else axes}),", (factors,), "r[0] == 1"
