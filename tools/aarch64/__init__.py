"""Runs the kernels of the tests for AArch64 under qemu, and compares their bits with those of this machine."""
