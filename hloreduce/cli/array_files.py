"""The tensors that `--input`, `--expected_output` and `--output` name: spelt out, or in `.npy` or raw files."""

from __future__ import annotations

import io
import math
import os
import shutil
import tokenize
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any, BinaryIO, Literal

import numpy as np

from hloreduce.cli import values
from hloreduce.cli.common import Contents, write_files
from hloreduce.ir.diagnostics import Error
from hloreduce.ir.limits import check_tensor
from hloreduce.ir.types import ELEMENT_OF_DTYPE, ELEMENT_TYPES, I1, Array, TensorType, Type

IGNORED = "(ignored)"


def read_arrays(flag: str, texts: Sequence[str], declared: Sequence[Type]) -> list[Array | None]:
    """The tensors that the uses of `flag` give, with None for `(ignored)`. Files are mapped, not read.

    `declared` are the types of the signature, for the values that do not say their own.
    """
    arrays: list[Array | None] = []
    streams: dict[str, Iterator[Array]] = {}

    def declared_type() -> TensorType | None:
        type_ = declared[len(arrays)] if len(arrays) < len(declared) else None
        return type_ if isinstance(type_, TensorType) else None

    for text in texts:
        try:
            if text == IGNORED and flag != "--input":
                arrays.append(None)
            elif text.startswith(("@", "+", "*")) and not values.is_number(text):
                mode, path = text[0], text[1:]
                if mode == "@" or path not in streams:
                    streams[path] = _map_npy(path)
                for array in streams[path]:
                    arrays.append(_with_element_type(array, declared_type()))
                    if mode != "*":
                        break
                else:
                    if mode != "*":
                        raise Error("the file has no array left")
            else:
                arrays.append(_parse(text, declared_type()))
        except Error as error:
            raise Error(f"{flag}={values.abridge(text)}: {error.message}") from None
        except OSError as error:
            raise Error(f"{flag}={values.abridge(text)}: {error.strerror}") from None
    return arrays


def _parse(text: str, declared: TensorType | None) -> Array:
    if values.is_number(text) and declared is not None and declared.element in ELEMENT_OF_DTYPE.values():
        return values.parse_elements(text, TensorType((), declared.element))
    spelling, _, elements = text.partition("=")
    type_ = values.parse_type(spelling)
    # To IREE `i8` is just a byte, so its commands spell unsigned types and, in 2020, i1 that way.
    signless = spelling.strip().split("x")[-1].startswith("i")
    wanted = declared.element if declared is not None and signless else None
    if wanted is not None and wanted.name == f"u{type_.element}":
        type_ = TensorType(type_.shape, wanted)
    if not elements.startswith("@"):
        if (type_.element.name, wanted) == ("i8", I1):
            return values.parse_elements(elements, TensorType(type_.shape, ELEMENT_TYPES["ui8"])).astype(np.bool_)
        return values.parse_elements(elements, type_, signless=signless)
    with _open(elements[1:]) as file:
        size = os.fstat(file.fileno()).st_size
        if size != type_.nbytes:
            raise Error(f"{values.format_type(type_)} takes {type_.nbytes} bytes, but the file has {size}")
        return _map(file, type_.element.dtype, type_.shape, "C")


def _open(path: str) -> BinaryIO:
    if os.path.exists(path) and not os.path.isfile(path):
        raise Error("not a regular file, so it cannot be mapped")
    return open(path, "rb")


def _map(file: BinaryIO, dtype: np.dtype[Any], shape: tuple[int, ...], order: Literal["C", "F"]) -> Array:
    """The array at the file's position, which moves past it."""
    start, size = file.tell(), math.prod(shape) * dtype.itemsize
    array = np.asarray(np.memmap(file, dtype, "r", start, shape, order)) if size else np.empty(shape, dtype)
    if dtype == np.bool_ and array.view(np.uint8).max(initial=0) > 1:
        raise Error("an i1 takes one byte that is 0 or 1, but the file has other bytes")
    file.seek(start + size)
    return array


def _map_npy(path: str) -> Iterator[Array]:
    """Each array of a file, which may hold several one after another."""
    with _open(path) as file:
        end = os.fstat(file.fileno()).st_size
        while file.tell() < end:
            try:
                old = np.lib.format.read_magic(file) == (1, 0)
                read_header = np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
                length = file.read(2 if old else 4)
                # NumPy saves f8E5M2 under a name that it cannot read back.
                header = file.read(min(int.from_bytes(length, "little"), end)).replace(b"'<f1'", b"'|V1'")
                shape, fortran, dtype = read_header(io.BytesIO(length + header))
            except (ValueError, TypeError, SyntaxError, tokenize.TokenError) as error:
                hint = "raw bytes need their type, as in '2x3xf32=@file.bin'"
                raise Error(f"not a .npy file that NumPy can read ({str(error)[:80]}); {hint}") from None
            native = dtype if dtype.isnative else dtype.newbyteorder("=")
            if native not in ELEMENT_OF_DTYPE and not _is_raw(dtype):
                raise Error(f"the file holds items of type {dtype}, which are not numbers that MLIR has")
            if any(type(size) is not int or size < 0 for size in shape):
                raise Error(f"the file's header gives the shape {shape}")
            check_tensor(TensorType(shape, ELEMENT_OF_DTYPE.get(native, ELEMENT_OF_DTYPE[np.dtype("u1")])))
            size, left = math.prod(shape) * dtype.itemsize, end - file.tell()
            if size > left:
                raise Error(f"the file is cut off: an array of shape {shape} takes {size} bytes, but {left} are left")
            yield _map(file, dtype, shape, "F" if fortran else "C").astype(native, copy=False)


def _is_raw(dtype: np.dtype[Any]) -> bool:
    return dtype in (np.dtype("V1"), np.dtype("V2"))


def _with_element_type(array: Array, declared: TensorType | None) -> Array:
    """NumPy saves bf16 and the other types that it lacks as raw items, so only the signature can name them.

    As in IREE, unsigned items may stand for signless ones.
    """
    if not _is_raw(array.dtype):
        is_signless = declared is not None and declared.element.name == f"i{8 * array.itemsize}"
        return array.view(f"i{array.itemsize}") if is_signless and array.dtype.kind == "u" else array
    if declared is None or _saved_as(declared.element.dtype) != array.dtype:
        wanted = "the function has no tensor in this place" if declared is None else f"the function has {declared}"
        raise Error(f"the file holds raw {array.itemsize}-byte items, as NumPy saves bf16 or f8, but {wanted}")
    return array.view(declared.element.dtype)


def _saved_as(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return dtype if dtype.type.__module__ == "numpy" else np.dtype(f"V{dtype.itemsize}")


def write_array(path: str, array: Array, *, append: bool) -> None:
    write_files({path: contents(path, array, append=append)})


def contents(path: str, array: Array, *, append: bool = False) -> Contents:
    """Those of a `.npy` file, or raw row-major bytes under any other suffix."""

    def write(file: BinaryIO) -> None:
        if append and os.path.isfile(path):
            with open(path, "rb") as earlier:
                shutil.copyfileobj(earlier, file)
        if Path(path).suffix == ".npy":
            # Given a real file, NumPy would write through C's buffer, and lose the error of its last write.
            np.save(SimpleNamespace(write=file.write), array.view(_saved_as(array.dtype)))
        else:
            file.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)

    return write
