"""Say which Gaussian a patch belongs to, by a mixture that is fitted to its strongest components alone.

A Gaussian's log density is linear in the products of those components, so each step of expectation-
maximisation, and the classing itself, is one matrix product.
"""

from dataclasses import dataclass

import numpy as np

from clearcube.engine.arrays import Array, asarray_like, assign_result, bounded, namespace, to_host
from clearcube.engine.threads import parallel_map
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
        """(classes, patches), from the (components, patches) products of `probes` with the patches."""
        centred = probed - asarray_like(probed, self.centre[:, None])
        return asarray_like(probed, self.weights).T @ _products(centred)

    def likeliest(self, probed: Array) -> np.ndarray:
        """Each patch's class, on the host. Across long rows, `argmax` takes four times as long."""
        xp, density = namespace(probed), self.log_density(probed)
        labels = asarray_like(probed, np.arange(self.weights.shape[1], dtype=np.int16)[:, None])
        return to_host(xp.max(xp.astype(density == xp.max(density, axis=0), xp.int16) * labels, axis=0))


def learn_classes(
    patches: np.ndarray, whiten: np.ndarray, noise: float, count: int, components: int, steps: int, size: int
) -> tuple[PatchClasses, np.ndarray]:
    """EM on shuffled patches, up to `size` at a time, whose noise `whiten` makes white with variance `noise`.

    Also gives each patch's (classes, patches) shares.
    """
    mean = patches[:size].mean(axis=0)
    first = patches[:size] - mean
    values, vectors = descending_eigen(whiten @ (first.T @ first / len(first)) @ whiten)
    values = np.maximum(values[:components], noise)
    probes = whiten.T @ vectors[:, :components] / np.sqrt(values)
    points = patches @ probes - mean @ probes
    batches = parallel_map(_products, np.array_split(points.T, -(-len(points) // size), axis=1))

    # The start: each patch joins the nearest of a few, at a distance that tempers the strongest components.
    start = points[: batches[0].shape[1]] * values**c.START_POWER
    nearest = (start @ start[:count].T - np.vecdot(start[:count], start[:count]) / 2).argmax(axis=1)
    shares = (nearest == np.arange(count)[:, None]).astype(np.float32)
    weights = _density_weights(shares @ batches[0].T, noise / values)
    for step in range(1, steps):
        batch = batches[step % len(batches)]
        weights = _density_weights(_responsibilities(weights.T @ batch) @ batch.T, noise / values)
    shares = np.hstack(parallel_map(lambda batch: _responsibilities(weights.T @ batch), batches))
    return PatchClasses(probes, mean @ probes, weights), shares


def _responsibilities(log_density: np.ndarray) -> np.ndarray:
    """(classes, patches): each patch's shares. The floor keeps clear of denormal numbers, which are slow."""
    shares = np.exp(bounded(log_density - log_density.max(axis=0), -30.0) / c.TEMPERATURE)
    shares /= shares.sum(axis=0)
    return shares


def _products(points: Array) -> Array:
    """(products, points): the upper triangle of the outer product of (1, point) with itself."""
    xp, (size, count) = namespace(points), points.shape
    products = xp.empty(((size + 1) * (size + 2) // 2, count), dtype=points.dtype, device=points.device)
    products[0, :], products[1 : size + 1, :], start = 1.0, points, size + 1
    for i in range(1, size + 1):
        rows, start = products[i : size + 1, :], start + size + 1 - i
        assign_result(products[start - rows.shape[0] : start, :], "multiply", rows[:1, :], rows)
    return products


def _density_weights(moments: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """From each class's summed products to the weights of the products in its log density."""
    row, col = np.triu_indices(len(noise) + 1)
    scatter = np.empty((len(moments), len(noise) + 1, len(noise) + 1))
    scatter[:, row, col] = scatter[:, col, row] = moments
    # One imagined member of plain noise keeps a class with few members from collapsing.
    scatter += np.diag(np.r_[1e-6, noise])
    scatter = scatter / scatter[:, :1, :1] + np.diag(np.r_[0, np.full(len(noise), c.NARROWEST_CLASS)])
    # The inverse of the moments of (1, point) holds the squared Mahalanobis distance from their mean, plus 1.
    weights = np.linalg.inv(scatter)[:, row, col] * np.where(row == col, -0.5, -1.0)
    weights[:, 0] -= np.linalg.slogdet(scatter)[1] / 2
    return weights.T.astype(np.float32)
