"""The one safeguard: where what would be removed does not look like the noise, the measurement stays.

What would be removed is summed over windows of adjacent bands and squares of pixels. A sum that noise would
not reach keeps its window; sums that are too large all along the spectrum keep the whole pixel.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from clearcube.engine.arrays import Array, asarray_like, band_matmul, bounded, masked, namespace, zeros
from clearcube.engine.reductions import band_any, band_max
from clearcube.engine.threads import blocks, parallel_map
from clearcube.linalg.medians import robust_spread
from clearcube.methods.auto import constants as c
from clearcube.methods.auto.band_noise import BandNoise
from clearcube.methods.auto.prior.patches import by_pieces, window_sums
from clearcube.methods.auto.scatter import put_rows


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

    def beyond(self, spectra: Array, images: Array, synthesis: np.ndarray, loudest: Array) -> Array:
        """(rows, cols, sides): whether the square that begins at each pixel is beyond a limit.

        What would be removed is `spectra` less `images` times `synthesis`; its noise is at most `loudest`.
        """
        xp, narrow = namespace(spectra), self.narrow
        own = self.filters[:, :narrow]
        own, scene = own.astype(np.float32), (synthesis @ own).astype(np.float32)
        evidence = xp.empty((*loudest.shape, len(self.windows)), dtype=spectra.dtype, device=spectra.device)

        def gather(rows: slice) -> None:
            sums = band_matmul(spectra[rows, ...], own)
            sums -= band_matmul(images[rows, ...], scene)
            sums *= 1 / loudest[rows, :, None]
            evidence[rows, :, :narrow], evidence[rows, :, narrow:] = sums, band_matmul(sums, self._widening)

        def of_piece(evidence: Array) -> tuple[Array]:
            beyond = zeros(evidence, (*evidence.shape[:2], len(c.CHECK_SIDES)), xp.bool)
            for index, sums in enumerate(_pooled(evidence)):
                over = xp.vecdot(sums, sums) > float(self.power[index])
                over |= band_any(xp.abs(sums) > asarray_like(sums, self.peak[index]))
                beyond[: over.shape[0], : over.shape[1], index] = over
            return (beyond,)

        beyond = zeros(spectra, (*loudest.shape, len(c.CHECK_SIDES)), xp.bool)
        parallel_map(gather, blocks(spectra))
        by_pieces(of_piece, [beyond], evidence, halo=(0, max(c.CHECK_SIDES) - 1))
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
    for width in (width for width in c.CHECK_WIDTHS if width <= bands / 4):
        centres = np.linspace(0, bands - 1, int(np.ceil(bands / (2 * width))) + 1)
        distance = np.abs(np.arange(bands) - centres[:, None]) / width
        shapes.append(np.exp(-(distance**2) / 2))
        reaches.append(np.clip(c.CHECK_REACH - distance, 0, 1))
    filters = (np.vstack(shapes) / noise.sigma).T
    filters /= np.sqrt(np.sum(filters * (noise.covariance @ filters), axis=0))
    overlap = filters.T @ noise.covariance @ filters
    mean, spread = np.trace(overlap), np.sqrt(2 * np.sum(overlap**2))
    peak, power = [], []
    evidence = band_matmul(residual, filters) * (valid / scale)[..., None]
    for side, sums in zip(c.CHECK_SIDES, _pooled(evidence), strict=False):
        sums = sums[window_sums(valid.astype(np.int8), side, side) > side * side / 2]
        usual, seen_peak, seen_power = np.full(len(overlap), float(side)), 0.0, 0.0
        if sums.size:
            # Scene that lies under the noise edge makes some windows louder than others.
            usual = np.maximum(usual, robust_spread(sums, axis=0) / (1 + 2 * side / np.sqrt(len(sums))))
            seen_peak = _tail(band_max(np.abs(sums / np.float32(usual))))
            seen_power = _tail(np.sqrt(np.vecdot(sums, sums))) ** 2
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


def _tail(sizes: np.ndarray) -> float:
    """How far the noise reaches, extrapolated from quantiles that rare materials do not move."""
    middle, upper = np.quantile(sizes, (0.5, 0.9))
    return float(upper + c.CHECK_TAIL * (upper - middle))


def _pooled(evidence: Array) -> Iterator[Array]:
    """The sums over squares of 1, 2 and 4 pixels a side, as far as they fit."""
    yield evidence
    for side in c.CHECK_SIDES[:-1]:
        if min(evidence.shape[:2]) <= side:
            return
        evidence = evidence[side:, ...] + evidence[:-side, ...]
        evidence = evidence[:, side:, :] + evidence[:, :-side, :]
        yield evidence
