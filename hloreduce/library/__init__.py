"""Named reductions, as builders of IR."""

from hloreduce.library.kinds import expand

__all__ = ["expand"]
