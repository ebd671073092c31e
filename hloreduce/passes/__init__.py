"""Functions from module to module, and the pipelines that lead to each target."""

from hloreduce.ir.tensors import LEFT_TO_XLA
from hloreduce.passes.pipelines import PASSES, PIPELINES, lower, pipeline
from hloreduce.passes.to_xla.lower import lower_form, lower_reduction

__all__ = [
    "LEFT_TO_XLA",
    "PASSES",
    "PIPELINES",
    "lower",
    "lower_form",
    "lower_reduction",
    "pipeline",
]
