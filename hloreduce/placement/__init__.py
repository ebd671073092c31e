"""Kernel or XLA, and why. `lower_for` and `assign` run the rules; binding, `--explain` and `--emit` only read."""

from hloreduce.placement.assign import assign
from hloreduce.placement.bind import bind
from hloreduce.placement.decisions import Decision, Kernel, Xla
from hloreduce.placement.leave import lower_for
from hloreduce.placement.rules.reasons import Reason, Rule
from hloreduce.placement.target import Target

__all__ = ["Decision", "Kernel", "Reason", "Rule", "Target", "Xla", "assign", "bind", "lower_for"]
