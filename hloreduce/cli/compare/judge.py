"""Whether two back ends agree on a program and its inputs, up to rounding and reordering."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hloreduce.cli.compare.backends import BackEnds, Failure
from hloreduce.cli.compare.rounding import distance, spreads
from hloreduce.ir.nodes import Module
from hloreduce.ir.types import Array

#: Disturbances can cancel in an element by chance, but hardly in so many runs. They stop once all is explained.
_RUNS = 16


class Case(NamedTuple):
    """A module with static shapes, whose entry takes and returns tensors, and its inputs."""

    module: Module
    arrays: Sequence[Array]


class Difference(NamedTuple):
    """One result on each back end, and the elements that lie too far apart."""

    ours: Array
    theirs: Array
    wrong: Array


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
            ours, theirs = (self.backends.run(case.module, name, case.arrays) for name in self.names)
            gaps = list(map(distance, ours, theirs))
            wrong = [np.asarray(gap > 0) for gap in gaps]
            moves = spreads(self.backends, case.module, case.arrays, narrow="stock" in self.names)
            for moved in itertools.islice(moves, (_RUNS if is_chain else 2) * any(each.any() for each in wrong)):
                # The two back ends may err in opposite directions.
                wrong = [
                    np.asarray(each & (gap / 2 > most)) for each, gap, most in zip(wrong, gaps, moved, strict=True)
                ]
                if not any(each.any() for each in wrong):
                    break
        except Failure as failure:
            return Verdict(failure=failure)
        return Verdict(list(map(Difference, ours, theirs, wrong)))
