"""Reduce each spectrum to one number. NumPy's own reductions take several times as long on short rows."""

import numpy as np

from clearcube.engine.arrays import Array, band_matmul, namespace


def band_any(mask: Array) -> Array:
    """Whether any value along the last axis is true."""
    if not isinstance(mask, np.ndarray):
        return namespace(mask).any(mask, axis=-1)
    return _reduced(np.bitwise_or, mask, "u1")


def band_max(sizes: Array) -> Array:
    """The largest along the last axis of floats that are not negative, and so sort as their bits do."""
    if not isinstance(sizes, np.ndarray):
        return namespace(sizes).max(sizes, axis=-1)
    return _reduced(np.maximum, sizes, f"i{sizes.itemsize}")


def band_count(mask: Array) -> Array:
    """How many values along the last axis are true, in float32."""
    xp = namespace(mask)
    return band_matmul(xp.astype(mask, xp.float32), np.ones((mask.shape[-1], 1)))[..., 0]


def pixel_count(mask: np.ndarray) -> np.ndarray:
    """How many values of each band are true."""
    return np.einsum("pb->b", mask.reshape(-1, mask.shape[-1]).view(np.uint8), dtype=np.uint32).astype(float)


def _reduced(operation: np.ufunc, values: np.ndarray, bits: str) -> np.ndarray:
    found = operation.reduceat(values.ravel().view(bits), np.arange(0, values.size, values.shape[-1]))
    return found.view(values.dtype).reshape(values.shape[:-1])
