"""The noise mixture of each band: a Gaussian core that may grow with the signal, and a Cauchy tail.

    z = residual / (scale · √(1 + slope · signal))
    p(z) = (1 − share) · N(z) + share · Cauchy(z; tail)

A Cauchy tail bounds the pull of an outlier however wild it is, and also fits noise that is merely heavy.
"""

import math
from dataclasses import dataclass

import numpy as np

from clearcube.engine.arrays import Array, asarray_like, gathered, namespace, to_host, union_masks
from clearcube.methods.auto.spatial.windows import dilated, eroded, solid_blocks

RAREST, NOTABLE, COMMONEST = 1e-5, 1e-3, 0.6
NARROWEST_TAIL = 3.0
DARKEST_VARIANCE = 0.1
# Bands whose |z| tell a rare pixel from a faulty value, and how large those are in an ordinary pixel at most.
WITNESS_BANDS = 24
USUAL_MEDIAN, USUAL_QUARTILE = 1.2, 1.7
# A value strays if it lies further out than this many sigmas.
STRAY = 2.0
# A run of stray bands is real if faults would make it less than once in e to this power, or so.
FEATURE_EVIDENCE = 11.0
# A feature of this many bands belongs to a material, and takes part in the fit.
BROAD_FEATURE = 6


@dataclass(frozen=True)
class BandMixture:
    """One value for each band."""

    scale: np.ndarray
    share: np.ndarray
    tail: np.ndarray
    slope: np.ndarray | None
    """Relative growth of the variance for each unit of signal; None if there is none in any band."""
    darkest: np.ndarray
    """The lowest relative variance."""
    mean_weight: np.ndarray
    """Of `trust` over variance, missing values included."""
    boost: np.ndarray
    """Undoes the shrinkage of weighted residuals: E[trust] / E[d(trust · z) / dz]."""

    @classmethod
    def gaussian(cls, scale: np.ndarray) -> "BandMixture":
        """With no tail to speak of."""
        ones = np.ones(scale.size)
        return cls(scale, ones * RAREST, ones * NARROWEST_TAIL, None, ones * DARKEST_VARIANCE, ones, ones)

    @property
    def has_outliers(self) -> bool:
        return bool(self.share.mean() > NOTABLE)

    def standardised(self, residual: Array, signal: Array) -> tuple[Array, Array | None]:
        """z, and the relative variance of each value if that depends on the centred `signal`."""
        z = residual * asarray_like(residual, 1 / self.scale)
        if self.slope is None:
            return z, None
        xp = namespace(residual)
        variance = xp.maximum(
            1 + signal * asarray_like(signal, self.slope), asarray_like(signal, self.darkest)
        )
        return z / xp.sqrt(variance), variance

    def trust(self, z: Array) -> Array:
        """Of a (pixels, bands) table: from 1 for a value of the core to near 0 for an outlier.

        A pixel that fits badly in many bands is rare, not faulty, so its values judge each other.
        """
        xp = namespace(z)
        sound = np.flatnonzero(self.share <= max(np.median(self.share), 0.02))
        witnesses = asarray_like(z, sound[:: -(-sound.size // WITNESS_BANDS)].copy())
        sizes = xp.abs(xp.take(z, witnesses, axis=1))
        # The upper quartile tells more than the median, if impulses are too rare to reach it.
        upper = sizes.shape[1] >= 12 and self.share[sound].mean() < 0.02
        place = (sizes.shape[1] - 1) * (3 if upper else 2) // 4
        usual = USUAL_QUARTILE if upper else USUAL_MEDIAN
        pixel_scale = xp.sort(sizes, axis=1, stable=False)[:, place : place + 1] / usual
        trust = self.score_ratio(z / xp.clip(pixel_scale, 1.0, None))
        broad = self.features(z, BROAD_FEATURE)
        return trust if broad is None else xp.where(broad, 1.0, trust)

    def features(self, z: Array, length: int) -> Array | None:
        """Runs of `length` bands or more that stray together, further than noise or chance impulses would."""
        xp, bands = namespace(z), z.shape[-1]
        flat = xp.reshape(z, (-1,))
        runs = union_masks(*(eroded(side, 0, length) for side in (flat > STRAY, flat < -STRAY)))
        if runs is None:
            return None
        starts = to_host(xp.nonzero(runs)[0])
        places = starts[starts % bands <= bands - length, None] + np.arange(length)
        size = np.abs(gathered(z, places))
        surprise = np.minimum(size**2 / 2, 1 - np.log(self.share[places % bands])).sum(axis=1)
        # Loud impulses beside a quiet value do not make a longer feature.
        real = (surprise > FEATURE_EVIDENCE + 2 * length) & (size.min(axis=1) > 0.15 * size.max(axis=1))
        if not real.any():
            return None
        features = np.zeros(z.size, dtype=bool)
        features[places[real]] = True
        # A band beside a run is its edge if it strays the same way, however much less.
        for end, beyond in ((places[real, 0], -1), (places[real, -1], 1)):
            end = end[(end + beyond) // bands == end // bands]
            ratio = gathered(z, end + beyond) / gathered(z, end)
            features[(end + beyond)[(ratio > 0) & (ratio < 1)]] = True
        return asarray_like(z, features.reshape(z.shape))

    def regions(self, stray: Array) -> Array | None:
        """Solid patches of a band that stray the same way, as chance impulses would not: scene."""
        unlikely = {size: (self.share + 0.03) ** (size * size) < 1e-8 for size in (3, 5)}
        found = []
        for size in (3,) if unlikely[3].all() else (3, 5):
            blocks = union_masks(solid_blocks(stray > 0, size), solid_blocks(stray < 0, size))
            found.append(None if blocks is None else blocks & asarray_like(blocks, unlikely[size]))
        blocks = union_masks(*found)
        return None if blocks is None else dilated(dilated(blocks, 0, 3), 1, 3)[1:-1, 1:-1, :]

    def score_ratio(self, z: Array) -> Array:
        """The score of the mixture over that of its core, −p′(z) / (z · p(z))."""
        xp = namespace(z)
        square, tail = z * z, asarray_like(z, self.tail**2)
        odds = xp.clip(square, 0.0, 150.0)
        spread = odds + tail
        odds *= -0.5
        odds = xp.exp(odds)
        spread *= asarray_like(z, (1 - self.share) / self.share * math.sqrt(math.pi / 2) / self.tail)
        odds *= spread
        square += tail
        ratio = 2 / square
        ratio += odds
        odds += 1
        ratio /= odds
        return ratio

    def density(self, residual: np.ndarray, band: int) -> np.ndarray:
        z, share, tail = residual / self.scale[band], self.share[band], self.tail[band]
        core = np.exp(-0.5 * z**2) / math.sqrt(2 * math.pi)
        return ((1 - share) * core + share * tail / (math.pi * (tail**2 + z**2))) / self.scale[band]


def straying(z: Array) -> Array:
    """1 or −1 where z is well above or below zero, else 0."""
    xp = namespace(z)
    return xp.astype(z > STRAY, xp.int8) - xp.astype(z < -STRAY, xp.int8)
