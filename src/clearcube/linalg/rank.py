"""How many principal components are scene, judged by the laws of random matrices."""

import numpy as np

# Real noise has heavier tails than Gaussian, and its largest eigenvalue lies a little past the edge.
EDGE_MARGIN = 1.05
# Noise shared between bands has small steps all down its weaker half, so only a wide gap counts there.
CLEAR_GAP = 10.0
# Stripes hit some bands harder than others, which widens their eigenvalues.
STRIPE_MARGIN = 1.5
STRIPED_SHARE = 0.5


def descending_eigen(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values, vectors = np.linalg.eigh(matrix)
    return values[::-1], vectors[:, ::-1]


def count_components(eigenvalues: np.ndarray, rows: int, columns: int, doubt: float, *, white: bool) -> int:
    """The largest count whose last eigenvalue is beyond the bulk of those after it; 1 at least.

    `doubt` multiplies the edge of that bulk. `white` says that the noise is independent between columns.
    """
    short, long = sorted((rows - 1, columns))
    # A cube's eigenvalue must also clear the Tracy-Widom wander; in a picture, a near miss is still texture.
    margin = EDGE_MARGIN + (0 if white else 6 / (long ** (1 / 2) * short ** (1 / 6)))
    for count in range(short * 3 // 4, 0, -1):
        bulk = eigenvalues[count:short]
        mean, variance = bulk.mean(), bulk.var()
        edge = mean * (1 + np.sqrt(bulk.size / (long - count))) ** 2
        if not white and variance > 0:
            # The same edge from the bulk's own moments, which also fits noise shared between bands.
            edge = max(edge, mean + np.mean((bulk - mean) ** 3) / variance + 2 * np.sqrt(variance))
            edge *= CLEAR_GAP if 2 * count > short else 1
        if eigenvalues[count - 1] > doubt * margin * edge:
            return count
    # With no gap anywhere, a wide spectrum may as well be scene as noise, and is kept.
    return 1 if white else count_components(eigenvalues, rows, columns, doubt, white=True)


def count_unstriped(scores: np.ndarray, lines: tuple[np.ndarray, ...], bands: int) -> int:
    """How many components come before the first that stripes or dead lines could have made; 1 at least.

    Such a component is mostly constant along the scene's rows or columns, and is no stronger than the
    Marchenko-Pastur edge for as many samples as there are lines.
    """
    variance = np.mean(scores**2, axis=0)
    striped = np.zeros(variance.size, dtype=bool)
    for line in lines:
        sizes = np.bincount(line)
        count = np.count_nonzero(sizes)
        between = np.array([np.bincount(line, score) ** 2 @ (1 / np.maximum(sizes, 1)) for score in scores.T])
        by_chance = count / len(scores)
        constant = between / len(scores) > (by_chance + STRIPED_SHARE) * variance
        striped |= constant & (variance < STRIPE_MARGIN * (1 + np.sqrt(bands / count)) ** 2)
    return max(int(striped.argmax()), 1) if striped.any() else striped.size
