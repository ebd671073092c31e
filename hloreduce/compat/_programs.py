"""What the adapters share: reading arguments, running a program that they build, and a scan for an extreme element."""

from __future__ import annotations

import contextlib
import functools
import numbers
import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from hloreduce.ir.builder import Builder
from hloreduce.ir.diagnostics import Error
from hloreduce.ir.named_op import reduced_shape
from hloreduce.ir.nodes import Value
from hloreduce.ir.types import I32, TensorType
from hloreduce.library.combiners import first_extremum
from hloreduce.library.kinds.chain import Chain
from hloreduce.runtime.arrays import call_through_jax, load_jax
from hloreduce.runtime.reduce import CACHE_SIZE, Call, module_of, tensor_type


def lengths(name: str, shape: Any) -> tuple[int, ...]:
    with contextlib.suppress(TypeError):
        sizes = tuple(map(operator.index, shape))
        if all(size > 0 for size in sizes):
            return sizes
    raise Error(f"{name} is {shape!r}; expected a sequence of positive lengths")


def single(name: str, value: Any) -> float:
    """A scale as the libraries hold it: in f32, even for f64 data."""
    if not isinstance(value, numbers.Real):
        raise Error(f"{name} is {value!r}; expected a number")
    with contextlib.suppress(ArithmeticError), np.errstate(over="raise"):
        return float(np.float32(value))
    raise Error(f"{name} is {value!r}; expected a number that float32 can hold")


def run(body: Callable[..., Sequence[Value]], options: tuple[Hashable, ...], *arrays: Any) -> Sequence[Any]:
    """The results of the program `body(*options, builder, *arguments)`, compiled once for each signature."""
    return _compile(body, options, tuple((array.shape, array.dtype) for array in arrays))(*arrays)


@functools.lru_cache(CACHE_SIZE)
def _compile(body: Callable[..., Sequence[Value]], options: tuple[Hashable, ...], signature: tuple[Any, ...]) -> Call:
    load_jax()
    from hloreduce.runtime.jax import primitive

    module = module_of([tensor_type("x", *each) for each in signature], functools.partial(body, *options))
    return functools.partial(call_through_jax, primitive.jitted(primitive.Callee("tuned", False, module)))


def scan(
    builder: Builder,
    x: Value,
    axes: Sequence[int],
    enter: Callable[[Builder, Value, Value], Sequence[Value]],
    *,
    largest: bool,
) -> tuple[Value, ...]:
    """The extreme values and their 32-bit indices, with `axes` kept as ones.

    Each pair of an element and its index goes through `enter` first. A NaN beats any number, and the
    lower index wins a tie.
    """
    chain = Chain(builder, x.shape, axes)
    monoid = first_extremum(x.element, I32, largest=largest)
    chain.stage(lambda b: enter(b, chain.element(b, x), chain.index(b, I32)), [monoid], lambda b, *state: state)
    shape = reduced_shape(x.shape, axes, True)
    return chain.build([TensorType(shape, x.element), TensorType(shape, I32)])
