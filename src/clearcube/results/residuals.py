"""What was removed from a cube, and how it is shared between bands."""

import numpy as np

from clearcube.engine.arrays import Array, namespace


def residual(before: Array, after: Array) -> Array:
    """`before` minus the floating-point `after`, and 0 where a value came back as it was, even a NaN."""
    xp = namespace(after)
    with np.errstate(invalid="ignore", over="ignore"):
        return xp.where(xp.isfinite(after), xp.astype(before, after.dtype, copy=False) - after, 0.0)


def band_correlation(removed: np.ndarray) -> np.ndarray:
    """Pearson's correlation between the bands of a (rows, cols, bands) residual.

    Pixels with no residual in any band are missing, and left out. A band with none gives NaN.
    """
    pixels = removed.reshape(-1, removed.shape[2])
    pixels = pixels[pixels.any(axis=1)].astype(np.float64)
    with np.errstate(invalid="ignore"):
        pixels /= np.abs(pixels).max(axis=0, initial=0)
        pixels -= pixels.sum(axis=0) / len(pixels)
        moments = pixels.T @ pixels
        spread = np.sqrt(np.diag(moments))
        return np.clip(moments / np.outer(spread, spread), -1, 1)
