"""Kernel or XLA, and why. `assign` decides; binding, `--explain` and `--emit` only read its decisions."""

from hloreduce.placement.assign import Decision, assign
from hloreduce.placement.bind import bind
from hloreduce.placement.target import Target

__all__ = ["Decision", "Target", "assign", "bind"]
