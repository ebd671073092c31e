"""Functions from module to module, and the pipelines that lead to each back end."""

from hloreduce.passes.locations import source_locations
from hloreduce.passes.loops import in_small_loops
from hloreduce.passes.lower_to_xla import lower_reduction
from hloreduce.passes.manager import PASSES, PIPELINES, lower, run_passes
from hloreduce.passes.views import LEFT_TO_XLA

__all__ = [
    "LEFT_TO_XLA",
    "PASSES",
    "PIPELINES",
    "in_small_loops",
    "lower",
    "lower_reduction",
    "run_passes",
    "source_locations",
]
