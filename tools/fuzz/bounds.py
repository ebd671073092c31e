"""The oracle for results: interval arithmetic in f64 over a jaxpr.

An interval holds whatever a correct engine may give: with or without a fused multiply-add, a wider intermediate type, a
reciprocal for a division or a flushed subnormal, and in any order of a sum. NaN bounds allow anything.

Intervals alone would not know that `y - y.max()` is exactly 0 at the maximum. So each element also has a tag, which
says which rounded value it is. Moving an element keeps its tag, and a reduction that picks it negates the tag.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import ml_dtypes
import numpy as np
from jax.extend.core import Literal, subjaxprs
from numpy.lib.stride_tricks import sliding_window_view

#: A blocked sum rounds at most this many times in a row.
_ROUNDINGS_OF_A_SUM = 64
_SHORT_WINDOW = 16


class Bounds(NamedTuple):
    low: Any
    high: Any
    #: 0 where an element has none.
    tag: Any = 0

    def moved(self, move: Callable[[Any], Any]) -> Bounds:
        return Bounds(*(move(np.broadcast_to(part, np.shape(self.low))) for part in self))

    @property
    def magnitude(self) -> Any:
        return np.maximum(abs(self.low), abs(self.high))

    def excludes(self, actual: Any) -> Any:
        return ~((self.low <= actual) & (actual <= self.high) | np.isnan(self.low))


_ONE = Bounds(1.0, 1.0)


def evaluate(closed: Any, arguments: Sequence[Any], *, tags: bool = True) -> list[Bounds]:
    """The bounds of the results. Without `tags`, each user of a value may see other bits."""
    blocks = itertools.count(1, 2**32)

    def finish(x: Bounds, aval: Any) -> Bounds:
        low, high, tag = (np.broadcast_to(part, aval.shape) for part in x)
        unknown = np.isnan(low) | np.isnan(high)
        if jnp.issubdtype(aval.dtype, jnp.floating):
            tiny = float(ml_dtypes.finfo(_accumulator(aval.dtype)).tiny)
            low, high = np.where((low > 0) & (low < tiny), 0, low), np.where((high < 0) & (high > -tiny), 0, high)
        fresh = next(blocks) + np.arange(low.size).reshape(low.shape) if tags else 0
        return Bounds(np.where(unknown, np.nan, low), np.where(unknown, np.nan, high), np.where(tag, tag, fresh))

    def given(array: Any, aval: Any) -> Bounds:
        return finish(Bounds(*[np.asarray(array, aval.dtype).astype(np.float64)] * 2), aval)

    def run(jaxpr: Any, operands: Sequence[Bounds]) -> list[Bounds]:
        known = dict(zip([*jaxpr.constvars, *jaxpr.invars], operands, strict=True))

        def read(atoms: Sequence[Any]) -> list[Bounds]:
            return [given(atom.val, atom.aval) if isinstance(atom, Literal) else known[atom] for atom in atoms]

        for equation in jaxpr.eqns:
            name, avals = equation.primitive.name, [each.aval for each in equation.outvars]
            if name in _CALLS:
                (inner,) = subjaxprs(jaxpr.replace(eqns=[equation]))
                results = run(inner, read(equation.invars))
            else:
                found = RULES[name](*read(equation.invars), **{**equation.params, "dtype": avals[0].dtype})
                results = list(map(finish, [found] if isinstance(found, Bounds) else found, avals))
            known.update(zip(equation.outvars, results, strict=True))
        return read(jaxpr.outvars)

    with np.errstate(all="ignore"):
        avals = [each.aval for each in (*closed.jaxpr.constvars, *closed.jaxpr.invars)]
        return run(closed.jaxpr, list(map(given, [*closed.consts, *arguments], avals)))


def _accumulator(dtype: Any) -> Any:
    return np.float64 if dtype == np.float64 else np.float32


def _epsilon(dtype: Any) -> float:
    return float(ml_dtypes.finfo(_accumulator(dtype)).eps)


def _rounded(low: Any, high: Any, dtype: Any, ulps: float = 0) -> Bounds:
    """After an error of `ulps` in f32 or f64, and a rounding to the type. Neither changes a sign."""
    if not jnp.issubdtype(dtype, jnp.floating):
        return Bounds(low, high)
    limits = ml_dtypes.finfo(dtype)
    relative = float(limits.eps) + (ulps + 1) * _epsilon(dtype)
    absolute = float(limits.smallest_subnormal if dtype == np.float16 else limits.tiny)
    is_exact = (low == high) & np.isinf(low) & (dtype != np.float64)
    if ulps == 0 and dtype != np.float64:
        is_exact = (low == high) & (np.asarray(low).astype(dtype).astype(np.float64) == low)
    below, above = low - relative * abs(low) - absolute, high + relative * abs(high) + absolute
    below, above = np.where(low >= 0, np.maximum(below, 0), below), np.where(high <= 0, np.minimum(above, 0), above)
    below = np.where(np.maximum(-below, above) < float(limits.max), below, np.nan)
    return Bounds(np.where(is_exact, low, below), np.where(is_exact, high, above))


def _unless(condition: Any, x: Bounds) -> Bounds:
    return Bounds(np.where(condition, np.nan, x.low), x.high, x.tag)


def _corners(function: Any, x: Bounds, y: Bounds) -> tuple[Any, Any]:
    corners = [function(a, b) for a in x[:2] for b in y[:2]]
    return functools.reduce(np.minimum, corners), functools.reduce(np.maximum, corners)


def _are_one(x: Bounds, y: Bounds) -> Any:
    """Where they are the same finite value, and a reduction has had it."""
    return (abs(x.tag) == abs(y.tag)) & (np.minimum(x.tag, y.tag) < 0) & np.isfinite(x.magnitude)


def _negate(x: Bounds, **_: Any) -> Bounds:
    return Bounds(-x.high, -x.low)


def _absolute(x: Bounds, **_: Any) -> Bounds:
    return Bounds(np.maximum(np.maximum(x.low, -x.high), 0), x.magnitude)


def _add(x: Bounds, y: Bounds, dtype: Any, **_: Any) -> Bounds:
    return _rounded(x.low + y.low, x.high + y.high, dtype)


def _difference(x: Bounds, y: Bounds) -> tuple[Any, Any]:
    same = _are_one(x, y)
    return np.where(same, 0, x.low - y.high), np.where(same, 0, x.high - y.low)


def _multiply(x: Bounds, y: Bounds, dtype: Any, **_: Any) -> Bounds:
    return _rounded(*_corners(np.multiply, x, y), dtype)


def _divide(x: Bounds, y: Bounds, dtype: Any, **_: Any) -> Bounds:
    limits = ml_dtypes.finfo(dtype)
    has_reciprocal = (_absolute(y).low >= float(limits.tiny)) & (y.magnitude <= 1 / float(limits.tiny))
    low, high = _corners(np.divide, x, y)
    return _unless(~has_reciprocal, _rounded(low, high, dtype, 1 + float(limits.eps) / _epsilon(dtype)))


def _monotone(function: Any, ulps: float = 8) -> Any:
    def rule(x: Bounds, dtype: Any, **_: Any) -> Bounds:
        ends = function(x.low), function(x.high)
        return _rounded(np.minimum(*ends), np.maximum(*ends), dtype, ulps)

    return rule


def _cancellable(low: Any, high: Any, of_finite: Any, dtype: Any) -> Bounds:
    """The next op may undo an exponential or a power, so an overflow or an underflow to 0 is never certain."""
    high = np.where(of_finite, np.maximum(high, np.finfo(np.float64).tiny), high)
    return _unless(of_finite & np.isinf(high), _rounded(low, high, dtype, 8))


def _exponential(x: Bounds, dtype: Any, **_: Any) -> Bounds:
    """A product of two exponentials may be taken as one, of a rounded sum."""
    slack = np.nan_to_num(_epsilon(dtype) * x.magnitude, posinf=0)
    return _cancellable(np.exp(x.low - slack), np.exp(x.high + slack), np.isfinite(x.magnitude), dtype)


def _real_power(x: Bounds, y: Bounds, dtype: Any, **_: Any) -> Bounds:
    return _unless(~(x.low > 0), _cancellable(*_corners(np.power, x, y), np.isfinite(x.magnitude + y.magnitude), dtype))


def _remainder(x: Bounds, y: Bounds, **_: Any) -> Bounds:
    """By a positive constant."""
    low, high = np.fmod(x.low, y.low), np.fmod(x.high, y.low)
    wraps = (x.high - x.low >= y.low) | (low > high)
    return _unless(np.isinf(x.magnitude), Bounds(np.where(wraps, -y.low, low), np.where(wraps, y.low, high)))


def _modulus(x: Bounds, y: Bounds, dtype: Any, **_: Any) -> Bounds:
    """It stands for the complex number, of which programs take only the `abs`."""
    return _rounded(*_corners(np.hypot, _absolute(x), _absolute(y)), ml_dtypes.finfo(dtype).dtype, 8)


def _iota(shape: Any, dimension: int, **_: Any) -> Bounds:
    return Bounds(*[np.indices(shape, np.float64, sparse=True)[dimension]] * 2)


def _logistic(x: Bounds, dtype: Any, **_: Any) -> Bounds:
    """JAX lowers it to these steps, each rounded to the type."""
    return _divide(_ONE, _add(_ONE, _monotone(np.exp)(_negate(x), dtype), dtype), dtype)


def _wave(function: Any) -> Any:
    def rule(x: Bounds, dtype: Any, **_: Any) -> Bounds:
        middle, width = function(x.low), x.high - x.low
        return _rounded(middle - width, middle + width, dtype, 8)

    return rule


def _power(x: Bounds, y: int, dtype: Any, **_: Any) -> Bounds:
    base = x if y % 2 else _absolute(x)
    power = functools.reduce(lambda a, b: _multiply(a, b, dtype), [base] * abs(y), _ONE)
    return power if y >= 0 else _divide(_ONE, power, dtype)


def _truth(surely: Any, surely_not: Any) -> Bounds:
    return Bounds(1.0 * surely, 1.0 - surely_not)


def _less(x: Bounds, y: Bounds, **_: Any) -> Bounds:
    return _truth(x.high < y.low, (x.low >= y.high) | _are_one(x, y))


def _equal(x: Bounds, y: Bounds, **_: Any) -> Bounds:
    return _truth((x.low == y.high) & (x.high == y.low) | _are_one(x, y), (x.high < y.low) | (y.high < x.low))


def _not(x: Bounds, **_: Any) -> Bounds:
    return Bounds(1 - x.high, 1 - x.low)


def _picked(tag: Any) -> Any:
    return np.minimum(tag, 0)


def _select(which: Bounds, no: Bounds, yes: Bounds, **_: Any) -> Bounds:
    either = np.minimum(no.low, yes.low), np.maximum(no.high, yes.high), 0
    cases = zip(no, yes, either, strict=True)
    low, high, tag = (np.where(which.high == 0, a, np.where(which.low == 1, b, c)) for a, b, c in cases)
    return Bounds(low, high, _picked(tag))


def _extremum(function: Any) -> Any:
    def rule(x: Bounds, y: Bounds, **_: Any) -> Bounds:
        tag = _select(_less(x, y) if function is np.maximum else _less(y, x), x, y).tag
        return Bounds(function(x.low, y.low), function(x.high, y.high), tag)

    return rule


def _in_rows(x: Bounds, axes: Sequence[int]) -> Bounds:
    """With `axes` as one last axis."""
    shape = [size for axis, size in enumerate(x.low.shape) if axis not in axes]
    return x.moved(lambda part: np.moveaxis(part, axes, range(-len(axes), 0)).reshape(*shape, -1))


def _contenders(rows: Bounds) -> Any:
    """Which elements of each row may be its maximum."""
    return ~(rows.high < rows.low.max(-1, keepdims=True))


def _reduce_max(x: Bounds, axes: Sequence[int], **_: Any) -> Bounds:
    rows = _in_rows(x, axes)
    may_win = _contenders(rows)
    tag = np.where(may_win.sum(-1) == 1, -(abs(rows.tag) * may_win).sum(-1), 0)
    return Bounds(rows.low.max(-1), rows.high.max(-1), tag)


def _mirrored(x: Bounds) -> Bounds:
    return Bounds(-x.high, -x.low, x.tag)


def _argmax(x: Bounds, axes: Sequence[int], **_: Any) -> Bounds:
    rows = _in_rows(x, axes)
    may_win = _contenders(rows)
    first, last = may_win.argmax(-1), may_win.shape[-1] - 1 - may_win[..., ::-1].argmax(-1)
    is_a_tie = ((rows.low == rows.high) | ~may_win).all(-1) & ~np.isnan(rows.low).any(-1)
    return Bounds(1.0 * first, 1.0 * np.where(is_a_tie, first, last))


def _total(low: Any, high: Any, magnitude: Any, roundings: int, dtype: Any) -> Bounds:
    if not jnp.issubdtype(dtype, jnp.floating):
        return Bounds(low, high)
    limits = ml_dtypes.finfo(_accumulator(dtype))
    error = roundings * (float(limits.eps) * magnitude + float(limits.tiny) * (magnitude > 0))
    return _unless(magnitude + error >= float(limits.max), _rounded(low - error, high + error, dtype, 1))


def _reduce_sum(x: Bounds, axes: Sequence[int], dtype: Any, **_: Any) -> Bounds:
    rows = _in_rows(x, axes)
    roundings = min(rows.low.shape[-1], _ROUNDINGS_OF_A_SUM)
    return _total(rows.low.sum(-1), rows.high.sum(-1), rows.magnitude.sum(-1), roundings, dtype)


def _reduce_prod(x: Bounds, axes: Sequence[int], dtype: Any, **_: Any) -> Bounds:
    """A product neither overflows nor underflows on the way, so it is bounded by sums of logarithms."""
    rows = _in_rows(x, axes)
    logarithms = [np.log(part.astype(np.longdouble)) for part in _absolute(rows)[:2]]
    least, most = (np.exp(each.sum(-1)).astype(np.float64) for each in logarithms)
    error = np.finfo(np.longdouble).eps * np.nan_to_num(abs(logarithms[1]), posinf=0).sum(-1).max(initial=0)
    least = np.where(((rows.low < 0) & (rows.high > 0)).any(-1), -most, least)
    is_negative = (rows.low < 0).sum(-1) % 2 == 1
    low, high = np.where(is_negative, -most, least), np.where(is_negative, -least, most)
    return _rounded(low, high, dtype, rows.low.shape[-1] + 8 * float(error) / _epsilon(dtype))


def _window_sum(low: Any, high: Any, magnitude: Any, size: int, dtype: Any) -> Bounds:
    """A short window rounds to its own type at each step."""
    limits = ml_dtypes.finfo(dtype)
    if size > _SHORT_WINDOW:
        return _total(low, high, magnitude, min(size, _ROUNDINGS_OF_A_SUM), dtype)
    error = size * (float(limits.eps) * magnitude + float(limits.smallest_subnormal) * (magnitude > 0))
    return _unless(magnitude + error >= float(limits.max), _total(low - error, high + error, magnitude, size, dtype))


def _running(ufunc: Any, x: Any, axis: int, reverse: bool) -> Any:
    return np.flip(ufunc.accumulate(np.flip(x, axis), axis), axis) if reverse else ufunc.accumulate(x, axis)


def _cumsum(x: Bounds, axis: int, reverse: bool, dtype: Any, **_: Any) -> Bounds:
    low, high, magnitude = (_running(np.add, part, axis, reverse) for part in (x.low, x.high, x.magnitude))
    return _window_sum(low, high, magnitude, low.shape[axis], dtype)


def _windows(x: Any, fill: float, window_dimensions: Any, window_strides: Any, padding: Any, **_: Any) -> Any:
    """With each window as one last axis."""
    view = sliding_window_view(np.pad(x, padding, constant_values=fill), window_dimensions)
    view = view[tuple(slice(None, None, stride) for stride in window_strides)]
    return view.reshape(*view.shape[: x.ndim], -1)


def _reduce_window_sum(x: Bounds, dtype: Any, base_dilation: Any, **rest: Any) -> Bounds:
    holes = [(0, 0, each - 1) for each in base_dilation]
    rows = [_windows(_pad(part, 0.0, holes), 0, **rest) for part in (x.low, x.high, x.magnitude)]
    return _window_sum(rows[0].sum(-1), rows[1].sum(-1), rows[2].sum(-1), rows[0].shape[-1], dtype)


def _select_and_scatter_add(source: Bounds, x: Bounds, dtype: Any, **rest: Any) -> Bounds:
    """A window's gradient goes to the first of its greatest elements, or may go to any that contends."""
    rows = Bounds(_windows(x.low, -np.inf, **rest), _windows(x.high, -np.inf, **rest))
    places = _windows(np.arange(x.low.size).reshape(x.low.shape), x.low.size, **rest)
    first, last = (end[..., None] for end in _argmax(rows, [x.low.ndim])[:2])
    is_unknown, taps = np.isnan(rows.low).any(-1, keepdims=True), np.arange(places.shape[-1])
    may_win = is_unknown | (_contenders(rows) & (first <= taps) & (taps <= last))
    is_sure = (first == last) & ~is_unknown

    def total(part: Any, bound: Any) -> Any:
        terms = np.where(may_win, np.where(is_sure, part[..., None], bound(part[..., None], 0)), 0)
        return np.bincount(places.ravel(), terms.ravel(), x.low.size + 1)[:-1].reshape(x.low.shape)

    ends = total(source.low, np.minimum), total(source.high, np.maximum), total(source.magnitude, np.maximum)
    return _window_sum(*ends, min(len(taps), _SHORT_WINDOW), dtype)


