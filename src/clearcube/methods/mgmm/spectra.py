"""The pass of `mgmm` over the pixels: which component each belongs to, and the moments that follow.

These are block functions for any array namespace. The moments are in float64, because the noise is found as
a small difference between them.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from clearcube.engine.arrays import Array, asarray_like, band_matmul, bounded, namespace, to_host_float64
from clearcube.linalg.conjugate import conjugate_gradient

# In nats for each pixel: how near the filled values come to their optimum.
FILL_TOLERANCE = 1e-3
# No measurement lies this many spreads out, and its square would drown the other pixels' moments.
ABSURD = 1e4
# A pixel with less responsibility than this is left out of a component's moments.
NEGLIGIBLE = 1e-9
# In noise levels. A value further out would leak more than the noise into its pixel's other bands.
SPIKE = 20.0
# A pixel with more such values is of another kind, which is for the mixture to model.
MOST_SPIKES = 6


class ComponentMoments(NamedTuple):
    """Sums over pixels y, weighted by each component's responsibility r. They add over blocks."""

    counts: np.ndarray
    """Σ r"""
    sums: np.ndarray
    """Σ r E[y]"""
    squares: np.ndarray
    """Σ r E[y] E[y]ᵀ"""
    gap_variance: np.ndarray
    """Σ r Var[y], by band: only missing values have any."""
    entropy: float
    """Of the responsibilities and the missing values."""

    def less(self, offset: np.ndarray) -> ComponentMoments:
        """The moments of y − offset."""
        sums = self.sums - self.counts[:, None] * offset
        squares = self.squares - self.sums[:, :, None] * offset - offset[:, None] * sums[:, None, :]
        return self._replace(sums=sums, squares=squares)


