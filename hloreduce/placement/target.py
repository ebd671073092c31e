"""Where a module is to run, and the passes that lead there."""

from __future__ import annotations

from dataclasses import dataclass

from hloreduce import passes
from hloreduce.codegen.cpu import Cpu
from hloreduce.passes.pipelines import FOR_CPU_KERNELS, Transform
from hloreduce.placement.cpu import host_obstacle
from hloreduce.placement.functions import leave_functions
from hloreduce.placement.leave import leave_slower, leave_slower_in_file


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
    obstacle: str | None = None  # why the host program can hold no kernel, such as that it is exported
    jax_program: bool = False
    cpu: Cpu | None = None  # that kernels are made for ahead of time; without one they are to run in this process

    @property
    def is_gpu(self) -> bool:
        """Whether the program is lowered for what XLA does on NVIDIA's cards."""
        return self.platform == "cuda" and self.backend == "tuned" and not self.exact

    @property
    def refusal(self) -> str | None:
        """Why no kernel can be had on a platform that has them, if so."""
        runs_here = (self.platform, self.backend, self.cpu) == ("cpu", "tuned", None)
        return self.obstacle or (host_obstacle() if runs_here else None)

    @property
    def passes(self) -> tuple[str | Transform, ...]:
        """The passes that come before `assign`. For one CPU device, the cost model stands in for `leave-attention`."""
        if self.backend == "stock":  # what `--compare` holds us against
            return ()
        steps = list(passes.pipeline("gpu") if self.is_gpu else self._passes_with_guards())
        place = steps.index("inline") + 1
        return (*steps[:place], *["simplify"] * self.jax_program, *steps[place:])

    def _passes_with_guards(self) -> list[str | Transform]:
        # XLA would split plain StableHLO over devices in its own way, without our promises.
        name = "sharded" if self.sharded else "xla" if self.backend == "xla" else "fused"
        has_kernels = self.platform == "cpu" and self.backend == "tuned" and not self.refusal
        weighs = name == "fused" and has_kernels and not self.exact
        names = [each for each in passes.pipeline(name, exact=self.exact) if has_kernels or each not in FOR_CPU_KERNELS]
        leaving: list[str | Transform] = [leave_functions] * (self.jax_program and has_kernels)
        leaving.append("leave-attention" if not weighs else leave_slower if self.jax_program else leave_slower_in_file)
        return [step for each in names for step in (leaving if each == "leave-attention" else [each])]
