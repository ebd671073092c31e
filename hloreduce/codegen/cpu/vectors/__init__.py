"""What every walk is written with: axes, packs of vectors over them, and the memory that they lie in."""
