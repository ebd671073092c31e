"""Running passes by name, for a user: ours, placement's and a plug-in's."""

from hloreduce.driver.manager import run_passes
from hloreduce.driver.table import PASSES

__all__ = ["PASSES", "run_passes"]
