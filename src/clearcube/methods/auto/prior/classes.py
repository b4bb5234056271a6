"""Sort patches by colour, shape, activity and noise level: the nearest centre names the Gaussian."""

from dataclasses import dataclass

import numpy as np

from clearcube.engine.arrays import Array, asarray_like, namespace
from clearcube.methods.auto.prior import constants as c


@dataclass(frozen=True)
class PatchClasses:
    """A nearest-centre classifier of patches."""

    probes: np.ndarray
    """(values, features): a patch's mean colour, then its `shapes` strongest kinds of contrast."""
    shapes: int
    centres: np.ndarray
    """(classes, features + 2)."""

    def label(self, probed: Array, variance: Array) -> Array:
        """The class of each patch, from its product with `probes` and its noise variance."""
        return _nearest(_features(probed, variance, self.shapes), self.centres)


def learn_classes(patches: np.ndarray, variance: np.ndarray, channels: int, count: int) -> PatchClasses:
    """k-means on (patches, values), started from a tree that halves its most scattered leaf."""
    step = -(-len(patches) // c.KMEANS_PATCHES)
    patches, variance, area = patches[::step], variance[::step], patches.shape[1] // channels
    colour = np.tile(np.eye(channels, min(channels, c.COLOURS)), (area, 1)) / np.sqrt(area)
    colour *= ((patches @ colour).var(axis=0) + 1) ** -c.COLOUR_POWER
    contrast = np.kron(np.eye(area) - 1 / area, np.eye(channels, min(channels, c.SHAPE_CHANNELS)))
    seen = patches @ contrast.astype(np.float32)
    shape = contrast @ np.linalg.eigh(seen.T @ seen)[1][:, -max(c.SHAPES, area // 2) :]
    probes = np.hstack([colour, shape]).astype(np.float32)
    points = _features(patches @ probes, variance, shape.shape[1])

    leaves, scatter = [points], [1.0]
    while len(leaves) < count and max(scatter) > 0:
        leaf = leaves.pop(widest := int(np.argmax(scatter)))
        del scatter[widest]
        centred = leaf - leaf.mean(axis=0)
        order = np.argsort(centred @ np.linalg.eigh(centred.T @ centred)[1][:, -1])
        leaves += np.array_split(leaf[order], 2)
        scatter += [(len(half) - 1) * len(half) * half.var(axis=0).sum() ** 0.5 for half in leaves[-2:]]
    centres = np.array([leaf.mean(axis=0) for leaf in leaves])
    for _ in range(c.KMEANS_ROUNDS):
        members = (np.arange(len(centres))[:, None] == _nearest(points, centres)).astype(np.float32)
        members = members[members.any(axis=1)]
        centres = members @ points / members.sum(axis=1, keepdims=True)
    return PatchClasses(probes, shape.shape[1], centres)


def _features(probed: Array, variance: Array, shapes: int) -> Array:
    """Contrast is compressed, so that the boldest edges do not take every class."""
    xp, colour, shape = namespace(probed), probed[:, :-shapes], probed[:, -shapes:]
    energy = xp.log(xp.vecdot(shape, shape) + variance)[:, None] / 2
    level = xp.log(variance)[:, None] / 2
    shape = shape * (c.SHAPE_WEIGHT * xp.exp(-c.SHAPE_POWER * energy))
    return xp.concat([colour, shape, c.ACTIVITY_WEIGHT * energy, c.SCALE_WEIGHT * level], axis=1)


def _nearest(points: Array, centres: np.ndarray) -> Array:
    nearness = points @ asarray_like(points, centres.T)
    nearness -= asarray_like(points, (centres**2).sum(axis=1) / 2)
    return namespace(points).argmax(nearness, axis=1)
