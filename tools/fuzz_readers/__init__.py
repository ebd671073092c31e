"""A fuzzer of everything that the tools read: MLIR text, values, `.npy` files and flags."""
