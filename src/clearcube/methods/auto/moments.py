"""The weighted moments of a sample's spectra, and of the differences between neighbouring pixels."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from clearcube.engine.threads import add, blocks, parallel_map
from clearcube.methods.auto import constants as c


class SampleMoments(NamedTuple):
    mean: np.ndarray
    covariance: np.ndarray
    differences: np.ndarray | None
    """The covariance of the diagonal differences in 2 × 2 blocks, if there are enough of them."""
    pixels: int


def sample_moments(
    spectra: np.ndarray,
    shares: np.ndarray,
    scale: np.ndarray,
    unseen: np.ndarray | float,
    *,
    differenced: bool,
) -> SampleMoments:
    """Of (rows, cols, bands) spectra, each divided by the `scale` of its noise and counted by its share.

    The mean ignores `scale`, which rises with the noise in photon counts and would pull it down.
    `unseen` is the variance that each band lacks because some of its values were imputed.
    """
    _, cols, bands = spectra.shape
    mean = shares.ravel() @ spectra.reshape(-1, bands) / shares.sum()
    root = (np.sqrt(shares) / scale).astype(np.float32)
    variance = np.divide(1, root**2, out=np.full_like(root, np.inf), where=root**2 > 0)
    axes = [axis for axis in (0, 1) if root.shape[axis] > 1]
    for axis in axes:
        variance = np.delete(variance, 0, axis) + np.delete(variance, -1, axis)
    usable = np.isfinite(variance)
    wanted = differenced * min(c.DIFFERENCES_PER_BAND[1] * bands / max(usable.sum(), 1), 1)

    def of_rows(cut: slice) -> np.ndarray:
        some = slice(cut.start, cut.start + int(np.ceil(wanted * (cut.stop - cut.start))))
        steps = spectra[some.start : some.stop + 1]
        for axis in axes:
            steps = np.diff(steps, axis=axis)
        parts = ((spectra[cut] - mean) * root[cut, :, None], steps / np.sqrt(variance[some, :, None]))
        # In float32 the strongest component's rounding would drown the noise.
        first, second = (part.reshape(-1, bands).astype(np.float64) for part in parts)
        return np.r_[(first.T @ first).ravel(), (second.T @ second).ravel(), usable[some].sum()]

    sums = reduce(add, parallel_map(of_rows, blocks(spectra, values_each=cols * min(bands, 100))))
    (covariance, differences), quads = sums[:-1].reshape(2, bands, bands), sums[-1]
    count, lacking = int(np.count_nonzero(shares)), np.diag(np.broadcast_to(unseen, bands))
    enough = quads > c.DIFFERENCES_PER_BAND[0] * bands
    return SampleMoments(
        mean, covariance / count + lacking, differences / quads + lacking if enough else None, count
    )
