"""The metrics that compare value with value: MPSNR, SAM, ERGAS and RSE. One pass gives all four."""

from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from clearcube.engine.threads import add, blocks, parallel_map
from clearcube.metrics.pair import Pair, weighted


class Sums(NamedTuple):
    """Sums over the values that both cubes hold, in units of the peak; the arrays are per band."""

    values: np.ndarray
    reference: np.ndarray
    squared_reference: np.ndarray
    squared_error: np.ndarray
    spectra: int
    angle: float


def pointwise_metrics(pair: Pair) -> dict[str, float]:
    """The four metrics, by name."""
    parts = []
    for rows in pair.reference.strips():
        reference, estimate = pair.read(rows)
        cuts = [(reference[block], estimate[block]) for block in blocks(reference)]
        parts += parallel_map(partial(_sums, peak=pair.peak), cuts)
    sums = reduce(add, parts)
    present = weighted(sums.values)
    mse = sums.squared_error[present] / sums.values[present]
    mean = sums.reference[present] / sums.values[present]
    with np.errstate(divide="ignore", invalid="ignore"):
        return {
            "mpsnr": float(-10 * np.log10(mse).mean()),
            "sam": float(np.degrees(np.divide(sums.angle, sums.spectra))),
            "ergas": float(100 * np.sqrt(np.where(mse > 0, mse / mean**2, 0).mean())),
            "rse": float(np.sqrt(sums.squared_error.sum() / sums.squared_reference.sum())),
        }


def _sums(block: tuple[np.ndarray, np.ndarray], peak: float) -> Sums:
    x, y = (np.divide(part, peak, dtype=np.float64).reshape(-1, part.shape[2]) for part in block)
    error = x - y
    missing = np.isnan(error)
    values = np.full(x.shape[1], len(x))
    if missing.any():
        x[missing] = y[missing] = error[missing] = 0
        values -= missing.sum(axis=0)
    xx, yy, xy = np.vecdot(x, x), np.vecdot(y, y), np.vecdot(x, y)
    # A zero spectrum has no direction: skipped in the reference, a right angle away in the estimate.
    cosine = np.divide(xy, np.sqrt(xx * yy), out=np.zeros_like(xy), where=xx * yy > 0)[xx > 0]
    return Sums(
        values,
        x.sum(axis=0),
        np.einsum("pb,pb->b", x, x),
        np.einsum("pb,pb->b", error, error),
        cosine.size,
        float(np.arccos(cosine.clip(-1, 1)).sum()),
    )
