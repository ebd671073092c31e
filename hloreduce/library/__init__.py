"""Named reductions, as builders of IR."""

from hloreduce.library.kinds.table import expand

__all__ = ["expand"]
