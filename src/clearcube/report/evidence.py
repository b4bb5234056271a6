"""What the report shows, gathered strip by strip. Its size does not grow with the scene's."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from clearcube.engine.missing import MissingRule
from clearcube.engine.threads import HOST_BLOCK_VALUES, parallel_map
from clearcube.execution.scene import OutputStrip
from clearcube.report.bands import colour_bands
from clearcube.results.fitted import Fitted

# These bound the page, at under two bytes a value.
WHOLE_VALUES = 4_400_000
OVERVIEW_VALUES, SHARP_VALUES, WINDOW_VALUES = 1_400_000, 800_000, 220_000
FAULT_VALUES, PROFILE_VALUES = 100_000, 300_000
MOST_BANDS, MOST_FAULTS, WINDOWS_FOR_A_REASON = 4096, 300, 2
# With more bands than this, the colour bands and the noisiest get a sharper overview of their own.
FEW_BANDS = 12

PLAIN, REPLACED, SATURATED, MISSING = range(4)


class Cutout(NamedTuple):
    """Pixels of the scene, never averages of them, so that the noise is seen as it is."""

    rows: range
    cols: range
    before: np.ndarray
    after: np.ndarray
    flags: np.ndarray


@dataclass(frozen=True)
class Shortlist:
    """The cutouts with the highest scores. Shortlists add."""

    length: int
    entries: list[tuple[float, Cutout]]

    def __add__(self, other: Shortlist) -> Shortlist:
        ranked = sorted(self.entries + other.entries, key=lambda entry: -entry[0])
        return Shortlist(self.length, ranked[: self.length])

    @property
    def cutouts(self) -> list[Cutout]:
        return [cutout for _, cutout in self.entries]


class Windows(NamedTuple):
    """Full-resolution parts of a large scene, by the reason for a look."""

    most_removed: Shortlist
    most_changed_pixel: Shortlist
    largest_fault: Shortlist


class Evidence(NamedTuple):
    """Of some rows of a scene. Evidence adds: the lists join and the sums grow."""

    overview: list[Cutout]
    sharp: list[Cutout]
    windows: Windows
    faults: Shortlist
    """Single pixels."""
    flag_counts: np.ndarray
    """(2, bands): values replaced and values saturated."""
    column_sums: np.ndarray
    """(3, columns, bands): values denoised, their sum after, and their residual in units of the noise."""


@dataclass(frozen=True)
class Observer:
    """Takes from each strip its share of the evidence."""

    shape: tuple[int, int, int]
    bands: slice
    """Those that the page holds; indices below count within them."""
    sharp_bands: np.ndarray
    unit: np.ndarray
    """Each band's noise with its stripes, or 1 where it has none."""
    denoised: np.ndarray
    missing: MissingRule

    @classmethod
    def of(cls, fitted: Fitted, shape: tuple[int, int, int]) -> Observer:
        bands = slice(None, None, math.ceil(shape[2] / MOST_BANDS))
        noise = fitted.noise_and_stripes[bands]
        denoised = ~np.isin(np.arange(shape[2]), fitted.unchanged_bands)[bands]
        wavelengths = None if fitted.wavelengths is None else fitted.wavelengths[bands]
        sharp = np.unique([*colour_bands(wavelengths, denoised), fitted.noisiest_band // bands.step])
        missing = replace(fitted.missing_rule, zero_border=False)
        return cls((*shape[:2], noise.size), bands, sharp, np.where(noise > 0, noise, 1), denoised, missing)

    @property
    def whole(self) -> bool:
        """Whether the overview holds every pixel."""
        return math.prod(self.shape) <= WHOLE_VALUES

    @property
    def columns(self) -> range:
        """Those of the column profiles."""
        return range(0, self.shape[1], math.ceil(self.shape[1] * self.shape[2] / PROFILE_VALUES))

    def __call__(self, piece: OutputStrip) -> Evidence:
        bands = self.shape[2]
        width = max(1, HOST_BLOCK_VALUES // (piece.cube.shape[0] * bands))
        blocks = [np.s_[:, col : col + width, self.bands] for col in range(0, self.shape[1], width)]
        sums, counts, powers = zip(*parallel_map(lambda at: self._measure(piece, at), blocks), strict=True)
        power, fault_power = np.concatenate(powers, axis=2)
        if self.whole:
            pixels, power, fault_power = math.prod(self.shape[:2]), 0 * power[:1, :1], 0 * power[:1, :1]
        else:
            pixels = (OVERVIEW_VALUES + SHARP_VALUES * (bands <= FEW_BANDS)) // bands
        sharp = []
        if bands > FEW_BANDS and not self.whole:
            sharp = self._overview(piece, SHARP_VALUES // self.sharp_bands.size, self.sharp_bands)
        return Evidence(
            self._overview(piece, pixels, slice(None)),
            sharp,
            Windows(
                self._windows(piece, power, spread=True),
                self._windows(piece, power, spread=False),
                self._windows(piece, fault_power, spread=False),
            ),
            self._faults(piece, fault_power),
            np.sum(counts, axis=0),
            np.concatenate(sums, axis=1)[:, :: self.columns.step].astype(np.float64),
        )

    def _measure(self, piece: OutputStrip, block: tuple[slice, ...]) -> tuple[np.ndarray, ...]:
        """Column sums, flag counts, and each pixel's squared residual in its plain and its flagged values."""
        after = piece.cube[block]
        rows, cols, bands = after.shape
        count = np.full((cols, bands), rows, after.dtype)
        with np.errstate(invalid="ignore", over="ignore"):
            removed = np.subtract(piece.stored[block], after, dtype=after.dtype, order="C")
            removed /= self.unit.astype(after.dtype)
            if piece.untouched is not None:
                untouched = piece.untouched[block]
                after = np.where(untouched, 0, after)
                np.copyto(removed, 0, where=untouched)
                count -= untouched.sum(axis=0, dtype=np.int32)
            sums = np.array([count, after.sum(axis=0), removed.sum(axis=0)])
            counts, fault_power = np.zeros((2, bands)), np.zeros(rows * cols)
            for tally, mask in zip(counts, (piece.replaced, piece.saturated), strict=True):
                if mask is not None:
                    flagged = np.flatnonzero(mask[block])
                    pixel, band = np.divmod(flagged, bands)
                    tally += np.bincount(band, minlength=bands)
                    fault_power += np.bincount(pixel, 1 + removed.take(flagged) ** 2, rows * cols)
                    removed.put(flagged, 0)
            powers = np.array([np.vecdot(removed, removed), fault_power.reshape(rows, cols)])
        return sums, counts, np.fmin(powers, np.finfo(np.float32).max)

    def _overview(self, piece: OutputStrip, pixels: int, bands: Any) -> list[Cutout]:
        rows, cols = grid_within(pixels, *self.shape[:2])
        first, last = (len(range(rows.start, end, rows.step)) for end in (piece.rows.start, piece.rows.stop))
        return [self._cut(piece, rows[first:last], cols, bands)] if last > first else []

    def _windows(self, piece: OutputStrip, power: np.ndarray, *, spread: bool) -> Shortlist:
        """Around the highest `power`: of one pixel, or `spread` over a window."""
        pixels = WINDOW_VALUES // self.shape[2]
        height = min(power.shape[0], max(math.isqrt(pixels), pixels // power.shape[1]))
        size = height, min(power.shape[1], pixels // height)
        score = _tile_means(power, size) if spread else power.copy()
        entries: list[tuple[float, Cutout]] = []
        while len(entries) < WINDOWS_FOR_A_REASON and (best := float(score.max())) > 0:
            peak = np.unravel_index(score.argmax(), score.shape)
            if spread:
                score[peak], corner = 0, np.multiply(peak, size)
            else:
                corner = np.subtract(peak, np.floor_divide(size, 2))
            top, left = np.clip(corner, 0, np.subtract(power.shape, size)).tolist()
            if not spread:
                score[top : top + size[0], left : left + size[1]] = 0
            rows = range(piece.start + top, piece.start + top + size[0])
            entries.append((best, self._cut(piece, rows, range(left, left + size[1]))))
        return Shortlist(WINDOWS_FOR_A_REASON, entries)

    def _faults(self, piece: OutputStrip, power: np.ndarray) -> Shortlist:
        length, flagged = min(MOST_FAULTS, FAULT_VALUES // self.shape[2]), np.flatnonzero(power)
        worst = flagged[np.argsort(-power.take(flagged), kind="stable")[:length]]
        rows, cols = np.divmod(worst, power.shape[1])
        held = self._values(piece, (rows[:, None], cols[:, None], self.bands), slice(None))
        entries = [
            (score, Cutout(range(row, row + 1), range(col, col + 1), *(part[None].copy() for part in parts)))
            for score, row, col, *parts in zip(
                power.take(worst), rows + piece.start, cols, *held, strict=True
            )
        ]
        return Shortlist(length, entries)

    def _cut(self, piece: OutputStrip, rows: range, cols: range, bands: Any = slice(None)) -> Cutout:
        down = slice(rows.start - piece.start, rows.stop - piece.start, rows.step)
        index = down, slice(cols.start, cols.stop, cols.step), self.bands
        return Cutout(rows, cols, *self._values(piece, index, bands))

    def _values(self, piece: OutputStrip, index: tuple[Any, ...], bands: Any) -> tuple[np.ndarray, ...]:
        """Copies, so that the strip can be freed."""
        before, after = (
            part[index][..., bands].astype(piece.cube.dtype) for part in (piece.stored, piece.cube)
        )
        flags = np.full(after.shape, PLAIN, np.uint8)
        for flag, mask in ((REPLACED, piece.replaced), (SATURATED, piece.saturated)):
            if mask is not None:
                flags[mask[index][..., bands]] = flag
        if piece.untouched is not None and after.size:
            # A band that passed through is untouched, yet holds values.
            gaps = self.missing.find(after)
            absent = self.denoised[bands] | (False if gaps is None else gaps)
            flags[piece.untouched[index][..., bands] & absent] = MISSING
        return before, after, flags


def grid_within(pixels: int, rows: int, cols: int) -> tuple[range, range]:
    """At most this many pixels, equally far apart down and across."""
    step = max(math.isqrt(rows * cols // pixels), math.ceil(max(rows, cols) / pixels))
    while math.ceil(rows / step) * math.ceil(cols / step) > pixels:
        step += 1
    return range((rows - 1) % step // 2, rows, step), range((cols - 1) % step // 2, cols, step)


def _tile_means(power: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Tiles that the edge cuts short count as padded with zeros."""
    for axis, side in enumerate(size):
        power = np.add.reduceat(power, np.arange(0, power.shape[axis], side), axis) / side
    return power