@dataclass(frozen=True)
class Assigner:
    """Pixel y belongs to component k in proportion to exp(level_k − |d whitener_k|² / 2), d = y − mean_k."""

    centre: np.ndarray
    """What is taken from a pixel to give y."""
    level: np.ndarray
    mean: np.ndarray
    whitener: np.ndarray
    """With the pixel's coefficients integrated out."""
    gap_variance: np.ndarray
    """The posterior variance of a missing value, by component and band."""
    gain: np.ndarray
    """Within component k, the pixel's coefficients are gain_k d."""
    commonest: int

    @cached_property
    def precision(self) -> np.ndarray:
        return self.whitener @ self.whitener.mT

    def moments(self, pixels: Array, missing: Array | None) -> ComponentMoments:
        """The moments of a block of pixels."""
        xp = namespace(pixels)
        pixels = pixels - asarray_like(pixels, self.centre)
        filled, responsibilities = self._assign(pixels, missing)
        unused = xp.any(xp.abs(pixels) > ABSURD, axis=1)
        if missing is not None:
            unused = unused | xp.all(missing, axis=1)
        responsibilities = xp.where(unused | (responsibilities <= NEGLIGIBLE), 0.0, responsibilities)
        sums, squares = [], []
        for index, values in enumerate(filled):
            members = xp.nonzero(responsibilities[index, :])[0]
            roots = xp.sqrt(xp.take(responsibilities[index, :], members))
            weighted = xp.astype(xp.take(values, members, axis=0), xp.float64)
            weighted *= roots[:, None]
            sums.append(to_host_float64(roots @ weighted))
            squares.append(to_host_float64(weighted.T @ weighted))
        gaps = (
            0 * self.mean
            if missing is None
            else to_host_float64(responsibilities @ xp.astype(missing, responsibilities.dtype))
        )
        entropy = np.sum(gaps * (1 + np.log(2 * np.pi * self.gap_variance))) / 2
        entropy -= to_host_float64(xp.sum(responsibilities * xp.log(xp.maximum(responsibilities, 1e-300))))
        counts = to_host_float64(xp.sum(responsibilities, axis=1))
        return ComponentMoments(
            counts, np.stack(sums), np.stack(squares), gaps * self.gap_variance, float(entropy)
        )

    def coefficients(self, pixels: Array, missing: Array | None) -> tuple[Array, Array]:
        """Each pixel's responsibilities, (components, pixels, 1), and its mean coefficients under each."""
        xp = namespace(pixels)
        filled, responsibilities = self._assign(pixels - asarray_like(pixels, self.centre), missing)
        means = [
            band_matmul(values, gain.T) - asarray_like(pixels, gain @ mean)
            for values, gain, mean in zip(filled, self.gain, self.mean, strict=True)
        ]
        return xp.astype(responsibilities[:, :, None], pixels.dtype), xp.stack(means)

    def spikes(self, pixels: Array, missing: Array | None) -> Array | None:
        """Values far from what the rest of their pixel predicts, under the commonest component.

        A spike drags every prediction with it, so they are taken out one at a time, the furthest first.
        """
        xp, index = namespace(pixels), self.commonest
        precision = self.precision[index]
        roots = np.sqrt(precision.diagonal())

        def distances(values: Array) -> Array:
            return xp.abs(band_matmul(values - asarray_like(values, self.mean[index]), precision / roots))

        pixels = bounded(pixels - asarray_like(pixels, self.centre), -ABSURD, ABSURD)
        if missing is not None and xp.any(missing):
            pixels = self._fill(pixels, missing, index)
        away = distances(pixels)
        suspect = xp.max(away, axis=1) > SPIKE
        if not xp.any(suspect):
            return None
        filled, away = (measured := pixels[suspect]), away[suspect]
        gaps = known = xp.zeros_like(measured, dtype=xp.bool) if missing is None else missing[suspect]
        for _ in range(min(MOST_SPIKES, roots.size // 4)):
            furthest = (away > SPIKE) & (away == xp.max(away, axis=1, keepdims=True))
            if not xp.any(furthest):
                break
            gaps = gaps | furthest
            filled = self._fill(measured, gaps, index)
            away = distances(filled)
        usual = xp.sqrt(xp.maximum(xp.mean(away**2, axis=1, keepdims=True), 1.0))
        found = xp.zeros_like(pixels, dtype=xp.bool)
        found[suspect] = ~known & (xp.abs(measured - filled) * asarray_like(filled, roots) > SPIKE * usual)
        return found

    def _assign(self, pixels: Array, missing: Array | None) -> tuple[list[Array], Array]:
        """The pixels as each component fills their gaps, and the (components, pixels) responsibilities."""
        xp = namespace(pixels)
        components = range(self.level.size)
        if missing is not None and not xp.any(missing):
            missing = None
        filled = [pixels if missing is None else self._fill(pixels, missing, index) for index in components]
        if len(filled) == 1:
            return filled, xp.ones_like(pixels[None, :, 0], dtype=xp.float64)
        scores = []
        for index in components:
            white = band_matmul(filled[index] - asarray_like(pixels, self.mean[index]), self.whitener[index])
            score = -xp.astype(xp.vecdot(white, white), xp.float64) / 2
            if missing is not None:
                widths = np.log(2 * np.pi * self.gap_variance[index]) / 2
                score += xp.astype(missing, score.dtype) @ asarray_like(score, widths)
            scores.append(score + float(self.level[index]))
        stacked = xp.stack(scores)
        odds = xp.exp(xp.maximum(stacked - xp.max(stacked, axis=0), -200.0))
        return filled, odds / xp.sum(odds, axis=0)

    def _fill(self, pixels: Array, missing: Array, index: int) -> Array:
        """`pixels` with each gap at its most probable value under one component."""
        xp = namespace(pixels)
        gappy = xp.any(missing, axis=1)
        exact, missing = xp.astype(pixels[gappy], xp.float64), missing[gappy]
        mean, precision = (asarray_like(exact, part[index]) for part in (self.mean, self.precision))
        gaps = xp.astype(missing, exact.dtype)
        variance = gaps * asarray_like(exact, self.gap_variance[index])
        offsets = xp.where(missing, 0.0, exact - mean)
        guesses = conjugate_gradient(
            lambda guess: gaps * (guess @ precision),
            lambda pull: variance * pull,
            -gaps * (offsets @ precision),
            tolerance=FILL_TOLERANCE,
            max_iter=100,
        )
        filled = xp.asarray(pixels, copy=True)
        filled[gappy] = xp.astype(mean + offsets + guesses, pixels.dtype)
        return filled
