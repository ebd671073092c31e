"""Whether two back ends, or two modules, agree on the same inputs, up to rounding and reordering."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hloreduce.cli.compare.backends import BackEnds, Failure
from hloreduce.cli.compare.difference import Difference, distance
from hloreduce.cli.compare.rounding import F32_EPS, INEXACT, disturbed_runs, finite_size, is_narrow, spacing
from hloreduce.cli.random_inputs import has_products
from hloreduce.ir.nodes import Module
from hloreduce.ir.symbols import entry_function
from hloreduce.ir.types import Array, ElementType, Kind, TensorType

#: Disturbances can cancel in an element by chance, but hardly in so many runs. They stop once all is explained, and
#: go on to the second number only while what is left is nearly explained.
_RUNS, _RUNS_IF_NEAR, _NEAR = 16, 64, 3
#: A back end may lie this much further off than a disturbed run did.
_MARGIN = 1.25
#: Rounding that leans one way, as that of a fast `tanh` does, may move a whole result by this share.
_BIAS = 0.01
#: From this many inputs and constants on, a model is too dear to interpret again and again.
_MANY_WEIGHTS = 1 << 20
#: About a quarter of what a disturbed run does to one product of a few hundred terms, in epsilons of a typical element.
_PRODUCT_ERROR = 256


class Case(NamedTuple):
    """A module with static shapes, whose entry takes and returns tensors, and its inputs.

    If there is an `other` module, the second back end runs that one.
    """

    module: Module
    arrays: Sequence[Array]
    other: Module | None = None


@dataclass(frozen=True)
class Verdict:
    differences: Sequence[Difference] = ()
    failure: Failure | None = None

    @property
    def fault(self) -> str | None:
        """The kind of fault, which a smaller case must have too."""
        if self.failure is not None:
            return f"{self.failure.backend} {'refuses' if self.failure.error else 'crashes'}"
        return "differs" if any(each.wrong.any() for each in self.differences) else None


@dataclass(frozen=True)
class Judge:
    backends: BackEnds
    names: tuple[str, str]

    def __call__(self, case: Case, *, is_chain: bool = True) -> Verdict:
        """Where no op reads another's result, nothing can cancel, and one disturbed run in each direction is enough."""
        try:
            sides = zip((case.module, case.other or case.module), self.names, strict=True)
            ours, theirs = (self.backends.run(module, name, case.arrays) for module, name in sides)
            elements, pools = [value.element for value in entry_function(case.module).body.returns], _is_large(case)
            results = [_Result(*each, pools) for each in zip(ours, theirs, elements, strict=True)]
            runs = self._runs(case)
            for number in range(_RUNS_IF_NEAR if is_chain else 2):
                unsettled = [each for each in results if not each.is_settled]
                if not unsettled or (number >= _RUNS and not all(each.is_near for each in unsettled)):
                    break
                for plain, moved in next(runs):
                    for result, *pair in zip(results, plain, moved, strict=True):
                        result.allow(*pair)
        except Failure as failure:
            return Verdict(failure=failure)
        return Verdict([each.difference() for each in results])

    def _runs(self, case: Case) -> Iterator[Sequence[tuple[list[Array], list[Array]]]]:
        """For each module, its plain results and those of one more disturbed run."""
        modules = [case.module] if case.other is None else [case.module, case.other]
        # A module that computes in a narrower type than the other has lost something, and gets no allowance for it.
        shared = set.intersection(*({type_.element for type_ in _types(module)} for module in modules))
        narrow_sums = "stock" in self.names
        each = (disturbed_runs(self.backends, m, case.arrays, shared, narrow_sums=narrow_sums) for m in modules)
        yield from zip(*each, strict=True)


class _Result:
    """One result of both sides, and how much of their difference the disturbed runs so far explain.

    With `pools`, every element is also allowed what is typical of the whole result, which takes few runs or none.
    """

    def __init__(self, ours: Array, theirs: Array, element: ElementType, pools: bool) -> None:
        self._ours, self._theirs, self._element = ours, theirs, element
        self._gap, self._is_float = distance(ours, theirs), element.kind in INEXACT
        self._pools, self._excess = pools and self._is_float, 0.0
        floor: Array | float = 0.0
        if self._is_float and self._gap.any():
            sizes, eps = (_typical(ours), _typical(theirs)), float(element.finfo.eps)
            # Errors that each pass for rounding may all lean one way. They then show in the size of the whole.
            self._excess = abs(sizes[0] - sizes[1]) - max(_BIAS, eps) * min(sizes)
            if self._pools:
                floor = _PRODUCT_ERROR * min(eps, F32_EPS) * min(sizes)
                floor = floor + spacing(finite_size(theirs), element) if is_narrow(element) else floor
        self._open = np.flatnonzero(self._gap > floor)
        self._allowed = np.zeros(self._open.shape)
        self._drift = 0.0

    @property
    def is_settled(self) -> bool:
        return not self._open.size and not self._is_biased

    @property
    def is_near(self) -> bool:
        return bool((self._gap.take(self._open) <= _NEAR * self._allowed).all())

    @property
    def _is_biased(self) -> bool:
        return self._excess > _MARGIN * self._drift

    def allow(self, plain: Array, moved: Array) -> None:
        if self.is_settled or not (steps := distance(plain, moved)).any():
            return
        allowed = _MARGIN * steps.take(self._open)
        if self._is_float:
            self._drift = max(self._drift, abs(_typical(plain) - _typical(moved)))
            if is_narrow(self._element):  # the two sides round their last results apart
                allowed += spacing(finite_size(plain.take(self._open)), self._element)
            if self._pools:
                allowed = np.maximum(allowed, 3 * _typical(steps))
        elif self._element.kind is Kind.QUANTIZED:
            allowed *= 2  # the two sides may round a code in opposite directions
        else:  # an integer that moves at all hangs on a near tie, and a back end may tip that either way
            allowed[allowed > 0] = np.inf
        allowed = np.maximum(allowed, self._allowed)
        is_open = self._gap.take(self._open) > allowed
        self._open, self._allowed = self._open[is_open], allowed[is_open]

    def difference(self) -> Difference:
        wrong = np.asarray(self._gap > 0) if self._is_biased else np.zeros(self._gap.shape, bool)
        wrong.put(self._open, True)
        return Difference(self._ours, self._theirs, self._gap, wrong)


def _typical(x: Array) -> float:
    """The mean magnitude, in which an element that is not finite counts as 0."""
    size = finite_size(x)
    size /= x.size
    return float(size.sum())


def _types(module: Module) -> Iterator[TensorType]:
    results = (result for op in module.walk() for result in op.results)
    for value in itertools.chain(entry_function(module).body.arguments, results):
        if isinstance(value.type, TensorType):
            yield value.type


def _is_large(case: Case) -> bool:
    constants = [op.attributes["value"].elements for op in case.module.walk() if op.name == "stablehlo.constant"]
    return has_products(case.module) and sum(x.size for x in (*case.arrays, *constants)) >= _MANY_WEIGHTS
