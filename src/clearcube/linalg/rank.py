"""How many principal components are scene, judged by the laws of random matrices."""

from typing import NamedTuple

import numpy as np

# The 99th percentile of the Tracy-Widom law for real matrices.
TRACY_WIDOM_99 = 2.02
# Real noise has heavier tails than Gaussian, and its largest eigenvalue lies a little past the edge.
EDGE_MARGIN = 1.05
# Noise shared between bands has small steps all down its weaker half, so only a wide gap counts there.
CLEAR_GAP = 10.0
# Stripes hit some bands harder than others, which widens their eigenvalues.
STRIPE_MARGIN = 1.5
STRIPED_SHARE = 0.5


class Lines(NamedTuple):
    """The rows, or the columns, of a sample."""

    of_pixel: np.ndarray
    pieces: int
    """From how many of the scene's lines each is pieced together."""


def descending_eigen(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values, vectors = np.linalg.eigh(matrix)
    return values[::-1], vectors[:, ::-1]


def noise_edge(samples: float, dimensions: int) -> float:
    """The eigenvalue that the sample covariance of white noise of unit variance exceeds once in 100 times.

    This is the upper edge of the Marchenko-Pastur law, plus the Tracy-Widom wander of the largest eigenvalue.
    """
    root_samples, root_dimensions = samples**0.5, dimensions**0.5
    root_edge = root_samples + root_dimensions
    wander = root_edge * (1 / root_samples + 1 / root_dimensions) ** (1 / 3)
    return float((root_edge**2 + TRACY_WIDOM_99 * wander) / samples)


def spiked_model(eigenvalues: np.ndarray, samples: float, dimensions: int) -> tuple[np.ndarray, np.ndarray]:
    """The signal variances behind whitened sample eigenvalues, and the gains for their components.

    The gains are Gavish and Donoho's, which give the samples themselves the least squared error. Both results
    have the shape of `eigenvalues`, and are 0 at or under `noise_edge`.
    """
    edge, aspect = noise_edge(samples, dimensions), dimensions / samples
    clear = np.maximum(eigenvalues, edge)
    excess = clear - 1 - aspect
    root = np.sqrt(excess**2 - 4 * aspect)
    return np.where(eigenvalues > edge, (excess + root) / 2, 0), np.where(eigenvalues > edge, root / clear, 0)


def count_components(eigenvalues: np.ndarray, rows: int, columns: int, doubt: float, *, white: bool) -> int:
    """The largest count whose last eigenvalue is beyond the bulk of those after it; 1 at least.

    `doubt` multiplies the edge of that bulk. `white` says that the noise is independent between columns.
    """
    short, long = sorted((rows - 1, columns))
    counts = np.arange(1, short * 3 // 4 + 1)
    values = eigenvalues[:short]
    in_bulk = np.arange(short) >= counts[:, None]
    means = in_bulk @ values / (short - counts)
    unit_edges = np.array([noise_edge(long - count, short - count) for count in counts.tolist()])
    edges = means * unit_edges
    if not white:
        # The same edge from the bulk's own moments, which also fits noise shared between bands.
        offsets = (values - means[:, None]) * in_bulk
        squares = offsets * offsets
        skew = np.vecdot(squares, offsets) / np.maximum(squares.sum(axis=1), np.finfo(float).tiny)
        own = means + skew + 2 * np.sqrt(squares.sum(axis=1) / (short - counts))
        # It wanders about three times as far, since those moments are estimates too.
        wander = unit_edges / (1 + np.sqrt((short - counts) / (long - counts))) ** 2
        edges = np.maximum(edges, own * wander**3) * np.where(2 * counts > short, CLEAR_GAP, 1)
    clear = counts[values[counts - 1] > doubt * EDGE_MARGIN * edges]
    if clear.size:
        return int(clear[-1])
    # With no gap anywhere, a wide spectrum may as well be scene as noise, and is kept.
    return 1 if white else count_components(eigenvalues, rows, columns, doubt, white=True)


def count_unstriped(scores: np.ndarray, lines: tuple[Lines, ...], bands: int) -> int:
    """How many components come before the first that stripes or dead lines could have made; 1 at least.

    Such a component is mostly constant along the scene's rows or columns, and is no stronger than the
    Marchenko-Pastur edge for as many samples as there are lines.
    """
    variance = np.mean(scores**2, axis=0)
    striped = np.zeros(variance.size, dtype=bool)
    images = np.array(scores.T, dtype=np.float64, order="C")
    for line, pieces in lines:
        sizes = np.bincount(line)
        count = np.count_nonzero(sizes)
        between = np.array([np.bincount(line, score) ** 2 @ (1 / np.maximum(sizes, 1)) for score in images])
        by_chance = count / len(scores)
        constant = between / len(scores) > (by_chance + STRIPED_SHARE / pieces) * variance
        striped |= constant & (variance < STRIPE_MARGIN * (1 + np.sqrt(bands / count)) ** 2)
    return max(int(striped.argmax()), 1) if striped.any() else striped.size
