"""The NumPy interpreter that passes and kernels are tested against."""

from hloreduce.reference.associativity import Counterexample, find_counterexample
from hloreduce.reference.interpreter import run
from hloreduce.reference.regions import can_evaluate, evaluate_region
from hloreduce.reference.verdicts import check_failure

__all__ = ["Counterexample", "can_evaluate", "check_failure", "evaluate_region", "find_counterexample", "run"]
