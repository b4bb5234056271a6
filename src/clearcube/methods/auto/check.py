"""The one safeguard: where what would be removed does not look like the noise, the measurement stays.

What would be removed is summed over windows of adjacent bands and squares of pixels. A sum that noise would
not reach keeps its window; sums that are too large all along the spectrum keep the whole pixel.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy import ndimage

from clearcube.engine.arrays import Array, asarray_like, band_matmul, bounded, masked, namespace, zeros
from clearcube.engine.reductions import band_max
from clearcube.engine.scatter import put_rows
from clearcube.linalg.medians import robust_spread
from clearcube.methods.auto import constants as c
from clearcube.methods.auto.band_noise import BandNoise
from clearcube.methods.auto.prior.patches import by_pieces, window_sums


@dataclass(frozen=True)
class NoiseCheck:
    """Limits for each of `CHECK_SIDES`."""

    filters: np.ndarray
    """(bands, windows): each gives noise of unit variance."""
    windows: np.ndarray
    """(windows, bands): how much of each band a window keeps."""
    narrow: int
    """How many of the windows, the first, have the least width."""
    smoother: np.ndarray
    """(bands, bands): passes the part of a spectrum that the windows can see."""
    jagged: np.ndarray
    """The variance of the noise in each band of the other part."""
    peak: np.ndarray
    """(sides, windows)."""
    power: np.ndarray

    @cached_property
    def _widening(self) -> np.ndarray:
        """The sums over the wider windows follow from the narrow ones to 2%, for less work."""
        shapes = self.filters / self.filters[:, : self.narrow].sum(axis=1, keepdims=True)
        return np.linalg.lstsq(shapes[:, : self.narrow], shapes[:, self.narrow :])[0].astype(np.float32)

    @cached_property
    def _banded(self) -> list[tuple[slice, np.ndarray]]:
        """The narrow filters in groups, each with the few bands that it reaches."""
        groups = []
        for first in range(0, self.narrow, c.CHECK_GROUP):
            part = self.filters[:, first : min(first + c.CHECK_GROUP, self.narrow)]
            reached = np.flatnonzero(part.any(axis=1))
            bands = slice(int(reached[0]), int(reached[-1]) + 1)
            groups.append((bands, part[bands].T.astype(np.float32)))
        return groups

    def beyond(self, spectra: Array, images: Array, synthesis: np.ndarray, loudest: Array) -> Array:
        """(rows, cols, sides): whether the square that begins at each pixel is beyond a limit.

        What would be removed is `spectra` less `images` times `synthesis`; its noise is at most `loudest`.
        """
        xp, own = namespace(spectra), self.filters[:, : self.narrow]
        scene, widening = asarray_like(spectra, (synthesis @ own).T), asarray_like(spectra, self._widening.T)

        def of_piece(spectra: Array, images: Array, loudest: Array) -> tuple[Array]:
            # With a long row for each window, NumPy's loops are quickest.
            (rows, cols), table = loudest.shape, _by_channel(spectra)
            sums = xp.concat([asarray_like(table, part) @ table[bands, :] for bands, part in self._banded])
            sums -= scene @ _by_channel(images)
            sums *= 1 / xp.reshape(loudest, (-1,))
            beyond = zeros(sums, (rows, cols, len(c.CHECK_SIDES)), xp.bool)
            evidence = xp.concat([sums, widening @ sums])
            for index, (side, sums) in enumerate(_pooled(evidence, rows, cols)):
                squares, over = sums * sums, zeros(sums, (rows * cols,), xp.bool)
                over[: sums.shape[1]] = xp.any(
                    squares > asarray_like(sums, self.peak[index, :, None] ** 2), axis=0
                )
                over[: sums.shape[1]] |= xp.ones_like(squares[:, 0]) @ squares > float(self.power[index])
                beyond[:, : cols - side + 1, index] = xp.reshape(over, (rows, cols))[:, : cols - side + 1]
            return (beyond,)

        beyond = zeros(spectra, (*loudest.shape, len(c.CHECK_SIDES)), xp.bool)
        by_pieces(of_piece, [beyond], spectra, images, loudest, halo=(0, max(c.CHECK_SIDES) - 1))
        return beyond

    def restored(
        self, removed: Array, loudest: Array, scale: Array, pixels: np.ndarray, squares: list[np.ndarray]
    ) -> tuple[Array, Array]:
        """What goes back of the spectra of the pixels from `squares_of`, and the share of each value claimed.

        A narrow feature goes back as it was measured. Of any other, the jagged part leaves its noise behind.
        """
        xp, windows = namespace(removed), self.filters.shape[1]
        evidence = band_matmul(removed, self.filters) / loudest
        claims = zeros(evidence, (pixels.size, windows + 1))
        for index, members in enumerate(squares):
            slots = np.searchsorted(pixels, members)
            sums = sum(xp.take(evidence, asarray_like(evidence, each), axis=0) for each in slots)
            power = xp.vecdot(sums, sums)[:, None] / float(self.power[index])
            size = xp.concat([(sums / asarray_like(sums, self.peak[index])) ** 2, power], axis=1)
            # The share rises from the limit, so that a small change in the data makes no pixel jump.
            share = bounded((size - 1) * c.CHECK_STEEPNESS, 0.0, 1.0)
            # Once a square is claimed, less evidence shows how far along the bands that reaches.
            found = band_max(share[:, :-1])[:, None]
            share[:, :-1] = masked(found, size[:, :-1] > c.CHECK_EXTENT)
            for each in slots if slots.size else ():
                put_rows(claims, each, xp.maximum(share, xp.take(claims, asarray_like(claims, each), axis=0)))
        narrow = bounded(band_matmul(claims[:, : self.narrow], self.windows[: self.narrow]), 0.0, 1.0)
        stays = bounded(band_matmul(claims[:, :-1], self.windows) + claims[:, -1:], 0.0, 1.0)

        rest = removed - band_matmul(removed, self.smoother)
        energy = xp.vecdot(stays * rest**2, asarray_like(rest, 1 / self.jagged))[:, None]
        noise = xp.sum(stays, axis=1, keepdims=True) * scale**2
        return stays * removed - (stays - narrow) * rest * xp.minimum(noise / (energy + 1e-30), 1.0), stays


def squares_of(beyond: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
    """The flat places of all pixels in the squares, and for each side the (members, squares) places."""
    squares = []
    for index, side in enumerate(c.CHECK_SIDES):
        square = (np.arange(side)[:, None] * beyond.shape[1] + np.arange(side)).ravel()
        squares.append(np.flatnonzero(beyond[..., index]) + square[:, None])
    covered = np.zeros(beyond[..., 0].size, bool)
    covered[np.concatenate([members.ravel() for members in squares])] = True
    return np.flatnonzero(covered), squares


def learn_check(noise: BandNoise, residual: np.ndarray, scale: np.ndarray, valid: np.ndarray) -> NoiseCheck:
    """Set the limits from the (rows, cols, bands) residual of a sample, so that they suit its own tails."""
    bands, shapes, reaches = noise.sigma.size, [], []
    for width in _widths(bands):
        centres = np.linspace(0, bands - 1, int(np.ceil(bands / (2 * width))) + 1)
        distance = np.abs(np.arange(bands) - centres[:, None]) / width
        shapes.append(np.exp(-(distance**2) / 2) * (distance < 2 * c.CHECK_REACH))
        reaches.append(np.clip(c.CHECK_REACH - distance, 0, 1))
    filters = (np.vstack(shapes) / noise.sigma).T
    filters /= np.sqrt(np.sum(filters * (noise.covariance @ filters), axis=0))
    overlap = filters.T @ noise.covariance @ filters
    mean, spread = np.trace(overlap), np.sqrt(2 * np.sum(overlap**2))
    peak, power = [], []
    evidence = asarray_like(residual, filters.T) @ _by_channel(residual) * (valid / scale).ravel()
    for side, sums in _pooled(evidence, *valid.shape):
        row, col = np.nonzero(window_sums(valid.astype(np.int8), side, side) > side * side / 2)
        sums = sums.take(row * valid.shape[1] + col, axis=1)
        usual, seen_peak, seen_power = np.full(len(overlap), float(side)), 0.0, 0.0
        if sums.size:
            # Scene that lies under the noise edge makes some windows louder than others.
            usual = np.maximum(usual, robust_spread(sums, axis=1) / (1 + 2 * side / np.sqrt(row.size)))
            seen_peak = _tail(np.abs(sums / np.float32(usual[:, None])).max(axis=0))
            seen_power = _tail(np.sqrt(np.einsum("wp,wp->p", sums, sums))) ** 2
        peak.append(usual * max(c.CHECK_SIGMAS, seen_peak))
        power.append(max((mean + c.CHECK_POWER_SIGMAS * spread) * side**2, seen_power))
    sides = np.array(c.CHECK_SIDES[len(peak) :]) / c.CHECK_SIDES[len(peak) - 1]
    blur = ndimage.gaussian_filter1d(np.eye(bands), c.CHECK_BLUR)
    rest = (np.eye(bands) - blur) @ (np.eye(bands) - blur) * noise.sigma / noise.sigma[:, None]
    return NoiseCheck(
        filters=filters,
        windows=np.vstack(reaches),
        narrow=len(reaches[0]),
        smoother=np.eye(bands) - rest,
        jagged=np.sum(rest * (noise.covariance @ rest), axis=0),
        peak=np.vstack([*peak, np.outer(sides, peak[-1])]),
        power=np.r_[power, power[-1] * sides**2],
    )


def _widths(bands: int) -> list[float]:
    """The fewer the bands, the broader each is, down to where a feature of the scene may fill just one."""
    finest = max(c.CHECK_WIDTHS[0] * min(bands / c.FINE_BANDS, 1), c.ONE_BAND)
    return [finest, *(width for width in c.CHECK_WIDTHS if 2 * finest < width <= bands / 4)]


def _tail(sizes: np.ndarray) -> float:
    """How far the noise reaches, extrapolated from quantiles that rare materials do not move."""
    middle, upper = np.quantile(sizes, (0.5, 0.9))
    return float(upper + c.CHECK_TAIL * (upper - middle))


def _by_channel(image: Array) -> Array:
    """(channels, pixels)."""
    return namespace(image).reshape(image, (-1, image.shape[2])).T


def _pooled(evidence: Array, rows: int, cols: int) -> Iterator[tuple[int, Array]]:
    """For each side that fits, the (windows, pixels) sums over the square that begins at each flat place.

    The squares that begin in the last columns run on into the next row, and mean nothing.
    """
    yield 1, evidence
    for half, side in pairwise(c.CHECK_SIDES):
        if min(rows, cols) < side:
            return
        for step in (half * cols, half):
            evidence = evidence[:, step:] + evidence[:, :-step]
        yield side, evidence
