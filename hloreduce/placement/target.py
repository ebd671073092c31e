"""Where a module is to run, and the passes that lead there."""

from __future__ import annotations

from dataclasses import dataclass

from hloreduce.codegen.cpu import Cpu
from hloreduce.passes.pipelines import FOR_CPU_KERNELS, pipeline
from hloreduce.placement.cpu import host_obstacle
from hloreduce.placement.rules.reasons import Reason, Rule

#: It can run every kernel, so that what a pass prints does not depend on the machine.
ANY_CPU = Cpu("x86_64-unknown-linux-gnu", "x86-64-v3")


@dataclass(frozen=True)
class Target:
    """`jax_program` chooses between the two contracts.

    A program from `jit` or `enable` means what it does under `jax.jit`, and so does all that is inlined into it. A
    file, a compiled module or a call of `reduce` means what StableHLO's specification says.
    """

    platform: str = "cpu"  # as JAX names it; several are joined by " and "
    backend: str = "tuned"
    exact: bool = False
    sharded: bool = False  # whether we split each reduction over several devices
    obstacle: Reason | None = None  # why the host program can hold no kernel, such as that it is exported
    jax_program: bool = False
    cpu: Cpu | None = None  # that kernels are made for ahead of time; without one they are to run in this process
    alone: bool = False  # whether the kernels run with no XLA beside them, as in an object file

    @property
    def is_gpu(self) -> bool:
        """Whether the program is lowered for what XLA does on NVIDIA's cards."""
        return self.platform == "cuda" and self.backend == "tuned" and not self.exact

    @property
    def refusal(self) -> Reason | None:
        """Why no kernel at all can be had, if so."""
        if self.backend != "tuned":
            return Reason(Rule.BACK_END)
        if self.platform != "cpu":
            return Reason(Rule.PLATFORM, (self.platform,))
        problem = None if self.obstacle or self.cpu else host_obstacle()
        return Reason(Rule.HOST, (problem,)) if problem else self.obstacle

    @property
    def has_every_walk(self) -> bool:
        """Whether scans, windows, segments and selections are formed too. Those cannot be split over devices."""
        return not self.refusal and not self.sharded

    @property
    def weighs_costs(self) -> bool:
        return self.has_every_walk and not self.exact

    @property
    def passes(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The passes that come before the first rules, and those between these and `assign`."""
        if self.backend == "stock":  # what `--compare` holds us against
            return (), ()
        # XLA would split plain StableHLO over devices in its own way, without our promises.
        name = "gpu" if self.is_gpu else "sharded" if self.sharded else "xla" if self.backend == "xla" else "fused"
        dropped = FOR_CPU_KERNELS if self.refusal else ("block-products",) * self.alone
        names = [each for each in pipeline(name, exact=self.exact) if each not in dropped]
        if self.alone and "form-selection" in names:  # what reads a whole sort may be a gather, which needs XLA
            names[names.index("form-selection")] = "form-all-selections"
        if self.jax_program:
            names.insert(names.index("inline") + 1, "simplify")
        else:
            names.insert(names.index("prepare-scatters") + 1, "clip-scatters")
        rules = [place for place, each in enumerate(names) if each.startswith("leave-")] or [len(names)]
        return tuple(names[: rules[0]]), tuple(names[rules[-1] + 1 :])
