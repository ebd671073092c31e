"""A compiler for reductions in HLO-family MLIR."""
