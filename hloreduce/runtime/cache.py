"""The cache on disk: one file for each entry, named by the hash of all that the entry depends on.

An entry holds machine code, so it is read only if nobody else could have written it and its checksum holds. It is
written whole, by a rename, so processes need no lock. Any failure is a miss.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import pickle
import re
import sys
import tempfile
import zlib
from pathlib import Path
from typing import Any

from hloreduce.ir.diagnostics import warn

MOST_BYTES = 256 << 20

_PREFIX = "hloreduce-"
_ENTRY = re.compile(rf"{_PREFIX}[0-9a-f]{{64}}(\.\w+)?")  # with a suffix while it is being written
_BLOCK = 4096


def folder() -> Path | None:
    """Where the entries lie, or None if the cache is off."""
    if (named := os.environ.get("HLOREDUCE_CACHE")) is not None:
        return Path(os.path.expanduser(named)) if named else None
    usual = os.path.expanduser("~/Library/Caches" if sys.platform == "darwin" else "~/.cache")
    bases = filter(os.path.isabs, (os.environ.get("XDG_CACHE_HOME", ""), usual))
    return next((Path(base, "hloreduce") for base in bases), None)


@functools.cache
def source_digest() -> str:
    """A hash of this package's own files. A version number would not tell one state of a checkout from the next."""
    digest, package = hashlib.sha256(), os.path.dirname(os.path.dirname(__file__))
    paths = (os.path.join(parent, name) for parent, _, names in os.walk(package) for name in names)
    for path in sorted(path for path in paths if path.endswith((".py", ".ll")) and os.path.isfile(path)):
        with open(path, "rb", buffering=0) as file:
            digest.update(os.fsencode(path.removeprefix(package)) + b"\0" + file.read())
    return digest.hexdigest()


source_digest()  # now, while the files are still those that were imported


def entry(*parts: object) -> Path | None:
    """The file for what depends on `parts` and on our source, or None if the cache is off."""
    if (parent := folder()) is None:
        return None
    digest = hashlib.sha256(source_digest().encode())
    for part in parts:
        digest.update(hashlib.sha256(str(part).encode(errors="surrogateescape")).digest())
    return parent / f"{_PREFIX}{digest.hexdigest()}"


def read(path: Path) -> Any:
    """What was written there, or None."""
    try:
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | getattr(os, "O_NONBLOCK", 0))) as file:
            status = os.fstat(file.fileno())
            if hasattr(os, "geteuid") and (status.st_uid != os.geteuid() or status.st_mode & 0o022):
                return None
            data = file.read()
    except OSError:
        return None
    if not data or data[:32] != _checksum(path, data[32:]):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)  # the entries used least lately go first
    return pickle.loads(zlib.decompress(data[32:]))


def write(path: Path, value: object) -> None:
    data = zlib.compress(pickle.dumps(value), 1)
    if len(data) > MOST_BYTES // 8:
        return
    try:
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        _make_room(path.parent, len(data) + _BLOCK)
        descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=f"{path.name}.")
        try:
            with open(descriptor, "wb") as file:
                file.write(_checksum(path, data) + data)
            os.replace(name, path)
        finally:
            Path(name).unlink(missing_ok=True)
    except OSError as error:
        _complain(path.parent, error.strerror)


def _checksum(path: Path, data: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + data).digest()


#: How many more bytes this process may write into a folder before it must look at what is there.
_room: dict[Path, int] = {}


def _make_room(parent: Path, size: int) -> None:
    _room[parent] = _room.get(parent, 0) - size
    if _room[parent] >= 0:
        return
    _room[parent] = MOST_BYTES // 16
    found = []
    for file in os.scandir(parent):
        with contextlib.suppress(OSError):  # another process may be clearing too
            found += [(file.stat().st_mtime, file.stat().st_size, file.path)] if _ENTRY.fullmatch(file.name) else []
    total = size + _room[parent]
    for _, taken, name in sorted(found, reverse=True):
        total += taken + _BLOCK
        if total > MOST_BYTES:
            with contextlib.suppress(OSError):
                os.unlink(name)


@functools.cache
def _complain(parent: Path, problem: str | None) -> None:
    warn(f"cannot write to the cache '{parent}': {problem}; set HLOREDUCE_CACHE to another folder, or to ''", None)
