"""The noise across the image: a scale for each pixel, and a correlation between neighbours."""

from dataclasses import dataclass
from functools import reduce
from operator import mul

import numpy as np
from scipy import fft

from clearcube.engine.arrays import Array, band_matmul, bounded, namespace
from clearcube.engine.threads import by_blocks
from clearcube.linalg.medians import robust_spread
from clearcube.methods.auto import constants as c
from clearcube.methods.auto.prior.patches import mirrored
from clearcube.methods.auto.subspace import Subspace

type Groups = tuple[tuple[tuple[int, int], ...], ...]

REACH = 2
NEIGHBOURS = (
    ((-2, 0), (-1, 0), (1, 0), (2, 0)),
    ((0, -2), (0, -1), (0, 1), (0, 2)),
    ((-1, -1), (-1, 1), (1, -1), (1, 1)),
)


def roughness(discrepancy: Array) -> Array:
    """Half the mean squared difference between adjacent bands. Noise is jagged; a rare material is not."""
    xp = namespace(discrepancy)
    power = xp.vecdot(discrepancy, discrepancy)
    ends = (discrepancy[..., 0] ** 2 + discrepancy[..., -1] ** 2) / 2
    return (power - ends - xp.vecdot(discrepancy[..., 1:], discrepancy[..., :-1])) / discrepancy.shape[-1]


@dataclass(frozen=True)
class PixelNoise:
    """A pixel's log variance is what its neighbours predict, plus a share of its own departure from that."""

    typical: float
    """The roughness of a pixel whose scale is one."""
    weights: np.ndarray
    """For the neighbours in its column, those in its row and those on its diagonals."""
    own_share: float
    own_limit: float
    """A larger departure is no evidence of noise: the pixel may as well hold something rare."""
    offset: float
    highest: float
    """A larger scale needs loud pixels further off: a few that are rough together are an object."""

    @property
    def uneven(self) -> bool:
        return bool(self.own_share or self.weights.any())

    def scales(self, rough: Array) -> tuple[Array, Array]:
        """(rows, cols): each pixel's standard deviation, and the largest that there is evidence of.

        That is its own, if its neighbours are nearly as loud. `rough` is NaN where a pixel says nothing.
        """
        xp, variance = namespace(rough), self.variance(rough)
        near, far = (
            c.LOUDER_THAN_NEIGHBOURS * reduce(xp.maximum, neighbour_medians(variance, step=step))
            for step in (1, c.OBJECT_SIDE)
        )
        ceiling, scale = xp.sqrt(bounded(far, self.highest**2)), xp.ones_like(rough)
        if self.uneven:
            own = _logarithm(rough, self.typical)
            expected = sum(map(mul, self.weights.tolist(), neighbour_medians(own), strict=True))
            departure = bounded(own - expected, -self.own_limit, self.own_limit)
            scale = xp.minimum(xp.exp((expected + self.own_share * departure + self.offset) / 2), ceiling)
        return scale, xp.maximum(
            scale, xp.minimum(xp.sqrt(bounded(xp.minimum(variance, near), 0.0)), ceiling)
        )

    def variance(self, rough: Array) -> Array:
        """What each pixel's roughness says of its noise by itself; 0 where it says nothing."""
        xp = namespace(rough)
        return xp.where(xp.isnan(rough), 0.0, rough * float(np.exp(self.offset) / self.typical))


