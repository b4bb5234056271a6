"""Sort the patches of an image into groups of equal size whose members look alike.

The groups are the leaves of a balanced tree: each node is cut at the median of its widest direction.
Equal sizes let every later step be one batched matrix product.
"""

import math

import numpy as np

from clearcube.engine.arrays import Array, asarray_like, namespace, to_host_float64
from clearcube.engine.threads import parallel_map
from clearcube.methods.auto.spatial.windows import window_sums

COLOUR_CHANNELS = 6
SHAPE_CHANNELS = 3
# How much each kind of likeness counts, against one unit of colour. Large patches have more shape to go by.
ACTIVITY_WEIGHT = 36.0
DISTANCE_WEIGHT = 1.1
# Enough members to find a node's widest direction.
WITNESSES = 128


def describe(image: Array, height: int, width: int) -> Array:
    """(patches, features) for an image in units of its noise: colour, shape, activity and position.

    Colour and contrast are compressed, so that the boldest feature does not decide every cut.
    """
    xp = namespace(image)
    area = height * width
    means = window_sums(image[:, :, : min(COLOUR_CHANNELS, image.shape[2])], height, width) / area
    rows, cols, channels = means.shape
    lead = min(SHAPE_CHANNELS, channels)
    # Features lie on the first axis while they are built, where operations run over whole images.
    planes = xp.permute_dims(image[:, :, :lead], (2, 0, 1))
    colour = xp.reshape(xp.permute_dims(means, (2, 0, 1)), (channels, -1), copy=True)
    shifted = [planes[:, i : i + rows, j : j + cols] for i in range(height) for j in range(width)]
    contrast = xp.reshape(xp.stack(shifted), (area, lead, -1)) - colour[:lead, :]
    contrast = xp.reshape(contrast, (area * lead, -1))

    witnesses = contrast[:, :: max(1, rows * cols // 2048) | 1]
    _, directions = np.linalg.eigh(to_host_float64(witnesses @ witnesses.T))
    shape = asarray_like(image, directions[:, -max(9, area // 2) :].T) @ contrast
    activity = xp.sqrt(xp.sum(shape * shape, axis=0, keepdims=True) + 1)
    shape *= 2 * activity**-0.65
    colour *= math.sqrt(area) * (xp.var(colour, axis=1, keepdims=True) * area + 1) ** -0.15
    position = asarray_like(image, np.indices((rows, cols), dtype=np.float32).reshape(2, -1))
    position *= DISTANCE_WEIGHT / max(area, 9)
    features = xp.concat(
        [colour, shape, xp.log(activity) * (ACTIVITY_WEIGHT / max(height, width, 3)), position]
    )
    return xp.reshape(xp.reshape(features.T, (-1,)), (rows * cols, -1))


def group(features: Array, size: int) -> Array:
    """(groups, about `size`) patch numbers. Every patch is there, a few of them twice to fill the tree."""
    xp = namespace(features)
    count = features.shape[0]
    depth = max(0, round(math.log2(count / size)))
    slots = -(-count // 2**depth) * 2**depth
    members = asarray_like(features, np.arange(slots)[None, :] * count // slots)
    if depth < 2:
        return _split(features, members, depth)
    halves = _split(features, members, 1)
    return xp.concat(
        parallel_map(lambda half: _split(features, halves[half : half + 1, :], depth - 1), (0, 1))
    )


def pick(table: Array, members: Array) -> Array:
    """The rows of `table` for an array of row numbers of any shape."""
    xp = namespace(table)
    return xp.reshape(xp.take(table, xp.reshape(members, (-1,)), axis=0), (*members.shape, table.shape[1]))


def _split(features: Array, members: Array, levels: int) -> Array:
    xp = namespace(features)
    for _ in range(levels):
        nodes, size = members.shape
        points = pick(features, members)
        witnesses = points[:, :: max(1, size // WITNESSES), :]
        witnesses = witnesses - mean_member(witnesses)
        scatter = witnesses.mT @ witnesses
        scatter /= xp.linalg.trace(scatter)[:, None, None] + 1e-20
        for _ in range(3):
            scatter = scatter @ scatter
        # The heaviest column of this power is close to the top eigenvector, whatever the features' signs.
        heaviest = xp.argmax(xp.linalg.diagonal(scatter), axis=1)[:, None, None]
        direction = xp.take_along_axis(scatter, heaviest, axis=2)
        order = xp.argsort((points @ direction)[:, :, 0], axis=1, stable=False)
        members = xp.reshape(xp.take_along_axis(members, order, axis=1), (2 * nodes, size // 2))
    return members


def mean_member(groups: Array) -> Array:
    """(groups, 1, length): the mean over axis 1, as a product, which is far faster than a reduction."""
    size = groups.shape[1]
    return asarray_like(groups, np.full((1, size), 1 / size)) @ groups
