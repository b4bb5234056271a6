"""Reductions of spectra and strips. NumPy's own take several times as long, above all on short rows."""

import numpy as np

from clearcube.engine.arrays import Array, band_matmul, namespace
from clearcube.engine.threads import blocks, parallel_map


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


def extremes(values: Array) -> tuple[Array, Array]:
    """The least and the largest value, in one pass through the cache and on all cores."""
    xp = namespace(values)

    def of_rows(rows: slice) -> tuple[Array, Array]:
        # CuPy reduces a strided view far more slowly than a copy of it.
        part = values[rows, ...] if xp is np else xp.reshape(values[rows, ...], (-1,))
        return xp.min(part), xp.max(part)

    pairs = parallel_map(of_rows, blocks(values))
    if len(pairs) == 1:
        return pairs[0]
    lows, highs = map(xp.stack, zip(*pairs, strict=True))
    return xp.min(lows), xp.max(highs)


def _reduced(operation: np.ufunc, values: np.ndarray, bits: str) -> np.ndarray:
    found = operation.reduceat(values.ravel().view(bits), np.arange(0, values.size, values.shape[-1]))
    return found.view(values.dtype).reshape(values.shape[:-1])
