"""Reading and writing MLIR. Only a file with foreign ops, or a binary one, makes this layer import jaxlib."""

from hloreduce.ir.nodes import Module
from hloreduce.syntax.files import load, parse, read, specialize, split
from hloreduce.syntax.printer import print_module

__all__ = ["load", "parse", "print_module", "read", "specialize", "split"]

Module._printer = print_module