def learn_pixel_noise(rough: np.ndarray, halves: np.ndarray, places: np.ndarray) -> PixelNoise:
    """`halves` is the roughness of the pixels at these flat `places` in each half of the bands."""
    probed = np.nan_to_num(rough.ravel()[places])
    halves = halves * (probed / (halves.mean(axis=1) + 1e-30))[:, None]
    typical = float(np.exp(np.mean(np.log(np.maximum(probed, 1e-4)))))
    own = _logarithm(rough, typical)
    near = np.stack([image.ravel()[places] for image in neighbour_medians(own)], axis=1, dtype=np.float64)
    parts = _logarithm(halves, typical)
    parts -= parts.mean(axis=0)
    target = own.ravel()[places]
    weights = np.linalg.solve(near.T @ near + 1e-3 * len(near) * np.eye(near.shape[1]), near.T @ target)
    departure = target - near @ weights
    limit = c.OWN_SCALE_LIMIT * robust_spread(departure)
    # What the two halves of the spectrum agree on is not chance.
    first, second = np.clip(parts.T - near @ weights, -2 * limit, 2 * limit)
    share = float(np.clip(np.mean(first * second) / (np.mean((first + second) ** 2) / 4 + 1e-12), 0, 1))
    logs = near @ weights + share * np.clip(departure, -limit, limit)
    top = np.quantile(logs, c.LOUDEST_QUANTILE) + 2 * np.log(c.LOUDEST_MARGIN)
    if logs.std() < c.EVEN_NOISE + 3 * limit / np.sqrt(len(logs)):
        return PixelNoise(typical, np.zeros_like(weights), 0.0, 0.0, 0.0, c.LOUDEST_MARGIN)
    offset = -float(np.log(np.mean(np.exp(logs))))
    return PixelNoise(typical, weights, share, float(limit), offset, float(np.exp((top + offset) / 2)))


def neighbour_medians(image: Array, groups: Groups = NEIGHBOURS, step: int = 1) -> list[Array]:
    """For each group of four neighbours, in steps of so many pixels, the image of their median."""
    xp, (rows, cols), padded = namespace(image), image.shape, mirrored(image, REACH * step, REACH * step)
    medians = []
    for group in groups:
        corners = (((REACH + i) * step, (REACH + j) * step) for i, j in group)
        p, q, r, s = (padded[i : i + rows, j : j + cols] for i, j in corners)
        lower = xp.maximum(xp.minimum(p, q), xp.minimum(r, s))
        medians.append((lower + xp.minimum(xp.maximum(p, q), xp.maximum(r, s))) / 2)
    return medians


def noise_images(subspace: Subspace, centred: np.ndarray, strongest: int, channels: int) -> np.ndarray:
    """Jagged mixtures of adjacent bands, less their part along the `strongest` components."""
    band, channels = np.arange(centred.shape[2])[:, None], min(channels, centred.shape[2] // 2)
    signs = 1.0 if subspace.noise.lags.size else (-1.0) ** band
    probes = (band * channels // band.size == np.arange(channels)) * signs / subspace.noise.sigma[:, None]
    probes -= subspace.analysis[:, :strongest] @ (subspace.synthesis[:strongest] @ probes)
    probes /= np.sqrt(np.sum(probes * (subspace.noise.covariance @ probes), axis=0) + 1e-30)
    probes = probes.astype(np.float32)
    return by_blocks(lambda part: (band_matmul(part, probes).clip(-c.NOISE_CLIP, c.NOISE_CLIP),), centred)[0]


def autocorrelation(noise: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """(9, 9): of (tiles, rows, cols, channels) noise. Lags that chance or stripes could explain are 0."""
    size, lags = [fft.next_fast_len(side + 8, real=True) for side in valid.shape[1:]], np.arange(-4, 5)

    def products(images: np.ndarray) -> np.ndarray:
        spectrum = fft.rfft2(images, size)
        power = (spectrum.real**2 + spectrum.imag**2).reshape(-1, *spectrum.shape[-2:]).sum(axis=0)
        return fft.irfft2(power, size)[np.ix_(lags, lags)].astype(np.float64)

    pairs = np.maximum(products(valid.astype(np.float32)), 1)
    found = products(np.moveaxis(np.clip(noise, -4, 4), 3, 0) * valid) / pairs
    found /= max(found[4, 4], 1e-30)
    found[np.abs(found) < c.WEAKEST_NEIGHBOUR + 4 / np.sqrt(pairs * noise.shape[3])] = 0
    found[4, 4] = 1
    return found


def _logarithm(rough: Array, typical: float) -> Array:
    xp = namespace(rough)
    return xp.where(xp.isnan(rough), 0.0, xp.log(bounded(rough / typical, c.QUIETEST_PIXEL)))
