"""Every pass that has a name: those of `passes/`, and those that run placement's rules."""

from __future__ import annotations

from hloreduce import passes
from hloreduce.ir.nodes import Module
from hloreduce.passes.pipelines import Pass


def _of_placement(name: str) -> Pass:
    """Placement brings the code generator with it, which most runs of `hloreduce-opt` need not wait for."""

    def run(module: Module) -> Module:
        from hloreduce.placement.named import TRANSFORMS

        return TRANSFORMS[name](module)

    return Pass(run, _PLACEMENT[name])


_PLACEMENT = {
    "leave-slower": "leave to XLA all that would be slower as a CPU kernel",
    "leave-attention": "leave to XLA a softmax between matrix products",
    "leave-windows": "leave to XLA the overlapping windows, which it can split over devices",
    "leave-plain": "leave to XLA each reduction that is right on a GPU as it is written",
    "outline-programs": "group the ops that can run without XLA into hloreduce.program ops",
}

PASSES = passes.PASSES | {name: _of_placement(name) for name in _PLACEMENT}
