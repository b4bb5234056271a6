"""Say which Gaussian a patch belongs to, by a mixture that is fitted to its strongest components alone.

A Gaussian's log density is linear in the products of those components, so each step of expectation-
maximisation, and the classing itself, is one matrix product.
"""

from dataclasses import dataclass

import numpy as np

from clearcube.engine.arrays import Array, asarray_like, namespace
from clearcube.linalg.rank import descending_eigen
from clearcube.methods.auto import constants as c


@dataclass(frozen=True)
class PatchClasses:
    """A quadratic classifier of patches."""

    probes: np.ndarray
    """(values, components): the strongest principal directions of all patches, scaled to unit variance."""
    centre: np.ndarray
    """The mean patch's components."""
    weights: np.ndarray
    """(products, classes)."""

    def log_density(self, probed: Array) -> Array:
        """(patches, classes), from the product of the patches with `probes`."""
        return _products(probed - asarray_like(probed, self.centre)).T @ asarray_like(probed, self.weights)


def learn_classes(
    patches: np.ndarray, whiten: np.ndarray, noise: float, count: int, components: int, steps: int, size: int
) -> PatchClasses:
    """EM on shuffled patches, `size` at a time, whose noise `whiten` makes white with variance `noise`."""
    first = patches[:size]
    mean = first.mean(axis=0)
    white = (first - mean) @ whiten.T
    values, vectors = descending_eigen(white.T @ white / len(white))
    values = np.maximum(values[:components], noise)
    probes = whiten.T @ vectors[:, :components] / np.sqrt(values)
    points = patches @ probes - mean @ probes

    # The start: each patch joins the nearest of a few, at a distance that tempers the strongest components.
    start = points[:size] * values**c.START_POWER
    nearest = (start @ start[:count].T - np.vecdot(start[:count], start[:count]) / 2).argmax(axis=1)
    shares = (nearest[:, None] == np.arange(count)).astype(np.float32)
    batches = np.array_split(points, max(len(points) // size, 1))[:steps]
    batches = [_products(batch) for batch in batches]
    weights = _density_weights(batches[0][:, : len(shares)] @ shares, noise / values)
    for step in range(1, steps):
        batch = batches[step % len(batches)]
        weights = _density_weights(batch @ responsibilities(batch.T @ weights), noise / values)
    return PatchClasses(probes, mean @ probes, weights)


def responsibilities(log_density: np.ndarray) -> np.ndarray:
    """Each patch's share in each class. The floor keeps clear of denormal numbers, which are slow."""
    shares = np.exp(np.maximum(log_density - log_density.max(axis=1, keepdims=True), -30) / c.TEMPERATURE)
    return shares / (shares @ np.ones((shares.shape[1], 1), np.float32))


def _products(points: Array) -> Array:
    """(products, points): the upper triangle of the outer product of (1, point) with itself."""
    xp = namespace(points)
    rows = xp.concat([xp.ones_like(points[:, :1].T), points.T])
    rows = xp.reshape(xp.reshape(rows, (-1,)), rows.shape)
    return xp.concat([rows[i : i + 1, :] * rows[i:, :] for i in range(rows.shape[0])])


def _density_weights(moments: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """From each class's summed products to the weights of the products in its log density."""
    row, col = np.triu_indices(len(noise) + 1)
    scatter = np.empty((moments.shape[1], len(noise) + 1, len(noise) + 1))
    scatter[:, row, col] = scatter[:, col, row] = moments.T
    # One imagined member of plain noise keeps a class with few members from collapsing.
    scatter += np.diag(np.r_[1e-6, noise])
    scatter = scatter / scatter[:, :1, :1] + np.diag(np.r_[0, np.full(len(noise), c.NARROWEST_CLASS)])
    # The inverse of the moments of (1, point) holds the squared Mahalanobis distance from their mean, plus 1.
    weights = np.linalg.inv(scatter)[:, row, col] * np.where(row == col, -0.5, -1.0)
    weights[:, 0] -= np.linalg.slogdet(scatter)[1] / 2
    return weights.T.astype(np.float32)