def _sums_of_products(sums: Callable[[Any, Any], Any], x: Bounds, y: Bounds, terms: int, dtype: Any) -> Bounds:
    middle, magnitude = sums(x.low, y.low), sums(x.magnitude, y.magnitude)
    spread = sums(x.high - x.low, y.magnitude) + sums(x.magnitude, y.high - y.low)
    return _total(middle - spread, middle + spread, magnitude, terms + 1, dtype)


def _dot(x: Bounds, y: Bounds, dimension_numbers: Any, dtype: Any, **_: Any) -> Bounds:
    (summed, batch), left = dimension_numbers, list(range(x.low.ndim))
    shared = dict(zip((*summed[1], *batch[1]), (*summed[0], *batch[0]), strict=True))
    right = [shared.get(axis, len(left) + axis) for axis in range(y.low.ndim)]
    result = [*batch[0], *(label for label in left + right if label not in shared.values())]
    terms = math.prod(x.low.shape[axis] for axis in summed[0])
    return _sums_of_products(lambda a, b: np.einsum(a, left, b, right, result), x, y, terms, dtype)


def _convolution(x: Bounds, y: Bounds, dimension_numbers: Any, dtype: Any, **given: Any) -> Bounds:
    image_axes, kernel_axes, result_axes = dimension_numbers
    by_batch, by_feature = given["batch_group_count"], given["feature_group_count"]
    edges = [(0, 0, 0)] * 2 + [(*p, n - 1) for p, n in zip(given["padding"], given["lhs_dilation"], strict=True)]

    def sums(image: Any, kernel: Any) -> Any:
        image, kernel = _pad(image.transpose(image_axes), 0.0, edges), kernel.transpose(kernel_axes)
        reaches = [(size - 1) * step + 1 for size, step in zip(kernel.shape[2:], given["rhs_dilation"], strict=True)]
        steps = (slice(None, None, step) for step in (*given["window_strides"], *given["rhs_dilation"]))
        windows = sliding_window_view(image, reaches, tuple(range(2, image.ndim)))[:, :, *steps]
        groups = (part for each in np.split(windows, by_batch) for part in np.split(each, by_feature, 1))
        axes = [1, *range(image.ndim, windows.ndim)], list(range(1, kernel.ndim))
        pairs = zip(groups, np.split(kernel, by_batch * by_feature), strict=True)
        total = np.moveaxis(np.concatenate([np.tensordot(*pair, axes) for pair in pairs], -1), -1, 1)
        return total.transpose(np.argsort(result_axes))

    return _sums_of_products(sums, x, y, y.low.size // y.low.shape[kernel_axes[0]], dtype)


def _sort(x: Bounds, dimension: int, dtype: Any, **_: Any) -> Bounds:
    """XLA's comparator takes subnormals for zeros, so they come in any order."""
    if jnp.issubdtype(dtype, jnp.floating):
        tiny = float(ml_dtypes.finfo(_accumulator(dtype)).tiny)
        has_subnormals = ((x.magnitude > 0) & (_absolute(x).low < tiny)).any(dimension, keepdims=True)
        low, high = (
            np.where(has_subnormals & (abs(end) < tiny), sign * tiny, end)
            for end, sign in zip(x, (-1, 1), strict=False)
        )
        x = Bounds(low, high)
    unknown = np.isnan(x.low).any(dimension, keepdims=True)
    return _unless(unknown, Bounds(np.sort(x.low, dimension), np.sort(x.high, dimension)))


def _top_k(x: Bounds, k: int, dtype: Any, **_: Any) -> list[Bounds]:
    values = _sort(x, -1, dtype).moved(lambda part: part[..., ::-1][..., :k])
    return [values, Bounds(0.0, x.low.shape[-1] - 1.0)]


def _by_segment(ufunc: Any, operand: Any, indices: Bounds, updates: Any) -> Any:
    """For a scatter into the rows of the first axis."""
    result, rows = np.array(operand), indices.low[:, 0]
    exists = (rows >= 0) & (rows < len(result))
    ufunc.at(result, rows[exists].astype(int), updates[exists])
    return result


def _scatter_add(x: Bounds, indices: Bounds, updates: Bounds, dtype: Any, **_: Any) -> Bounds:
    pairs = (x.low, updates.low), (x.high, updates.high), (x.magnitude, updates.magnitude)
    low, high, magnitude = (_by_segment(np.add, first, indices, terms) for first, terms in pairs)
    return _total(low, high, magnitude, len(indices.low), dtype)


def _scatter_max(x: Bounds, indices: Bounds, updates: Bounds, **_: Any) -> Bounds:
    return Bounds(*(_by_segment(np.maximum, x[end], indices, updates[end]) for end in (0, 1)))


def _broadcast(x: Any, shape: Any, broadcast_dimensions: Any, **_: Any) -> Any:
    return np.broadcast_to(np.expand_dims(x, [a for a in range(len(shape)) if a not in broadcast_dimensions]), shape)


def _slice(x: Any, start_indices: Any, limit_indices: Any, strides: Any, **_: Any) -> Any:
    return x[tuple(map(slice, start_indices, limit_indices, strides or [1] * x.ndim))]


def _pad(x: Any, fill: Any, padding_config: Any, **_: Any) -> Any:
    sizes = [n + (n - 1) * gap for n, (_, _, gap) in zip(x.shape, padding_config, strict=True)]
    spread = np.full(sizes, fill)
    spread[tuple(slice(None, None, gap + 1) for _, _, gap in padding_config)] = x
    padded = np.pad(spread, [(max(low, 0), max(high, 0)) for low, high, _ in padding_config], constant_values=fill)
    return padded[tuple(slice(max(-low, 0), min(high, 0) or None) for low, high, _ in padding_config)]


def _moving(move: Any) -> Any:
    return lambda x, **parameters: x.moved(lambda part: move(part, **parameters))


def _copying(build: Any) -> Any:
    """The result is a new tensor, with tags of its own."""
    return lambda *xs, **parameters: Bounds(*(build(*(x[end] for x in xs), **parameters) for end in (0, 1)))


def _split(x: Bounds, sizes: Sequence[int], axis: int, **_: Any) -> list[Bounds]:
    return list(map(Bounds, *(np.split(part, np.cumsum(sizes)[:-1], axis) for part in x)))


_CALLS = ("jit", "closed_call", "custom_jvp_call", "checkpoint", "remat2")

#: For each JAX primitive, the bounds of its results from those of its operands, its parameters and the result's type.
RULES: dict[str, Callable[..., Bounds | list[Bounds]]] = {
    "neg": _negate,
    "abs": _absolute,
    "sign": _monotone(np.sign, 0),
    "add": _add,
    "add_any": _add,
    "sub": lambda x, y, dtype, **_: _rounded(*_difference(x, y), dtype),
    "mul": _multiply,
    "div": _divide,
    "integer_pow": _power,
    "one_minus_square": lambda x, dtype, **_: _multiply(_add(_ONE, x, dtype), _add(_ONE, _negate(x), dtype), dtype),
    "square": functools.partial(_power, y=2),
    **{name: _monotone(getattr(np, name)) for name in ("log", "log1p", "tanh", "sqrt")},
    "exp": _exponential,
    "pow": _real_power,
    "rem": _remainder,
    "complex": _modulus,
    "acos": lambda x, dtype, **_: _monotone(np.arccos, 8 * float(ml_dtypes.finfo(dtype).eps) / _epsilon(dtype))(
        x, dtype
    ),
    "iota": _iota,
    "rsqrt": lambda x, **rest: _unless(x.low <= 0, _monotone(lambda a: a**-0.5)(x, **rest)),
    "logistic": _logistic,
    "sin": _wave(np.sin),
    "cos": _wave(np.cos),
    "convert_element_type": _monotone(np.asarray, 0),
    "lt": _less,
    "gt": lambda x, y, **_: _less(y, x),
    "le": lambda x, y, **_: _truth((x.high <= y.low) | _are_one(x, y), x.low > y.high),
    "ge": lambda x, y, **_: RULES["le"](y, x),
    "eq": _equal,
    "ne": lambda x, y, **_: _not(_equal(x, y)),
    "is_finite": lambda x, **_: _truth(np.isfinite(x.magnitude), (x.low == x.high) & np.isinf(x.low)),
    "not": _not,
    **dict.fromkeys(("max", "or"), _extremum(np.maximum)),
    **dict.fromkeys(("min", "and"), _extremum(np.minimum)),
    "select_n": _select,
    "reduce_and": lambda x, axes, **_: Bounds(x.low.min(axes), x.high.min(axes)),
    "reduce_max": _reduce_max,
    "reduce_min": lambda x, **rest: _mirrored(_reduce_max(_mirrored(x), **rest)),
    "argmax": _argmax,
    "argmin": lambda x, **rest: _argmax(_mirrored(x), **rest),
    "reduce_sum": _reduce_sum,
    "reduce_prod": _reduce_prod,
    "cumsum": _cumsum,
    "cummax": _copying(lambda x, axis, reverse, **_: _running(np.maximum, x, axis, reverse)),
    "reduce_window_sum": _reduce_window_sum,
    "reduce_window_max": _copying(lambda x, **rest: _windows(x, -np.inf, **rest).max(-1)),
    "select_and_scatter_add": _select_and_scatter_add,
    "dot_general": _dot,
    "conv_general_dilated": _convolution,
    "sort": _sort,
    "top_k": _top_k,
    "scatter-add": _scatter_add,
    "scatter-max": _scatter_max,
    **dict.fromkeys(("copy", "stop_gradient", "reduce_precision"), lambda x, **_: x),
    "broadcast_in_dim": _moving(_broadcast),
    "reshape": _moving(
        lambda x, new_sizes, dimensions, **_: x.transpose(dimensions or range(x.ndim)).reshape(new_sizes)
    ),
    "squeeze": _moving(lambda x, dimensions, **_: x.squeeze(dimensions)),
    "transpose": _moving(lambda x, permutation, **_: x.transpose(permutation)),
    "rev": _moving(lambda x, dimensions, **_: np.flip(x, dimensions)),
    "slice": _moving(_slice),
    "split": _split,
    "pad": _copying(_pad),
    "concatenate": _copying(lambda *xs, dimension, **_: np.concatenate(xs, dimension)),
    "stack": _copying(lambda *xs, axis, **_: np.stack(xs, axis)),
}
