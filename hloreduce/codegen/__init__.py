"""Scalar regions as LLVM IR, and the kernels built around them."""
