"""The array back end: NumPy on the host, or any array-API library on its own device.

Functions over blocks of pixels use the namespace of their input. Fitted models are small, so they stay
NumPy arrays on the host, and `asarray_like` moves their parts to wherever a block is.
"""

from collections.abc import Callable
from functools import reduce
from operator import or_
from typing import Any

import numpy as np
from array_api_compat import array_namespace, is_cupy_array

type Array = Any
"""An array of any back end."""

type Progress = Callable[[float], None]
"""Receives the share of the work that is done, from 0 to 1."""


def namespace(array: Array) -> Any:
    """The array-API namespace of `array`."""
    return np if isinstance(array, np.ndarray) else array_namespace(array)


def to_host(array: Array) -> np.ndarray:
    """`array` as a NumPy array, copied only if it is on another device."""
    if isinstance(array, np.ndarray | np.generic):
        return np.asarray(array)
    return array.get() if is_cupy_array(array) else np.from_dlpack(array, device="cpu")


def to_host_float64(array: Array) -> np.ndarray:
    """A block's statistic in float64 on the host, where totals are kept."""
    return to_host(array).astype(np.float64)


def to_host_numbers(*scalars: Array) -> list[Any]:
    """Arrays of one value as Python numbers, for one wait on their device."""
    if isinstance(scalars[0], np.generic):
        return [scalar.item() for scalar in scalars]
    xp = namespace(scalars[0])
    return to_host(xp.stack([xp.astype(scalar, scalars[0].dtype) for scalar in scalars])).tolist()


def to_host_together(*arrays: Array) -> list[np.ndarray]:
    """Arrays of one type as NumPy arrays, for one wait on their device."""
    if isinstance(arrays[0], np.ndarray):
        return list(arrays)
    xp = namespace(arrays[0])
    packed = to_host(xp.concat([xp.reshape(array, (-1,)) for array in arrays]))
    parts = np.split(packed, np.cumsum([array.size for array in arrays[:-1]], dtype=np.intp))
    return [part.reshape(array.shape) for part, array in zip(parts, arrays, strict=True)]


def assign(target: Array, source: Array, *, where: Array | None = None) -> None:
    """Copy `source`, an array or a number, into `target`, cast to its type, perhaps only in places."""
    if isinstance(target, np.ndarray):
        # In one pass, and nearly free where the mask is mostly false.
        np.copyto(target, source, casting="unsafe", where=True if where is None else where)
        return
    xp = namespace(target)
    source = source if isinstance(source, int | float) else xp.astype(source, target.dtype, copy=False)
    target[...] = source if where is None else xp.where(where, source, target)


def assign_result(target: Array, operation: str, first: Array, second: Array) -> None:
    """Write an element-wise operation, such as "subtract", into `target`, in the precision of that."""
    if isinstance(target, np.ndarray):
        # One pass, where a copy and an operation in place would be two.
        getattr(np, operation)(first, second, out=target, dtype=target.dtype, casting="unsafe")
        return
    xp = namespace(target)
    target[...] = getattr(xp, operation)(xp.astype(first, target.dtype, copy=False), second)


def bounded(array: Array, low: float, high: float = np.inf) -> Array:
    """`array` clipped. NumPy's `maximum` is slower, and array-api-compat's `clip` waits for the device."""
    xp = namespace(array)
    return array.clip(low, high) if xp is np else xp.minimum(xp.maximum(array, low), high)


def masked(values: Array, kept: Array) -> Array:
    """Finite `values` with zeros outside the mask `kept`. A product is several times as fast as `where`."""
    return values * (kept if isinstance(kept, np.ndarray) else namespace(kept).astype(kept, values.dtype))


def asarray_like(block: Array, host: np.ndarray) -> Array:
    """`host` on the device of `block`; floating-point values take the precision of `block`."""
    xp = namespace(block)
    dtype = block.dtype if host.dtype.kind == "f" else None
    return xp.asarray(host, dtype=dtype, device=block.device)


def band_matmul(spectra: Array, matrix: np.ndarray) -> Array:
    """(..., n) spectra times a host matrix of (n, m), as one product."""
    xp = namespace(spectra)
    product = xp.reshape(spectra, (-1, spectra.shape[-1])) @ asarray_like(spectra, matrix)
    return xp.reshape(product, (*spectra.shape[:-1], matrix.shape[1]))


def zeros(block: Array, shape: tuple[int, ...], dtype: Any = None) -> Array:
    """Zeros on the device of `block`, of its dtype unless another is given."""
    return namespace(block).zeros(shape, dtype=block.dtype if dtype is None else dtype, device=block.device)


def any_of(*masks: Array | None) -> Array | None:
    """The union of masks, where None stands for one that is all false. It does not wait for a device."""
    given = [mask for mask in masks if mask is not None]
    return reduce(or_, given) if given else None


def union_masks(*masks: Array | None) -> Array | None:
    """The same, but None too if the masks are all false."""
    return any_of(*(mask for mask in masks if mask is not None and namespace(mask).any(mask)))


def to_device_of(other: Array, array: Array) -> Array:
    """`array` in the library of `other`, and there on its device."""
    xp = namespace(other)
    return array if namespace(array) is xp else xp.asarray(to_host(array), device=other.device)


def to_device(array: Array, name: str | None) -> Array:
    """`array` on the named device; None leaves it where it is."""
    if name == "cuda":
        return load_cupy().asarray(array)
    return to_host(array) if name == "cpu" else array


def gpu_memory(array: Array, name: str | None) -> int | None:
    """All the bytes of the GPU that `to_device` would leave `array` on, or None if there is none."""
    if name == "cuda":
        return load_cupy().cuda.Device().mem_info[1]
    return array.device.mem_info[1] if name is None and is_cupy_array(array) else None


def load_cupy() -> Any:
    """The CuPy module, or a one-line reason why the GPU cannot be used."""
    try:
        import cupy
    except ImportError:
        raise ValueError(
            "device 'cuda' needs an NVIDIA GPU and CuPy: in the clearcube folder, run pip install \".[cuda]\""
        ) from None
    if not cupy.cuda.is_available():
        raise ValueError("device 'cuda' needs an NVIDIA GPU with its driver, and CuPy found none")
    return cupy
