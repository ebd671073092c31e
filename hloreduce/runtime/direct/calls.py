"""From arrays and options to a call. All that does not depend on an array's contents is done once."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeAlias

import numpy as np

from hloreduce.codegen.cpu.entry.direct import Launch
from hloreduce.ir.types import Array
from hloreduce.runtime.direct.kernels import launch_for
from hloreduce.runtime.direct.layouts import Layout, Reading
from hloreduce.runtime.direct.recipes import Build, Recipe

#: Takes arrays, and returns a result or a tuple of results. One of rank 0 is a NumPy scalar.
Call: TypeAlias = Callable[..., Any]

#: How many combinations of options and layouts keep their call.
_MOST_CALLS = 4096


def run(prepare: Callable[..., Call], arrays: tuple[Array, ...], *options: Any) -> Any:
    """What the call that `prepare(*options, *layouts)` gives returns for `arrays`."""
    layouts = tuple([(array.shape, array.strides, array.dtype) for array in arrays])
    try:
        call = _prepared(prepare, layouts, *options)
    except TypeError:  # a list or an array cannot be part of a key; an error of `prepare` will come again
        call = None
    return (call or _prepared.__wrapped__(prepare, layouts, *options))(*arrays)


@functools.lru_cache(_MOST_CALLS, typed=True)
def _prepared(prepare: Callable[..., Call], fields: tuple[Any, ...], *options: Any) -> Call:
    layouts = [Layout(*each) for each in fields]
    if all(layout.is_readable for layout in layouts):
        return prepare(*options, *layouts)

    def readable(array: Array, layout: Layout) -> Array:
        return array if layout.is_readable else np.array(array, layout.readable_dtype)

    return lambda *arrays: run(prepare, tuple(map(readable, arrays, layouts)), *options)


def kernel_call(
    build: Build,
    options: tuple[Hashable, ...],
    sizes: Sequence[int],
    readings: Sequence[Reading],
    *results: Layout,
    on_overflow: Call | None = None,
) -> Call:
    """The call of what `build` makes for a box that is not empty. It fills the `results` in the order of memory.

    If a float may have overflowed, the call returns what `on_overflow` does for its result and its arrays.
    """
    recipe, numbers = Recipe.of(build, options, sizes, readings)
    call = _filling(launch_for(recipe, numbers, math.prod(sizes), watches=on_overflow is not None), results)
    if on_overflow is None:
        return call

    def watched(*arrays: Array) -> Any:
        result = call(overflowed := np.zeros(1, np.bool_), *arrays)
        return on_overflow(result, *arrays) if overflowed[0] else result

    return watched


def _filling(launch: Launch, results: Sequence[Layout]) -> Call:
    if len(results) == 1:
        ((shape, strides, dtype),) = results

        def one(*arrays: Array) -> Any:
            result = np.ndarray(shape, dtype, None, 0, strides)
            launch((*arrays, result))
            return result if shape else result[()]

        return one

    def several(*arrays: Array) -> Any:
        made: list[Array] = [np.ndarray(shape, dtype, None, 0, strides) for shape, strides, dtype in results]
        launch((*arrays, *made))
        return tuple(each if each.ndim else each[()] for each in made)

    return several
