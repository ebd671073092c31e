"""A caller's arrays: taking them without a copy, letting go of them before a call returns, and finding a device."""

from __future__ import annotations

import importlib
import sys
import weakref
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from hloreduce.ir.diagnostics import Error, suggestion
from hloreduce.runtime.masks import is_masked, with_masks

BACKENDS = ("tuned", "xla", "reference")

_Results = TypeVar("_Results")

_DLPACK_HOST = (1, 3)  # plain and pinned memory

#: The `id` of each living JAX array that lies in the device memory of another library.
_lent: set[int] = set()


def check_backend(backend: object) -> None:
    if not isinstance(backend, str) or backend not in BACKENDS:
        hint = suggestion(str(backend), BACKENDS)
        raise Error(f"backend is {backend!r}; expected 'tuned', 'xla' or 'reference'{hint}")


def load_jax() -> Any:
    """Import JAX, once jaxlib's MLIR is whole. Two threads that imported them at once would leave both broken."""
    importlib.import_module("hloreduce.syntax.jaxlib_bridge")
    return importlib.import_module("jax")


def is_jax(value: object) -> bool:
    """Whether `value` is a JAX array or tracer. Nothing can be one before JAX is imported."""
    return isinstance(value, getattr(sys.modules.get("jax"), "Array", ()))


def is_tracer(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("jax.core"), "Tracer", ()))


def is_borrowed(value: object) -> bool:
    """Whether `value` is an array of another library, which JAX takes only through DLPack."""
    return hasattr(value, "__dlpack_device__") and not isinstance(value, np.ndarray | type) and not is_jax(value)


def as_array(value: Any, *, may_be_masked: bool = False) -> Any:
    """`value` as a NumPy array in native byte order, a JAX array or a tracer, sharing its memory where that can be."""
    if type(value) is not np.ndarray:
        if is_jax(value):
            return value
        if is_borrowed(value):
            return _borrow(value)
        try:
            array = with_masks(value)
        except (RuntimeError, TypeError, ValueError) as error:
            raise Error(f"cannot read a {type(value).__name__} as an array: {error}") from None
        has_mask = is_masked(array) or (hasattr(value, "filled") and isinstance(value, np.ndarray))
        if has_mask and not (may_be_masked and is_masked(array)):
            raise Error("a masked array would lose its mask; pass its filled() values, or its data and mask apart")
        value = array
    return value if value.dtype.isnative else value.astype(value.dtype.newbyteorder("="))


def _borrow(value: Any) -> Any:
    # PyTorch exports no tensor that records gradients, or whose conjugation or negation is still pending.
    if hasattr(value, "resolve_conj"):
        value = value.detach().resolve_conj().resolve_neg()
    try:
        is_narrow = any(name in str(getattr(value, "dtype", "")) for name in ("bfloat16", "float8"))
        is_on_host = value.__dlpack_device__()[0] in _DLPACK_HOST
        if is_on_host and not is_narrow:
            return np.from_dlpack(value)
        jax = load_jax()
        # JAX, unlike NumPy, knows the narrow floats and the GPUs, but it takes only dense layouts.
        with jax.enable_x64(True):
            array = jax.dlpack.from_dlpack(value.contiguous() if hasattr(value, "contiguous") else value)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise Error(f"cannot take a {type(value).__name__} through DLPack: {error}") from None
    if is_on_host:
        return np.asarray(array)
    _lent.add(id(array))
    weakref.finalize(array, _lent.discard, id(array))
    return array


def wait_if_lent(arguments: Sequence[Any], results: _Results) -> _Results:
    """`results`, once JAX has stopped reading any of the `arguments` that their owner can write to."""
    for array in arguments:
        if isinstance(array, np.ndarray) or id(array) in _lent:
            sys.modules["jax"].block_until_ready(results)
            break
    return results


def wants_numpy(arrays: Sequence[Any]) -> bool:
    """Whether a reduction of the first array, with the others as its options, gives NumPy's arrays and types."""
    return type(arrays[0]) is np.ndarray and not any(map(is_tracer, arrays[1:]))


def call_through_jax(call: Callable[..., Sequence[Any]], *arrays: Any) -> Sequence[Any]:
    """The results of a jitted reduction. For NumPy input it runs at once, even while a function is being traced."""
    if not wants_numpy(arrays):
        return wait_if_lent(arrays, call(*arrays))
    jax = sys.modules["jax"]
    with jax.core.eval_context():
        # Had a result failed meanwhile, JAX would abort the process as NumPy asked for its memory.
        return [as_result(result.block_until_ready()) for result in call(*arrays)]


def as_result(array: Any) -> Any:
    """What a function of NumPy's would return: an array that the caller may write to, or a scalar for rank 0."""
    copy = np.array(array)
    return copy if copy.ndim else copy[()]


def find_device(device: Any) -> Any:
    """The `jax.Device` that `device` stands for: itself, or the first local one of a platform."""
    jax = load_jax()
    if isinstance(device, jax.Device):
        return device
    if not isinstance(device, str) or device not in ("cpu", "gpu"):
        raise Error(f"device is {device!r}; expected 'cpu', 'gpu' or a jax.Device")
    try:
        return jax.local_devices(backend=device)[0]
    except RuntimeError:
        if device == "cpu":
            raise Error("JAX has no CPU device; add 'cpu' to JAX_PLATFORMS") from None
        raise Error(
            "JAX finds no GPU. For an NVIDIA card, install its driver and run `pip install 'jax[cuda13]'` (the extra "
            "hloreduce[cuda]); for an AMD card, install ROCm 7 and run `pip install 'jax[rocm7-local]'`"
        ) from None


def platform_names(device: Any) -> tuple[str, ...]:
    """The names that `jax.export` may have for the platform of `device`, or of JAX's default one."""
    load_jax()
    from jax.extend.backend import get_default_device

    platform = (get_default_device() if device is None else find_device(device)).platform
    return ("cuda", "rocm") if platform == "gpu" else (platform,)
