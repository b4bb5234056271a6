"""Faults that show in the values themselves, before any fit: stuck values and dead lines.

Flat and coarsely quantised regions repeat values too. They do so in patches, and faults do not.
"""

import numpy as np

from clearcube.engine.arrays import Array, namespace, spectra_at, union_masks
from clearcube.engine.missing import DEAD_LENGTH, PICTURE_BANDS, thin_lines
from clearcube.methods.auto.spatial.windows import along, dilated, eroded, solid_blocks

STUCK_PER_BAND = 3
SEARCHED_PIXELS = 1200
# How much likelier a stuck value may be near another than elsewhere, and still count as scattered.
SCATTERED = 0.02
DEAD_WIDTH = 8


def find_repeats(values: Array, missing: Array | None) -> tuple[np.ndarray, np.ndarray]:
    """Each band's stuck values, as (candidates, bands) filled up with NaN, and the step between its levels.

    A stuck value recurs far more than the levels next to it, and at scattered places.
    """
    rows, cols, bands = values.shape
    diagonal_step, farther_step = (cols + 1, 2 * cols - 1) if min(rows, cols) > 3 else (1, 2)
    stride = max(1, rows * cols // SEARCHED_PIXELS)
    places = np.arange(0, rows * cols - farther_step, stride + (stride > 1 and cols % stride == 0))

    def by_band(shift: int) -> np.ndarray:
        picked = spectra_at(values, places + shift).T.copy()
        if missing is not None:
            picked[spectra_at(missing, places + shift).T] = np.nan
        return picked

    here = by_band(0)
    ordered = np.sort(here, axis=1)
    gaps = np.diff(ordered, axis=1, prepend=np.float32(np.nan))
    tied, step = gaps == 0, np.zeros(bands)
    coarse = np.count_nonzero(tied, axis=1) > places.size // 10
    smallest = np.fmin.reduce(np.where(tied[coarse], np.nan, gaps[coarse]), axis=1, initial=np.nan)
    step[coarse] = np.nan_to_num(smallest)
    least = max(6, places.size // 400)
    stuck = np.full((STUCK_PER_BAND, bands), np.nan)
    if not (ordered[:, least:] == ordered[:, :-least]).any():
        return stuck[:0], step

    starts = np.flatnonzero(~tied)
    counts = np.diff(starts, append=gaps.size)
    peaks = np.flatnonzero(counts > least)
    band = starts[peaks] // places.size
    for side in (-1, 1):
        other = np.clip(peaks + side, 0, starts.size - 1)
        alone = (other == peaks) | (starts[other] // places.size != band)
        tall = alone | (counts[peaks] > least + 4 * counts[other])
        peaks, band = peaks[tall], band[tall]
    level = ordered.ravel()[starts[peaks], None]
    # Two looks at pixels close by, neither in the same row or column. A uniform field repeats a level too,
    # but there those pixels hold the same level, or one near it, more often than others do.
    distance = np.abs(np.hstack([by_band(shift)[band] for shift in (diagonal_step, farther_step)]) - level)
    near = distance <= np.sort(distance, axis=1)[:, [distance.shape[1] // 5]]
    beside_level, looks = np.tile(here[band] == level, 2), 2 * counts[peaks]
    is_scattered = np.ones(peaks.size, dtype=bool)
    for hit in (distance == 0, near):
        chance = np.count_nonzero(hit, axis=1) / np.maximum(np.count_nonzero(~np.isnan(distance), axis=1), 1)
        followed = np.count_nonzero(hit & beside_level, axis=1) / looks
        is_scattered &= followed - 1.2 * chance < SCATTERED + 3 * np.sqrt(chance * (1 - chance) / looks)
    scattered = np.flatnonzero(is_scattered)
    taken = np.zeros(bands, dtype=int)
    for peak in scattered[np.argsort(-looks[scattered], kind="stable")]:
        if taken[band[peak]] < STUCK_PER_BAND:
            stuck[taken[band[peak]], band[peak]] = level[peak, 0]
            taken[band[peak]] += 1
    return stuck[: taken.max()], step


def find_dead_lines(values: Array, missing: Array | None) -> Array | None:
    """True on whole columns or rows that hold one value while the lines near them vary; None if none does.

    A line that is constant in many bands but not all may be a river cut off at zero, and is left to the fit.
    """
    xp = namespace(values)
    bands = values.shape[2]
    found = []
    for axis in (0, 1):
        if values.shape[axis] < DEAD_LENGTH or values.shape[1 - axis] <= DEAD_WIDTH:
            continue
        same = along(values, axis, 1, None) == along(values, axis, 0, -1)
        if missing is not None:
            gaps = along(missing, axis, 1, None) | along(missing, axis, 0, -1)
            long_enough = xp.sum(xp.astype(~gaps, xp.int32), axis=axis, keepdims=True) >= DEAD_LENGTH - 1
            same = (same | gaps) & long_enough
        constant = xp.all(same, axis=axis, keepdims=True)
        if not xp.any(constant):
            continue
        # In a flat region the lines nearby are all but constant too.
        quiet = xp.mean(xp.astype(same, values.dtype), axis=axis, keepdims=True) > 0.6
        if (broad := eroded(quiet, 1 - axis, DEAD_WIDTH)) is not None:
            constant &= ~dilated(broad, 1 - axis, DEAD_WIDTH)
        if (
            bands > PICTURE_BANDS
            and (runs := eroded(constant, 2, max(PICTURE_BANDS + 1, bands // 5))) is not None
        ):
            constant &= ~xp.any(runs, axis=2, keepdims=True) | xp.all(constant, axis=2, keepdims=True)
        # A frame, or a bar of three lines or more that is constant in every band, is part of the picture.
        whole = xp.all(constant, axis=2, keepdims=True)
        found.append(constant & (~whole | thin_lines(whole, axis)))
    dead = union_masks(*found)
    return None if dead is None else xp.broadcast_to(dead, values.shape)


def find_flat_pixels(values: Array) -> Array | None:
    """(rows, cols, 1): pixels in 3 × 3 blocks that are equal in every band, and so hold no noise."""
    xp = namespace(values)
    if min(values.shape[:2]) < 3:
        return None
    for part in (values[:, :, :1], values):
        corner = part[1:, 1:, :]
        same = (corner == part[:-1, :-1, :]) & (corner == part[1:, :-1, :]) & (corner == part[:-1, 1:, :])
        blocks = solid_blocks(xp.all(same, axis=2, keepdims=True), 2)
        if blocks is None:
            return None
    return dilated(dilated(blocks, 0, 2), 1, 2)
