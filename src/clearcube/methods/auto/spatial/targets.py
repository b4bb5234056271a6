"""Put back what was too rare to learn: structure that adjacent pixels and bands of the residual share.

A bank of boxes, of several sizes in space and widths along the bands, is matched against the residual.
The best matches are taken first, and a weaker one must hold up on what they have left.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from clearcube.engine.arrays import Array, asarray_like, gathered, namespace, to_host, to_host_float64
from clearcube.engine.threads import parallel_map

WIDTHS = (3, 5, 8, 14, 24, 42)
SIDES = (1, 2, 3, 4, 6)
LINE_LENGTHS = (2, 4)
# In sigmas, for the smallest box. Larger boxes overlap more and so have fewer chances of a false alarm.
THRESHOLD = 5.35
LOWEST_THRESHOLD = 4.7
TIERS = (5.3, 6.1, 7.3, 9.0, 12.0, 18.0, 30.0)
# Below this depth in sigmas for each value, a box gets back its mean spectrum, and not all of its noise.
FAINT = 1.5
# Boxes are summed in int16, which is twice as fast; this many steps make one sigma.
STEPS = 16
BATCH_VALUES = 1 << 19


class Matches(NamedTuple):
    """Boxes of one shape that passed the threshold."""

    shape: tuple[int, int]
    width: int
    pixel: np.ndarray
    band: np.ndarray
    score: np.ndarray
    needed: np.ndarray
    """The sum of z that each box must reach."""


def find_targets(z: Array, residual: Array, present_share: float) -> tuple[Array, Array] | None:
    """Where and what to add back from a `residual` cube, whose faults are zero; `z` is it in sigmas."""
    xp = namespace(z)
    rows, cols, bands = z.shape
    table = xp.reshape(z, (rows * cols, bands))
    batches = []
    for width in (width for width in WIDTHS if width <= bands):
        starts = np.unique(np.append(np.arange(0, bands - width, max(1, round(width / 3))), bands - width))
        count = min(-(-starts.size * rows * cols // BATCH_VALUES), -(-starts.size // 8))
        batches += [(width, part) for part in np.array_split(starts, count)]
    found = parallel_map(lambda batch: _match(table, cols, *batch, present_share), batches)
    matches = [match for batch in found for match in batch]
    return _claim(matches, z, residual) if matches else None


def _match(table: Array, cols: int, width: int, starts: np.ndarray, present_share: float) -> list[Matches]:
    """Match the boxes that begin at these bands. Images are flat, so a shift is a contiguous slice."""
    xp = namespace(table)
    pixels = table.shape[0]
    first, last = int(starts[0]), int(starts[-1]) + width
    place = np.arange(first, last) - starts[:, None]
    unit = STEPS / math.sqrt(width)
    boxes = asarray_like(table, ((place >= 0) & (place < width)) * unit)
    limit = 32767 / SIDES[-1] ** 2 - 1
    images = xp.astype(xp.round(xp.clip(boxes @ table[:, first:last].T, -limit, limit)), xp.int16)

    matches, single = [], None
    for shape, sums in _box_sums(images, cols):
        count, area = sums.shape[1], shape[0] * shape[1]
        # The spread is measured, since real residuals are neither white nor quite at their nominal level.
        sizes = xp.abs(sums[:, :: max(1, count // 1000) | 1])
        spread = to_host_float64(xp.sum(sizes, axis=1, dtype=xp.int32)) * (
            math.sqrt(math.pi / 2) / present_share / sizes.shape[1]
        )
        single = np.maximum(np.maximum(spread, np.median(spread)), STEPS / 3) if single is None else single
        spread = np.maximum(math.sqrt(area) * single, spread / (1 + 2 * math.sqrt(area / pixels)))
        threshold = max(
            math.sqrt(THRESHOLD**2 - 1.2 * math.log(min(shape) ** 2 * width / 3)), LOWEST_THRESHOLD
        )
        bound = np.minimum(threshold * spread, 32767).astype(np.int16)
        loudest = np.maximum(to_host(xp.max(sums, axis=1)), -to_host(xp.min(sums, axis=1)))
        if not (boxes_hit := np.flatnonzero(loudest > bound)).size:
            continue
        sizes = xp.abs(xp.take(sums, asarray_like(sums, boxes_hit), axis=0))
        hits = to_host(xp.nonzero(xp.reshape(sizes > asarray_like(sums, bound[boxes_hit, None]), (-1,)))[0])
        box, pixel = boxes_hit[hits // count], hits % count
        if (inside := pixel % cols <= cols - shape[1]).any():
            score = gathered(sizes, hits) / spread[box]
            parts = (pixel, starts[box], score, bound[box] / unit)
            matches.append(Matches(shape, width, *(part[inside] for part in parts)))
    return matches


def _box_sums(images: Array, cols: int) -> Iterator[tuple[tuple[int, int], Array]]:
    """Each shape, with the sums of the flat `images` over it at every top left pixel."""
    pixels = images.shape[1]
    squares = across = down = images
    yield (1, 1), images
    for step in range(1, min(SIDES[-1], cols, pixels // cols)):
        # A square grows by its next row and its next column, which themselves grow by one pixel.
        side, count = step + 1, pixels - step * (cols + 1)
        across = across[:, : pixels - step] + images[:, step:]
        squares = squares[:, :count] + across[:, step * cols :]
        squares += down[:, step : step + count]
        down = down[:, : pixels - step * cols] + images[:, step * cols :]
        if side in SIDES:
            yield (side, side), squares
        if side in LINE_LENGTHS:
            yield (1, side), across
            yield (side, 1), down


def _claim(matches: list[Matches], z: Array, residual: Array) -> tuple[Array, Array]:
    _, cols, bands = z.shape
    restored, claimed = np.zeros(z.size, dtype=np.float32), np.zeros(z.size, dtype=bool)

    tiers: dict[int, list[tuple[Matches, np.ndarray]]] = {}
    for match in matches:
        tier = np.searchsorted(TIERS, match.score)
        for level in np.unique(tier).tolist():
            tiers.setdefault(level, []).append((match, np.flatnonzero(tier == level)))

    for level in sorted(tiers, reverse=True):
        taken = []
        for ((height, breadth), width, pixel, band, _, needed), chosen in tiers[level]:
            square = (np.arange(height)[:, None] * cols + np.arange(breadth)).reshape(-1, 1)
            # A box whose centre is taken has little left, and there are many such around a strong target.
            centre = (pixel[chosen] + height // 2 * cols + breadth // 2) * bands + band[chosen] + width // 2
            chosen = chosen[~claimed[centre]]
            if not chosen.size:
                continue
            spectra = (pixel[chosen, None, None] + square) * bands
            places = spectra + band[chosen, None, None] + np.arange(width)
            left = np.abs((gathered(z, places) * ~claimed[places]).sum(axis=(1, 2)))
            holds = left > 0.9 * needed[chosen]
            # The wings of a feature reach beyond the box that matches it best.
            wing = 1 + width // 5
            span = np.clip(band[chosen[holds], None, None] + np.arange(-wing, width + wing), 0, bands - 1)
            taken.append((spectra[holds] + span, left[holds] < FAINT * square.size * width))
        for places, faint in taken:
            values, free = gathered(residual, places), ~claimed[places]
            mean = (values * free).sum(axis=1, keepdims=True) / np.maximum(free.sum(axis=1, keepdims=True), 1)
            restored[places[free]] = np.where(faint[:, None, None], mean, values)[free]
        for places, _ in taken:
            claimed[places] = True
    return asarray_like(z, claimed.reshape(z.shape)), asarray_like(z, restored[claimed])
