"""A reference and an estimate, read side by side."""

from typing import Any

import numpy as np

from clearcube.inputs.source import Source


class Pair:
    """Two cubes of one shape, cut down to the bands in which the reference holds a scene."""

    def __init__(self, reference: Any, estimate: Any, mask: Any = None, peak: float | None = None) -> None:
        self.reference, self.estimate = Source(reference, mask), Source(estimate)
        if self.reference.shape != self.estimate.shape:
            raise ValueError(
                f"the reference has shape {self.reference.shape} and the estimate {self.estimate.shape}"
            )
        if peak is not None and not 0 < peak < np.inf:
            raise ValueError(f"peak must be a positive number, got {peak!r}")
        self.bands = self.reference.ranges.scene
        low, high = self.reference.ranges.limits
        self.peak = high - low if peak is None else float(peak)

    def read(self, rows: slice) -> tuple[np.ndarray, np.ndarray]:
        """Those rows of the reference and the estimate."""
        reference, estimate = self.reference.read(rows), self.estimate.read(rows)
        if self.bands.all():
            return reference, estimate
        return reference.compress(self.bands, axis=2), estimate.compress(self.bands, axis=2)


def mean_of_bands(totals: np.ndarray, weights: np.ndarray) -> float:
    """The mean of totals / weights over the bands that have any weight."""
    return float(np.mean(totals[weighted(weights)] / weights[weighted(weights)]))


def weighted(weights: np.ndarray) -> np.ndarray:
    """True for the bands that have any weight, of which there must be one."""
    if not weights.any():
        raise ValueError("nothing to score: too few values are present in both cubes")
    return weights > 0
