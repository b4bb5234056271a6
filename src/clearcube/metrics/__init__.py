"""How close an estimate is to a clean reference.

Every function takes the reference first. Both are (rows, cols, bands) or (rows, cols) arrays of any real
dtype, or files from `clearcube.open`, which are read strip by strip. Left out of every metric are values
missing in either (NaN, masked, no-data, bad bands, or true in `mask`) and bands that are constant in the
reference. `peak` defaults to the reference's highest value, less its lowest if that is negative, so that
units do not matter.
"""

from clearcube.engine.arrays import Array
from clearcube.metrics.features import feature_similarity
from clearcube.metrics.pair import Pair
from clearcube.metrics.pointwise import pointwise_metrics
from clearcube.metrics.structure import structural_similarity

__all__ = ["DECIMALS", "ergas", "fsim", "mpsnr", "mssim", "rse", "sam", "scores"]

DECIMALS = {"mpsnr": 2, "mssim": 4, "sam": 2, "ergas": 2, "fsim": 4, "rse": 4}
"""Every metric's name, with the decimals that it is printed to."""


def scores(
    reference: Array, estimate: Array, *, mask: Array | None = None, peak: float | None = None
) -> dict[str, float]:
    """Every metric, by name."""
    pair = Pair(reference, estimate, mask, peak)
    found = pointwise_metrics(pair) | {"mssim": structural_similarity(pair), "fsim": feature_similarity(pair)}
    return {name: found[name] for name in DECIMALS}


def mpsnr(
    reference: Array, estimate: Array, *, mask: Array | None = None, peak: float | None = None
) -> float:
    """Mean over bands of the peak signal-to-noise ratio, in dB; infinite if a band is exact."""
    return pointwise_metrics(Pair(reference, estimate, mask, peak))["mpsnr"]


def mssim(
    reference: Array, estimate: Array, *, mask: Array | None = None, peak: float | None = None
) -> float:
    """Mean over bands of the structural similarity, with an 11×11 Gaussian window; 1 is exact."""
    return structural_similarity(Pair(reference, estimate, mask, peak))


def fsim(reference: Array, estimate: Array, *, mask: Array | None = None, peak: float | None = None) -> float:
    """Mean over bands of the feature similarity; 1 is exact."""
    return feature_similarity(Pair(reference, estimate, mask, peak))


def sam(reference: Array, estimate: Array, *, mask: Array | None = None) -> float:
    """Mean over pixels of the angle between the two spectra, in degrees."""
    return pointwise_metrics(Pair(reference, estimate, mask))["sam"]


def ergas(reference: Array, estimate: Array, *, mask: Array | None = None) -> float:
    """100 × the root of the mean over bands of (RMS error / the reference's band mean)²."""
    return pointwise_metrics(Pair(reference, estimate, mask))["ergas"]


def rse(reference: Array, estimate: Array, *, mask: Array | None = None) -> float:
    """The norm of the error over the norm of the reference."""
    return pointwise_metrics(Pair(reference, estimate, mask))["rse"]
