"""Calling a plan's `run` with every buffer next to a page that may not be touched, and with a pool of our own."""

import ctypes
import functools
import mmap

import numpy as np

from hloreduce.codegen.cpu import machine

_WORD = ctypes.c_int64
_RUN, _LAUNCH, _PHASE = (ctypes.CFUNCTYPE(None, *[_WORD] * count) for count in (4, 3, 6))


def guarded(array, at_end):
    """A copy that starts or ends at a page which nothing may touch."""
    page, room = mmap.PAGESIZE, -(-array.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    whole = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
    for start in (0, page + room):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(whole.ctypes.data + start), ctypes.c_size_t(page), 0) == 0
    start = page + (room - array.nbytes) * at_end
    copy = whole[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


@functools.cache
def _load(text, target):
    code = machine.object_file(text + "define ptr @find() { ret ptr @run }", target)
    return _RUN(ctypes.CFUNCTYPE(ctypes.c_void_p)(machine.link_object(code, "find"))())


def run_guarded(text, target, arguments, result_types, scratch_bytes, sizes=(), at_end=True):
    """The results of the module `text`. A result whose type is None is the first argument.

    With `at_end`, each unit runs alone and the last one first, as some number of threads might have them.
    """

    def litter(size):
        return guarded(np.frombuffer(np.random.default_rng(size).bytes(size), np.uint8), at_end)

    def launch(pool, phase, _):
        function, buffers, sizes, scratch, units, _, local_bytes, _ = (_WORD * 8).from_address(phase)
        local = litter(local_bytes)
        for begin, end in [(unit, unit + 1) for unit in reversed(range(units))] if at_end else [(0, units)]:
            _PHASE(function)(buffers, sizes, scratch, local.ctypes.data, begin, end)

    given = [guarded(array, at_end) for array in arguments]
    results = [litter(t.nbytes).view(t.element.dtype).reshape(t.shape) if t else given[0] for t in result_types]
    buffers, numbers = np.array([each.ctypes.data for each in given + results]), np.array(sizes, np.int64)
    scratch, pool = litter(scratch_bytes), _LAUNCH(launch)
    _load(text, target)(buffers.ctypes.data, numbers.ctypes.data, scratch.ctypes.data, ctypes.addressof(pool))
    return results
