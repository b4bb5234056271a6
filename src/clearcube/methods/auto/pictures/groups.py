"""A second look at white noise: nearby patches that look alike in a first estimate share one Gaussian."""

import math
from functools import partial

import numpy as np

from clearcube.engine.arrays import Array, asarray_like, namespace, zeros
from clearcube.engine.threads import blocks, parallel_map
from clearcube.methods.auto.pictures import constants as c
from clearcube.methods.auto.prior.patches import cover, overlap_add, patches_at, runs, window_sums


def group_side(channels: int) -> int:
    return int(np.clip(round(math.sqrt(c.GROUP_VALUES / channels)), *c.SIDES))


def correction(pilot: Array, removed: Array, level: Array, start: int) -> Array:
    """What to add to `pilot`, an estimate of `pilot + removed` whose rows begin at the scene's `start`."""
    xp, (rows, cols, channels) = namespace(pilot), pilot.shape
    side, above = group_side(channels), start % c.TILE
    # Whole tiles, on a grid that every strip of a scene shares.
    down, across = (
        np.pad(np.arange(count), (before, -(before + count) % c.TILE + side - 1), "reflect")
        for count, before in ((rows, above), (cols, 0))
    )
    sums = zeros(pilot, (down.size, across.size, channels + 1))
    cuts = blocks(pilot[0, :: c.TILE, :], values_each=c.TILE**2 * side**2 * channels)
    spans = [slice(cut.start * c.TILE, cut.stop * c.TILE + side - 1) for cut in cuts]
    height = c.TILE * (1 if isinstance(pilot, np.ndarray) else c.DEVICE_TILES)

    def piece(images: list[Array], span: slice) -> Array:
        lines = asarray_like(pilot, across[span])
        return _filter_tiles(side, *(xp.take(image, lines, axis=1) for image in images))

    for top in range(0, down.size - side + 1, height):
        band = slice(top, min(top + height + side - 1, down.size))
        lines = asarray_like(pilot, down[band])
        images = [xp.take(image, lines, axis=0) for image in (pilot, removed, level[..., None])]
        for span, part in zip(spans, parallel_map(partial(piece, images), spans), strict=True):
            sums[band, span, :] += part
    sums = sums[above : above + rows, :cols, :]
    return sums[..., :channels] / sums[..., channels:]


def _filter_tiles(side: int, pilot: Array, removed: Array, level: Array) -> Array:
    """At each pixel, the weighted sum of its patches' corrections, and last the sum of their weights."""
    xp, variance = namespace(pilot), window_sums(level**2, side, side) / side**2
    rows, cols, _ = variance.shape
    corners = np.arange(rows * cols).reshape(-1, c.TILE, cols // c.TILE, c.TILE).swapaxes(1, 2).ravel()
    corners = asarray_like(pilot, corners)
    patches, order = _groups(patches_at(runs(pilot, side), corners, side), corners)
    removed = xp.reshape(patches_at(runs(removed, side), order, side), patches.shape)
    variance = xp.mean(xp.reshape(xp.take(xp.reshape(variance, (-1,)), order), (-1, c.GROUP)), axis=1)

    # The Wiener filter of the centred pilot A is Aᵀ (A Aᵀ + λ)⁻¹ A, which inverts only members × members.
    gram = patches @ patches.mT
    ridge = variance * (c.GROUP / c.PILOT_TRUST) + c.ROUNDING * xp.linalg.trace(gram)
    diagonal = ridge[:, None, None] * asarray_like(pilot, np.eye(c.GROUP))
    inverse = xp.linalg.inv(gram + diagonal)
    weight = 1 / (1 + c.GROUP - ridge * xp.linalg.trace(inverse))
    change = (removed @ patches.mT - diagonal) @ (inverse * weight[:, None, None]) @ patches

    slots = xp.reshape(xp.argsort(order, stable=False), (rows, cols))
    weight = xp.reshape(xp.take(weight, xp.reshape(slots, (-1,)) // c.GROUP), (rows, cols, 1))
    change = overlap_add(xp.reshape(change, (rows * cols, -1)), slots, side, side)
    return xp.concat([change, cover(weight, side, side)], axis=2)


def _groups(patches: Array, order: Array) -> tuple[Array, Array]:
    """Centred (groups, members, values) and their `order`, by halving each tile across its widest spread."""
    xp, (count, length), size = namespace(patches), patches.shape, c.TILE**2
    while True:
        nodes = xp.reshape(patches, (-1, size, length))
        nodes -= asarray_like(nodes, np.full((1, size), 1 / size)) @ nodes
        if size == c.GROUP:
            return nodes, order
        # One step of the power method, from the member that is farthest out.
        firsts = xp.arange(0, count, size, device=patches.device)
        patches = xp.reshape(nodes, (count, length))
        farthest = xp.take(patches, firsts + xp.argmax(xp.vecdot(nodes, nodes), axis=1), axis=0)
        along = nodes @ ((nodes @ farthest[..., None]).mT @ nodes).mT
        ranked = xp.reshape(firsts[:, None] + xp.argsort(along[..., 0], axis=1, stable=False), (-1,))
        patches, order, size = xp.take(patches, ranked, axis=0), xp.take(order, ranked), size // 2
