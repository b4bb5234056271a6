"""The patch prior at full, half and quarter size: a wider patch reaches the blotches of coarse noise."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from clearcube.engine.arrays import Array, asarray_like, band_matmul, namespace
from clearcube.engine.threads import blocks, parallel_map
from clearcube.methods.auto.pictures import constants as c
from clearcube.methods.auto.pictures.groups import correction, group_side
from clearcube.methods.auto.pictures.noise import of_eigenvalues
from clearcube.methods.auto.prior import PatchPrior, learn_prior


@dataclass(frozen=True)
class Pyramid:
    """A prior for one size of a picture, and perhaps the same for half that size."""

    whiten: np.ndarray
    """(bands, bands): to channels whose noise is uncorrelated within a pixel, and of variance 1."""
    prior: PatchPrior
    half: Pyramid | None = None
    half_weight: float = 0.0
    """The half size's say in the frequencies that both sizes see."""
    grouped: bool = False
    """Whether the estimate is refined in groups of like patches, which needs white noise."""

    @classmethod
    def learn(
        cls,
        tiles: np.ndarray,
        level: np.ndarray,
        valid: np.ndarray,
        lags: np.ndarray,
        halvings: int,
        effort: int = 1,
    ) -> Pyramid:
        """From (tiles, rows, cols, bands), whose noise has the autocovariance `lags` × `level`²."""
        centre = len(lags) // 2
        whiten = of_eigenvalues(lambda values: values**-0.5, lags[centre, centre])
        side = int(np.clip(round(math.sqrt(c.PATCH_VALUES / tiles.shape[3])), *c.SIDES))
        prior = learn_prior(
            band_matmul(tiles, whiten), level, valid, whiten @ lags @ whiten, side=side, effort=effort
        )
        if not halvings or min(valid.shape[1:]) < 2 * c.SMALLEST_HALF:
            return cls(whiten, prior)
        variance = np.trace(lags[centre, centre])
        binning = np.outer([1, 2, 1], [1, 2, 1])[..., None, None] / 16
        lags = np.pad(lags, [(centre, centre)] * 2 + [(0, 0)] * 2)
        lags = ndimage.convolve(lags, binning, mode="constant")[::2, ::2]
        tiles, level, shares = (
            np.stack([*map(_halved, part)]) for part in (tiles, level, valid.astype(np.float32))
        )
        # Halving halves white noise, which gives both sizes an equal say. Coarse noise keeps more.
        weight = math.sqrt(np.trace(lags[centre, centre]) / variance)
        return cls(whiten, prior, cls.learn(tiles, level, shares == 1, lags, halvings - 1), weight)

    @property
    def halo(self) -> int:
        first = self.prior.halo if self.half is None else 2 * self.half.halo + 2
        return first + self.grouped * (c.TILE + group_side(len(self.whiten)) - 2)

    def noise_in(self, values: Array, level: Array, start: int, variance: bool) -> tuple[Array, Array | None]:
        """The noise in rows that begin at the scene's row `start`, and if asked the error variance left."""
        colour = np.linalg.inv(self.whiten)
        white = band_matmul(values, self.whiten)
        clean, error = self.prior.denoise(white, level, variance=variance)
        white -= clean
        del clean
        noise = band_matmul(white, colour)
        del white
        if self.half is not None:
            small, small_level, found = (_halved(part, start % 2) for part in (values, level, noise))
            missed = self.half_weight * (self.half.noise_in(small, small_level, start // 2, False)[0] - found)
            rows, cols = np.arange(noise.shape[0]) + start % 2, np.arange(noise.shape[1])

            def add(some: slice) -> None:
                noise[some, ...] += _doubled(_doubled(missed, rows[some], 0), cols, 1)

            parallel_map(add, blocks(noise))
        if self.grouped:
            white = band_matmul(noise, self.whiten)
            noise -= band_matmul(
                correction(band_matmul(values, self.whiten) - white, white, level, start), colour
            )
        return noise, None if error is None else band_matmul(error, colour**2)


def _halved(image: Array, odd: int = 0) -> Array:
    """Means of 2 × 2 pixels, on a grid that every strip of a scene shares."""
    for axis, first in enumerate((-odd, 0)):
        lines = np.arange(first, image.shape[axis], 2)
        image = _lines(image, lines, axis) + _lines(image, lines + 1, axis)
    return image / 4


def _doubled(image: Array, lines: np.ndarray, axis: int) -> Array:
    """These lines of an image twice the size, by linear interpolation."""
    return 0.75 * _lines(image, lines // 2, axis) + 0.25 * _lines(image, lines // 2 + lines % 2 * 2 - 1, axis)


def _lines(image: Array, lines: np.ndarray, axis: int) -> Array:
    return namespace(image).take(image, asarray_like(image, lines.clip(0, image.shape[axis] - 1)), axis=axis)
