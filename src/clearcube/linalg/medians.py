"""Medians of many short runs. NumPy sorts these several times as fast as `np.median` selects in them."""

import numpy as np

from clearcube.engine.reductions import band_count


def median(values: np.ndarray, axis: int | None = None) -> np.ndarray:
    """The middle value, or the upper of the two."""
    ordered = np.sort(values, axis=axis)
    return np.take(ordered, ordered.shape[axis or 0] // 2, axis=axis or 0)


def robust_spread(values: np.ndarray, axis: int | None = None) -> np.ndarray:
    """The standard deviation about zero that the median size implies."""
    return 1.4826 * median(np.abs(values), axis)


def median_present(values: np.ndarray, present: np.ndarray) -> np.ndarray:
    """Of each row. `values` are 0 where not present, and never negative."""
    ordered, length = np.sort(values, axis=1), values.shape[1]
    middle = length - (band_count(present).astype(np.intp) + 1) // 2
    return ordered[np.arange(len(ordered)), np.minimum(middle, length - 1)]
