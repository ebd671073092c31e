"""The layout of XLA's FFI that the launcher relies on, and the check of it against jaxlib's own header."""

from __future__ import annotations

import re
from pathlib import Path

API_VERSION = 0, 3

#: Where `xla/ffi/api/c_api.h` puts the fields that we use, in bytes. Each struct starts with its size.
OFFSETS = {
    "CallFrame.extension_start": 8,
    "CallFrame.api": 16,
    "CallFrame.ctx": 24,
    "CallFrame.args.size": 56,
    "CallFrame.args.args": 72,
    "CallFrame.rets.size": 96,
    "CallFrame.rets.rets": 112,
    "Buffer.data": 24,
    "Metadata_Extension.extension_base.type": 8,
    "Metadata_Extension.extension_base.next": 16,
    "Metadata_Extension.metadata": 24,
    "Metadata.api_version.struct_size": 8,
    "Metadata.api_version.major_version": 24,
    "Metadata.api_version.minor_version": 28,
    "Api.XLA_FFI_Error_Create": 48,
    "Api.XLA_FFI_Error_Destroy": 64,
    "Api.XLA_FFI_ThreadPool_Schedule": 136,
    "Api.XLA_FFI_ThreadPool_NumThreads": 144,
    "Error_Create_Args.message": 16,
    "Error_Create_Args.errc": 24,
    "Error_Destroy_Args.error": 16,
    "ThreadPool_Schedule_Args.ctx": 16,
    "ThreadPool_Schedule_Args.task": 24,
    "ThreadPool_Schedule_Args.data": 32,
    "ThreadPool_NumThreads_Args.ctx": 16,
    "ThreadPool_NumThreads_Args.num_threads": 24,
}


def ffi_problem(include_dir: str) -> str | None:
    """Why the FFI of the jaxlib whose headers are in `include_dir` cannot be trusted with our handlers, if so."""
    header = Path(include_dir, "xla", "ffi", "api", "c_api.h")
    text = header.read_text("utf-8", "replace") if header.is_file() else ""
    if not (found := re.search(r"#define XLA_FFI_API_MAJOR (\d+)", text)):
        return "this jaxlib does not say which version of the XLA FFI it has"
    if int(found[1]) != API_VERSION[0]:
        return f"this jaxlib has version {found[1]} of the XLA FFI, and kernels are made for version {API_VERSION[0]}"
    offsets = _offsets(text)
    moved = next((path for path, offset in OFFSETS.items() if offsets.get(path) != offset), None)
    return moved and f"this jaxlib has another layout of the XLA FFI than kernels are made for, at {moved}"


def _offsets(header: str) -> dict[str, int]:
    """Each field of the structs that we use. Their members are structs, or scalars of four or eight bytes."""
    text = re.sub(r"_XLA_FFI_API_STRUCT_FIELD\((\w+)\);", r"void* \1;", re.sub(r"//.*", "", header))
    structs = dict(re.findall(r"struct (\w+) \{([^}]*)\}", text))
    small = {"int", "int32_t", "uint32_t", *re.findall(r"typedef (?:enum \{[^}]*\}|u?int32_t) (\w+);", text)}

    def layout(name: str) -> tuple[dict[str, int], int]:
        offsets, end = {}, 0
        for type_, field in re.findall(r"([\w*]+) (\w+);", structs.get(name, "")):
            inner, size = layout(type_) if type_ in structs else ({}, 4 if type_ in small else 8)
            offsets[field] = end = end + -end % min(size or 8, 8)
            offsets |= {f"{field}.{member}": end + offset for member, offset in inner.items()}
            end += size
        return offsets, end + -end % 8

    names = {path.partition(".")[0] for path in OFFSETS}
    return {f"{name}.{field}": offset for name in names for field, offset in layout(f"XLA_FFI_{name}")[0].items()}
