"""What shows in the values themselves, before any fit: stuck levels, dead lines, ceilings, flat regions."""

import numpy as np

from clearcube.engine.arrays import Array, any_of, asarray_like, bounded, namespace, to_host_together, zeros
from clearcube.engine.reductions import band_any, band_count, pixel_count
from clearcube.engine.scatter import take_pixels
from clearcube.engine.units import Units
from clearcube.methods.auto import constants as c


def read_levels(values: np.ndarray, missing: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Each band's step between levels, and (candidates, bands) levels that may be stuck, filled up with NaN.

    A candidate recurs far more than the levels next to it, and at scattered places. Zero counts, white paper
    and black-clipped water repeat too, but next to their like, or next to the band's other levels.
    """
    rows, cols, bands = values.shape
    shift = cols + 1 if min(rows, cols) > 1 else 1
    places = spread_places(rows * cols - shift, c.LEVEL_PIXELS)
    table = values.reshape(-1, bands)
    here = table[places].T.copy()
    if missing is not None:
        here[missing.reshape(-1, bands)[places].T] = np.nan
    ordered = np.sort(here, axis=1)
    steps = np.diff(ordered, axis=1, prepend=np.float32(-np.inf))
    coarse = band_count(steps == 0) > places.size / 10
    # Steps of zero become NaN, which the least passes over.
    with np.errstate(invalid="ignore"):
        step = np.fmin.reduce(steps / (steps > 0), axis=1)
    step[~(coarse & np.isfinite(step))] = 0
    least, stuck = max(6, places.size // 400), np.full((c.STUCK_LEVELS, bands), np.nan, np.float32)
    starts = np.flatnonzero(steps != 0)
    counts = np.diff(starts, append=steps.size)
    peaks = np.flatnonzero(counts > least)
    beside = (peaks + np.array([[-2], [-1], [1], [2]])) % starts.size
    in_band = (starts[beside] // places.size == starts[peaks] // places.size) & (beside != peaks)
    peaks = peaks[counts[peaks] > least + 4 * np.max(counts[beside] * in_band, axis=0)]
    peaks = peaks[np.argsort(-counts[peaks], kind="stable")]
    band, counts, level = starts[peaks] // places.size, counts[peaks], ordered.ravel()[starts[peaks], None]
    hit, distance = here[band] == level, np.abs(table[places + shift].T[band] - level)
    # The neighbours of a stuck value are no nearer to its level than any others are.
    middle = np.sort(distance, axis=1)[:, places.size // 2, None]
    nearer = np.sign(middle - distance)
    excess = np.sum(nearer * hit, axis=1) / counts - nearer.mean(axis=1)
    scattered = excess < c.CLUSTERED * (1 - counts / places.size) + 3 * nearer.std(axis=1) / np.sqrt(counts)
    apart = np.sum(np.abs(here[band] - level) > 4 * step[band, None], axis=1) > (places.size - counts) / 2
    taken = np.zeros(bands, int)
    for index, value in zip(band[scattered & apart], level[scattered & apart, 0], strict=True):
        if taken[index] < c.STUCK_LEVELS:
            stuck[taken[index], index] = value
            taken[index] += 1
    return step, stuck[: taken.max()]


def spread_places(count: int, wanted: int) -> np.ndarray:
    """Up to `wanted` of `count` places in order, spread evenly but in step with no row or column."""
    if count <= wanted:
        return np.arange(count)
    jitter = np.arange(wanted) * (5**0.5 - 1) / 2 % 1
    places = ((np.arange(wanted) + jitter) * count / wanted).astype(np.intp)
    return places[np.diff(places, prepend=-1) > 0]


def at_levels(values: Array, levels: np.ndarray) -> Array | None:
    """True where a value is one of its band's (count, bands) `levels`."""
    return any_of(*(values == asarray_like(values, level) for level in levels))


def find_dead_lines(values: Array, missing: Array | None) -> Array | None:
    """True on columns and rows that hold one value in a band, between lines that vary."""
    xp, found, shares = namespace(values), None, []
    axes = [axis for axis in (0, 1) if values.shape[axis] >= c.DEAD_LENGTH and values.shape[1 - axis] > 2]

    def count(pairs: Array) -> Array:
        return xp.astype(xp.sum(xp.astype(pairs, xp.int8), axis=0, dtype=xp.int8), xp.float32)

    held = None if missing is None else band_any(~missing)
    for axis in axes:
        places = _probes(values, held, axis)
        seen = take_pixels(values, places)
        same, pairs = seen[1:, ...] == seen[:-1, ...], c.DEAD_LENGTH - 1.0
        if missing is not None:
            there = ~take_pixels(missing, places)
            both = there[1:, ...] & there[:-1, ...] & (places[1:, :] != places[:-1, :])[..., None]
            same, pairs = same & both, bounded(count(both), c.DEAD_LENGTH / 2)
        shares.append(count(same) / pairs)
    for axis, share in zip(axes, to_host_together(*shares) if axes else (), strict=True):
        if (dead := _dead(share)).any():
            found = any_of(found, asarray_like(values, np.expand_dims(dead, axis)))
    return None if found is None else xp.broadcast_to(found, values.shape)


def _probes(values: Array, held: Array | None, axis: int) -> Array:
    """(probes, lines): flat places along each line, spread over its pixels that are `held`, if not all."""
    xp, cols = namespace(values), values.shape[1]
    probe, lines = np.arange(c.DEAD_LENGTH)[:, None], asarray_like(values, np.arange(values.shape[1 - axis]))
    if held is None:
        along = asarray_like(values, probe * (values.shape[axis] - 1) // (c.DEAD_LENGTH - 1))
    else:
        rank = xp.cumulative_sum(xp.astype(held.T if axis else held, xp.int32), axis=0)
        wanted = asarray_like(values, probe) * (rank[-1, :] - 1) // (c.DEAD_LENGTH - 1)
        along = xp.count_nonzero(rank[:-1, :] <= wanted[:, None, :], axis=1)
    return lines * cols + along if axis else along * cols + lines


def _dead(repeats: np.ndarray) -> np.ndarray:
    """From the share of repeats along each (line, band)."""
    dead = repeats == 1
    if not dead.any():
        return dead
    # A river cut off at zero is constant in many bands, and a drawn bar in all of them over several lines.
    share, bands = dead.mean(axis=1, keepdims=True), dead.any(axis=0)
    lively = repeats[:, bands] < 0.5
    width = np.where(share == 1, 2, np.where(share > c.DEAD_BAND_SHARE, 0, c.DEAD_WIDTH))
    line = np.arange(len(dead))[:, None]
    # At the scene's edge a band can be dead, but a line that is constant in all bands is a frame.
    outside = np.where(share == 1, len(dead), c.DEAD_WIDTH - 3)
    before = np.maximum.accumulate(np.where(lively, line, -1), axis=0)
    after = np.minimum.accumulate(np.where(lively, line, len(dead))[::-1], axis=0)[::-1]
    dead[:, bands] &= after - before - 1 + outside * ((before < 0) | (after == len(dead))) <= width
    return dead


def find_highlights(at_ceiling: Array) -> Array | None:
    """The values at the ceiling that fill a 2 × 2 block. The others may as well be impulses."""
    if isinstance(at_ceiling, np.ndarray) and not filled_blocks(band_any(at_ceiling)).any():
        return None
    block = filled_blocks(at_ceiling)
    if isinstance(block, np.ndarray) and not block.any():
        return None
    found = namespace(block).zeros_like(at_ceiling)
    for row, col in np.ndindex(2, 2):
        found[row : row + block.shape[0], col : col + block.shape[1], :] |= block
    return found


def filled_blocks(mask: Array) -> Array:
    """The top left corners of the 2 × 2 blocks that are all true."""
    tall = mask[1:, ...] & mask[:-1, ...]
    return tall[:, 1:, ...] & tall[:, :-1, ...]


def find_flat_pixels(values: Array) -> Array:
    """(rows, cols): pixels in 3 × 3 blocks of equal spectra, which hold no noise."""
    xp, (rows, cols, bands) = namespace(values), values.shape
    flat = zeros(values, (rows, cols), xp.bool)
    # Every third row, in a few bands, rules out most strips.
    few = values[::3, :, bands // 2 : min(bands // 2 + c.TELLING_BANDS, bands)]
    if min(rows, cols) < 3 or (xp is np and band_any(few[:, 1:] != few[:, :-1]).all()):
        return flat
    sums = xp.vecdot(values, asarray_like(values, np.sqrt(np.arange(2.0, bands + 2))))
    corner = sums[1:, 1:]
    block = filled_blocks((corner == sums[:-1, :-1]) & (corner == sums[1:, :-1]) & (corner == sums[:-1, 1:]))
    for row, col in np.ndindex(3, 3):
        flat[row : row + rows - 2, col : col + cols - 2] |= block
    return flat


def find_ceiling(values: np.ndarray, stored: Units) -> np.ndarray:
    """The level at which each band is cut off, or infinity: values pile up there, or bands share it."""
    table = values.reshape(-1, values.shape[-1])
    highest = values.max(axis=0).max(axis=0)
    counts = pixel_count(table == highest)
    piled = np.flatnonzero(counts >= 4)
    below = table.T[piled]
    below[below == highest[piled, None]] = -np.inf
    piled = piled[counts[piled] >= 2 + 2 * np.sum(below == below.max(axis=1, keepdims=True), axis=1)]
    levels = highest * stored.scale + stored.offset
    shared = np.isclose(levels, levels.max(), rtol=1e-6, atol=0)
    return np.where(np.isin(np.arange(highest.size), piled) | (shared & (shared.sum() >= 3)), highest, np.inf)
