"""Named reductions, as builders of IR."""
