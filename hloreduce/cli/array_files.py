"""The tensors that `--input`, `--expected_output` and `--output` name: spelt out, or in files."""

from __future__ import annotations

import itertools
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any, BinaryIO

import numpy as np

from hloreduce.cli import tensor_formats, values
from hloreduce.cli.common import Contents, report, write_files
from hloreduce.ir.diagnostics import Error, suggestion
from hloreduce.ir.types import DYNAMIC, ELEMENT_OF_DTYPE, ELEMENT_TYPES, I1, Array, TensorType, Type

IGNORED = "(ignored)"
#: A file of named arrays, and perhaps one of the names.
ARCHIVE = re.compile(r"[@+*](.*?\.(?:npz|safetensors))(?::(.*))?", re.IGNORECASE | re.DOTALL)
_NAMES_SHOWN = 8


def read_arrays(flag: str, texts: Sequence[str], declared: Sequence[Type]) -> list[Array | None]:
    """The tensors that the uses of `flag` give, with None for `(ignored)`.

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
            elif archive := ARCHIVE.fullmatch(text):
                arrays += _from_archive(archive[1], archive[2], declared[len(arrays) :])
            elif text.startswith(("@", "+", "*")) and not values.is_number(text):
                mode, path = text[0], text[1:]
                if mode == "@" or path not in streams:
                    streams[path] = tensor_formats.map_npy(path)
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
    return tensor_formats.map_raw(elements[1:], type_)


def _from_archive(path: str, name: str | None, declared: Sequence[Type]) -> list[Array]:
    """The array of that name, or all of them. Each of the `declared` types takes the first that is left and fits it."""
    is_npz = path.lower().endswith(".npz")
    arrays = (tensor_formats.read_npz if is_npz else tensor_formats.map_safetensors)(path, name)
    left = {key: array for key, array in arrays.items() if array is not None}
    if not left:
        hint = suggestion(name or "", arrays) or f"; it has {_listed(arrays) or 'none'}"
        raise Error("the file holds no array" + (f" {values.abridge(name)}{hint}" if name is not None else ""))
    if len(left) > len(declared):
        counts = (
            f"the file holds {len(left)} array{'s' * (len(left) > 1)}, and the function has room for {len(declared)}"
        )
        raise Error(counts + f"; name each one, as in @{path}:{next(iter(left))}" * (name is None))
    taken: dict[str, Array] = {}
    for type_ in declared[: len(left)]:
        assert isinstance(type_, TensorType)
        fitting = (key for key, array in left.items() if _fits(array, type_))
        if (key := next(fitting, None)) is None:
            raise Error(
                f"no array is a {type_}; left are {_listed(f'{k} ({x.dtype}{list(x.shape)})' for k, x in left.items())}"
            )
        taken[key] = _with_element_type(left.pop(key), type_)
    if not is_npz and len(set(map(values.type_of, taken.values()))) < len(taken):
        report(f"note: '{path}' keeps no order, so tensors of one type are taken by their names: {_listed(taken)}")
    return list(taken.values())


def _listed(names: Iterable[str]) -> str:
    first = list(itertools.islice(names, _NAMES_SHOWN + 1))
    return ", ".join(first[:_NAMES_SHOWN] + ["..."] * (len(first) > _NAMES_SHOWN))


def _fits(array: Array, type_: TensorType) -> bool:
    if array.ndim != type_.rank or any(n not in (DYNAMIC, m) for n, m in zip(type_.shape, array.shape, strict=True)):
        return False
    try:
        return bool(_with_element_type(array, type_).dtype == type_.element.dtype)
    except Error:
        return False


def _with_element_type(array: Array, declared: TensorType | None) -> Array:
    """NumPy saves bf16 and the other types that it lacks as raw items, so only the signature can name them.

    As in IREE, unsigned items may stand for signless ones.
    """
    if not tensor_formats.is_raw(array.dtype):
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
