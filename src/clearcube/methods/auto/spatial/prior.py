"""Denoise coefficient images together: patches that look alike share one Gaussian."""

import math

import numpy as np

from clearcube.engine.arrays import Array, asarray_like, namespace, zeros
from clearcube.engine.threads import blocks, even_slices, parallel_map
from clearcube.methods.auto.spatial.groups import describe, group, mean_member, pick
from clearcube.methods.auto.spatial.wiener import filter_by_pilot, learn_and_filter
from clearcube.methods.auto.spatial.windows import cover

LEARNING_GROUP = 512
MOST_LEARNING_GROUPS = 64
PILOT_GROUP = 32
# Patches are sized to hold about this many values; more channels than fit are filtered in batches.
PATCH_VALUES = 110
LARGEST_PATCH = 7
CHANNELS_AT_ONCE = 16
# Patches look for their like within a tile of about this many.
TILE_PATCHES = 1 << 16
# No estimate strays further than this many sigmas from the measurement.
LARGEST_CHANGE = 5.0


def denoise_images(noisy: Array, variance: Array | None, pilot: Array | None = None) -> Array:
    """One pass over (rows, cols, channels), strongest channel first; `pilot` is an earlier pass.

    The noise is white with unit variance, unless `variance` gives it for each value.
    """
    xp = namespace(noisy)
    rows, cols, channels = noisy.shape
    side = min(max(round(math.sqrt(PATCH_VALUES / channels)), 3), LARGEST_PATCH)
    height, width = min(side, max(rows // 2, 1)), min(side, max(cols // 2, 1))
    summed, weight = zeros(noisy, noisy.shape), zeros(noisy, noisy.shape)
    for tile in _tiles(rows - height + 1, cols - width + 1, height, width):
        features = describe((noisy if pilot is None else pilot)[*tile, :], height, width)
        learning_group = max(LEARNING_GROUP, features.shape[0] // MOST_LEARNING_GROUPS)
        members = group(features, learning_group if pilot is None else PILOT_GROUP)
        for batch in even_slices(channels, -(-channels // CHANNELS_AT_ONCE)):
            spread, guide = (None if image is None else image[*tile, batch] for image in (variance, pilot))
            estimates, counts = _filter_tile(noisy[*tile, batch], spread, guide, members, height, width)
            summed[*tile, batch] += estimates
            weight[*tile, batch] += counts
    change = summed / weight - noisy
    limit = LARGEST_CHANGE if variance is None else LARGEST_CHANGE * xp.sqrt(variance)
    return noisy + xp.clip(change, -limit, limit)


def _tiles(rows: int, cols: int, height: int, width: int) -> list[tuple[slice, slice]]:
    """Pixel ranges that share out rows × cols patches; they overlap by a patch, so there is no seam."""
    down = max(1, round(rows / max(math.sqrt(TILE_PATCHES), TILE_PATCHES / cols)))
    across = min(cols, max(1, round(rows * cols / down / TILE_PATCHES)))
    return [
        (slice(band.start, band.stop + height - 1), slice(part.start, part.stop + width - 1))
        for band in even_slices(rows, down)
        for part in even_slices(cols, across)
    ]


def _filter_tile(
    noisy: Array, variance: Array | None, pilot: Array | None, members: Array, height: int, width: int
) -> tuple[Array, Array]:
    """The weighted sum of all patch estimates at each pixel, and the sum of their weights."""
    xp = namespace(noisy)
    channels = noisy.shape[2]
    rows, cols = noisy.shape[0] - height + 1, noisy.shape[1] - width + 1
    offsets = asarray_like(noisy, (np.arange(height)[:, None] * noisy.shape[1] + np.arange(width)).ravel())
    corners = members + members // cols * (width - 1)
    tables = [xp.reshape(image, (-1, channels), copy=True) for image in (noisy, pilot) if image is not None]
    if variance is not None:
        variance = xp.reshape(variance, (-1, channels), copy=True)
    length = height * width * channels
    # The pilots of small patches hold some noise, and those of large ones lack some detail.
    pilot_trust = 0.3 + max(height, width, 3) / 6
    filtered = xp.empty((*members.shape, length), dtype=noisy.dtype, device=noisy.device)
    trust = xp.empty(members.shape, dtype=noisy.dtype, device=noisy.device)

    def filter_groups(some: slice) -> None:
        pixels = corners[some, :, None] + offsets
        patches = [xp.reshape(pick(table, pixels), (*pixels.shape[:2], length)) for table in tables]
        sigma = 1.0
        if variance is not None:
            sigma = xp.sqrt(mean_member(xp.reshape(pick(variance, pixels), patches[0].shape)))
            patches = [part / sigma for part in patches]
        estimate, passed = (
            learn_and_filter(*patches)
            if pilot is None
            else filter_by_pilot(patches[0], patches[1], pilot_trust)
        )
        # A group that lets less noise through counts for more where patches overlap.
        trust[some, :] = 1 / (1 + passed[:, None])
        filtered[some, ...] = estimate * (sigma / (1 + passed[:, None, None]))

    parallel_map(filter_groups, blocks(filtered))
    # Where each patch went: sorting undoes the tree, and the stride skips the patches that are there twice.
    order = xp.argsort(xp.reshape(members, (-1,)), stable=False)
    firsts = asarray_like(noisy, -(-np.arange(rows * cols) * members.size // (rows * cols)))
    slots = xp.reshape(xp.take(order, firsts), (rows, cols))
    by_pixel = xp.reshape(filtered, (-1, channels))

    def fold(patch_row: int) -> Array:
        line = zeros(noisy, (rows, noisy.shape[1], channels))
        for patch_col in range(width):
            place = patch_row * width + patch_col
            line[:, patch_col : patch_col + cols, :] += pick(by_pixel, slots * (height * width) + place)
        return line

    summed = zeros(noisy, noisy.shape)
    for patch_row, line in enumerate(parallel_map(fold, range(height))):
        summed[patch_row : patch_row + rows, ...] += line
    return summed, cover(pick(xp.reshape(trust, (-1, 1)), slots), height, width)
