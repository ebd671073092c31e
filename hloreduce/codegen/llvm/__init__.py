"""Scalar regions as LLVM IR, for any machine."""
