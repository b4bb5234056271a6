"""The pass of `mgmm` over the pixels: which component each belongs to, and the moments that follow.

These are block functions for any array namespace. They work in float64, because the noise is found as a
small difference of the moments.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from clearcube.engine.arrays import Array, asarray_like, namespace, to_host_float64
from clearcube.linalg.conjugate import conjugate_gradient

# In nats for each pixel: how near the filled values come to their optimum.
FILL_TOLERANCE = 1e-3
# No measurement lies this many spreads out, and its square would drown the other pixels' moments.
ABSURD = 1e4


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

    def less(self, offset: np.ndarray) -> "ComponentMoments":
        """The moments of y − offset."""
        sums = self.sums - self.counts[:, None] * offset
        squares = self.squares - self.sums[:, :, None] * offset - offset[:, None] * sums[:, None, :]
        return self._replace(sums=sums, squares=squares)


@dataclass(frozen=True)
class Assigner:
    """Pixel y belongs to component k in proportion to exp(level_k − dᵀ precision_k d / 2), d = y − mean_k."""

    centre: np.ndarray
    """What is taken from a pixel to give y."""
    level: np.ndarray
    mean: np.ndarray
    precision: np.ndarray
    """With the pixel's coefficients integrated out."""
    gap_variance: np.ndarray
    """The posterior variance of a missing value, by component and band."""
    gain: np.ndarray
    """Within component k, the pixel's coefficients are gain_k d."""

    def moments(self, pixels: Array, missing: Array | None) -> ComponentMoments:
        """The moments of a block of pixels."""
        xp = namespace(pixels)
        pixels = self._centred(pixels)
        filled, shares = self._assign(pixels, missing)
        unused = xp.any(xp.abs(pixels) > ABSURD, axis=1)
        if missing is not None:
            unused = unused | xp.all(missing, axis=1)
        shares = xp.where(unused, 0.0, shares)
        sums, squares = [], []
        for index, values in enumerate(filled):
            weighted = values * xp.sqrt(shares[index, :, None])
            sums.append(to_host_float64(shares[index, :] @ values))
            squares.append(to_host_float64(weighted.T @ weighted))
        gaps = (
            0 * self.mean if missing is None else to_host_float64(shares @ xp.astype(missing, shares.dtype))
        )
        entropy = np.sum(gaps * (1 + np.log(2 * np.pi * self.gap_variance))) / 2
        entropy -= to_host_float64(xp.sum(shares * xp.log(xp.maximum(shares, 1e-300))))
        counts = to_host_float64(xp.sum(shares, axis=1))
        return ComponentMoments(
            counts, np.stack(sums), np.stack(squares), gaps * self.gap_variance, float(entropy)
        )

    def coefficients(self, pixels: Array, missing: Array | None) -> Array:
        """The posterior mean of each pixel's coefficients."""
        pixels = self._centred(pixels)
        filled, shares = self._assign(pixels, missing)
        return sum(
            shares[index, :, None]
            * (values @ asarray_like(pixels, gain.T) - asarray_like(pixels, gain @ mean))
            for index, (values, gain, mean) in enumerate(zip(filled, self.gain, self.mean, strict=True))
        )

    def _centred(self, pixels: Array) -> Array:
        xp = namespace(pixels)
        exact = xp.astype(pixels, xp.float64)
        return exact - asarray_like(exact, self.centre)

    def _assign(self, pixels: Array, missing: Array | None) -> tuple[list[Array], Array]:
        """The pixels as each component fills their gaps, and the (components, pixels) responsibilities."""
        xp = namespace(pixels)
        components = range(self.level.size)
        if missing is not None and not xp.any(missing):
            missing = None
        filled = [pixels if missing is None else self._fill(pixels, missing, index) for index in components]
        if len(filled) == 1:
            return filled, xp.ones_like(pixels[None, :, 0])
        scores = []
        for index in components:
            offsets = filled[index] - asarray_like(pixels, self.mean[index])
            score = -xp.vecdot(offsets @ asarray_like(pixels, self.precision[index]), offsets) / 2
            if missing is not None:
                widths = np.log(2 * np.pi * self.gap_variance[index]) / 2
                score += xp.astype(missing, pixels.dtype) @ asarray_like(pixels, widths)
            scores.append(score + float(self.level[index]))
        stacked = xp.stack(scores)
        odds = xp.exp(xp.maximum(stacked - xp.max(stacked, axis=0), -200.0))
        return filled, odds / xp.sum(odds, axis=0)

    def _fill(self, pixels: Array, missing: Array, index: int) -> Array:
        """`pixels` with each gap at its most probable value under one component."""
        xp = namespace(pixels)
        mean, precision = asarray_like(pixels, self.mean[index]), asarray_like(pixels, self.precision[index])
        gaps = xp.astype(missing, pixels.dtype)
        variance = gaps * asarray_like(pixels, self.gap_variance[index])
        offsets = xp.where(missing, 0.0, pixels - mean)
        guesses = conjugate_gradient(
            lambda guess: gaps * (guess @ precision),
            lambda pull: variance * pull,
            -gaps * (offsets @ precision),
            tolerance=FILL_TOLERANCE,
            max_iter=100,
        )
        return mean + offsets + guesses
