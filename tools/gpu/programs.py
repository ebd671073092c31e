"""The benchmark's cases as JAX functions, grown to fill a GPU."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax

from tools.benchmark import cases, family
from tools.benchmark.cases import Case
from tools.benchmark.family import FamilyCase


def grown_cases(suite: str, nbytes: int) -> list[Case | FamilyCase]:
    if suite == "family":
        return [_grown(case, nbytes) for case in family.family_cases()]
    plain = cases.standard_cases() if suite == "standard" else cases.random_cases(seed=0, count=40)
    return [case.grown(nbytes) for case in plain]


def _grown(case: FamilyCase, nbytes: int) -> FamilyCase:
    """Every input that has the first one's leading axis grows along it. All pairs of points are many already."""
    first = case.inputs[0]
    factor = 1 if case.row == "pairs" else max(1, round(nbytes / first.nbytes))
    inputs = (
        replace(each, shape=(factor * each.shape[0], *each.shape[1:])) if each.shape[0] == first.shape[0] else each
        for each in case.inputs
    )
    return replace(case, inputs=tuple(inputs))


def function_of(case: Case | FamilyCase) -> Callable[..., Any]:
    """A new function each time, so that two engines share no trace."""
    if isinstance(case, FamilyCase):
        return case.written_in("jax")
    return functools.partial(case.evaluate, jax.numpy, logsumexp=jax.nn.logsumexp)


def compiled(jit: Callable[..., Any], case: Case | FamilyCase, device: Any, **options: str) -> Any:
    there = jax.sharding.SingleDeviceSharding(device)
    with jax.enable_x64(case.inputs[0].dtype.itemsize == 8):
        shapes = [jax.ShapeDtypeStruct(each.shape, each.dtype, sharding=there) for each in case.inputs]
        return jit(function_of(case)).lower(*shapes).compile(options or None)
