"""Reading tensors from raw, `.npy`, `.npz` and safetensors files. All but `.npz` are mapped."""

from __future__ import annotations

import io
import json
import math
import os
import re
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO, Any, BinaryIO, Literal, NamedTuple

import numpy as np

from hloreduce.cli import values
from hloreduce.ir.diagnostics import Error
from hloreduce.ir.limits import check_tensor
from hloreduce.ir.types import ELEMENT_OF_DTYPE, ELEMENT_TYPES, Array, TensorType

_SAFETENSORS_TYPES = {
    **{name.upper(): name for name in ("f16", "bf16", "f32", "f64", "i8", "i16", "i32", "i64")},
    **{f"U{bits}": f"ui{bits}" for bits in (8, 16, 32, 64)},
    **{"BOOL": "i1", "C64": "complex<f32>", "F8_E4M3": "f8E4M3FN", "F8_E5M2": "f8E5M2", "F8_E8M0": "f8E8M0FNU"},
}


class _Layout(NamedTuple):
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    order: Literal["C", "F"] = "C"

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


def is_raw(dtype: np.dtype[Any]) -> bool:
    """Whether this is how NumPy saves bf16 and the other types that it lacks."""
    return dtype in (np.dtype("V1"), np.dtype("V2"))


def map_raw(path: str, type_: TensorType) -> Array:
    with _open(path) as file:
        size = os.fstat(file.fileno()).st_size
        if size != type_.nbytes:
            raise Error(f"{values.format_type(type_)} takes {type_.nbytes} bytes, but the file has {size}")
        return _map(file, _Layout(type_.element.dtype, type_.shape))


def map_npy(path: str) -> Iterator[Array]:
    """Each array of a file, which may hold several one after another."""
    with _open(path) as file:
        end = os.fstat(file.fileno()).st_size
        while file.tell() < end:
            yield _map(file, _npy_header(file, end))


def read_npz(path: str, only: str | None) -> dict[str, Array | None]:
    """The arrays in the order in which they were saved. If `only` names one, the others are None."""
    arrays: dict[str, Array | None] = {}
    try:
        with _open(path) as file, zipfile.ZipFile(file) as archive:
            for entry in archive.infolist():
                name = entry.filename.removesuffix(".npy")
                arrays[name] = None
                if only in (None, name):
                    with archive.open(entry) as member:
                        layout = _npy_header(member, entry.file_size)
                        flat = np.frombuffer(member.read(), layout.dtype, math.prod(layout.shape))
                    arrays[name] = _checked(flat.reshape(layout.shape, order=layout.order))
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise Error(f"not a .npz file that NumPy can read ({str(error)[:80]})") from None
    return arrays


def map_safetensors(path: str, only: str | None) -> dict[str, Array | None]:
    """As `read_npz`. The format keeps no order, so the names are sorted as JAX sorts the leaves of a tree."""
    with _open(path) as file:
        end = os.fstat(file.fileno()).st_size
        length = int.from_bytes(file.read(8), "little")
        try:
            entries = {**json.loads(file.read(length if length <= end else 0))}
            entries.pop("__metadata__", None)
            return {
                name: _map_entry(file, name, entries[name], 8 + length, end) if only in (None, name) else None
                for name in sorted(entries, key=_path_in_tree)
            }
        except (ValueError, TypeError, KeyError, RecursionError) as error:
            raise Error(f"not a safetensors file ({type(error).__name__}: {str(error)[:80]})") from None


def _map_entry(file: BinaryIO, name: str, entry: dict[str, Any], data: int, end: int) -> Array:
    if entry["dtype"] not in _SAFETENSORS_TYPES:
        raise Error(f"{values.abridge(name)} has the type {values.abridge(str(entry['dtype']))}, which is not read")
    start, stop = entry["data_offsets"]
    layout = _Layout(ELEMENT_TYPES[_SAFETENSORS_TYPES[entry["dtype"]]].dtype, tuple(entry["shape"]))
    _check_fit(layout, end - data - start)
    if start < 0 or stop - start != layout.nbytes:
        raise Error(f"{values.abridge(name)} takes {layout.nbytes} bytes, but lies from {start} to {stop}")
    file.seek(data + start)
    return _map(file, layout)


def _path_in_tree(name: str) -> list[tuple[int, str]]:
    """An index in a list sorts as a number, as does that of `arg10`. A key of a dictionary sorts as text."""
    parts = re.split(r"[./]", re.sub(r"^(?:arg|arr|input|output)_?(?=[0-9]+$)", "", name))
    return [(len(part) if part.isdecimal() else 0, part) for part in parts]


def _open(path: str) -> BinaryIO:
    if os.path.exists(path) and not os.path.isfile(path):
        raise Error("not a regular file, so it cannot be mapped")
    return open(path, "rb")


def _npy_header(file: IO[bytes], end: int) -> _Layout:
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
    if _native(dtype) not in ELEMENT_OF_DTYPE and not is_raw(dtype):
        raise Error(f"the file holds items of type {dtype}, which are not numbers that MLIR has")
    layout = _Layout(dtype, shape, "F" if fortran else "C")
    _check_fit(layout, end - file.tell())
    return layout


def _check_fit(layout: _Layout, left: int) -> None:
    shape = layout.shape
    if any(type(size) is not int or size < 0 for size in shape):
        raise Error(f"the file's header gives the shape {shape}")
    check_tensor(TensorType(shape, ELEMENT_OF_DTYPE.get(_native(layout.dtype), ELEMENT_TYPES["ui8"])))
    if layout.nbytes > left:
        raise Error(f"the file is cut off: an array of shape {shape} takes {layout.nbytes} bytes, but {left} are left")


def _map(file: BinaryIO, layout: _Layout) -> Array:
    """The array at the file's position, which moves past it."""
    start, (dtype, shape, order) = file.tell(), layout
    array = np.asarray(np.memmap(file, dtype, "r", start, shape, order)) if layout.nbytes else np.empty(shape, dtype)
    file.seek(start + layout.nbytes)
    return _checked(array)


def _checked(array: Array) -> Array:
    if array.dtype == np.bool_ and array.view(np.uint8).max(initial=0) > 1:
        raise Error("an i1 takes one byte that is 0 or 1, but the file has other bytes")
    return array.astype(_native(array.dtype), copy=False)


def _native(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return dtype if dtype.isnative else dtype.newbyteorder("=")
