"""Giving a program with dynamic shapes the sizes of one call, by jaxlib's shape refinement."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from jaxlib import _jax
from jaxlib.mlir import ir

from hloreduce.ir.attributes import Dense, symbols_in
from hloreduce.ir.builder import Builder
from hloreduce.ir.diagnostics import Error, Location
from hloreduce.ir.nodes import Function, Module, Value
from hloreduce.ir.types import Array, TensorType, Type
from hloreduce.ir.verifier import verify
from hloreduce.syntax import jaxlib_bridge
from hloreduce.syntax.foreign import numbered_text, parse_generic
from hloreduce.syntax.resolve import resolve_module


def refine_shapes(module: Module, name: str, argument_types: Sequence[Type], known: Mapping[int, Array]) -> Module:
    raise NotImplementedError
