"""Reading and writing MLIR. Only a file with foreign ops, or a binary one, makes this layer import jaxlib."""

from hloreduce.syntax.files import load, parse, parse_verified, read, read_aliases, specialize, split, verify_foreign
from hloreduce.syntax.printer import print_module

__all__ = [
    "load",
    "parse",
    "parse_verified",
    "print_module",
    "read",
    "read_aliases",
    "specialize",
    "split",
    "verify_foreign",
]
