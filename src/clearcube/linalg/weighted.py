"""Weighted least squares for many pixels at once.

Pixels lie on the last axis and Python loops over the rank only, so each step is one array operation.
"""

import math

import numpy as np

from clearcube.engine.arrays import Array, asarray_like, namespace
from clearcube.engine.threads import blocks, even_slices

# A pivot below this share of its diagonal entry is rounding error, and its unknown is left near zero.
SMALLEST_PIVOT = 1e-6


def solve_weighted(weights: Array, weighted_values: Array, basis: Array, prior_precision: Array) -> Array:
    """For each row i, the u that minimises Σ_j w_ij (y_ij − u·v_j)² + Σ_r p_r u_r².

    `weights` is w and `weighted_values` is w·y, both (rows, columns). `basis` is v, (columns, rank), on the
    same device. `prior_precision` is p, a number or a NumPy array of (rank,). Returns (rows, rank).
    """
    xp = namespace(weights)
    rank = basis.shape[1]
    precision = asarray_like(
        weights, np.broadcast_to(np.asarray(prior_precision, dtype=np.float64), rank).copy()
    )

    def of_block(rows: slice) -> Array:
        upper = [(basis[:, index:] * basis[:, index, None]).T @ weights[rows, :].T for index in range(rank)]
        return _eliminate(upper, precision, basis.T @ weighted_values[rows, :].T).T

    # A block's triangles of Gram matrices take no more memory than `weights` does.
    count = min(math.ceil(rank * (rank + 1) / 2 / weights.shape[1]), weights.shape[0])
    return xp.concat([of_block(rows) for rows in even_slices(weights.shape[0], count)])


def fit_variances(weights: Array, basis: np.ndarray, prior_precision: np.ndarray) -> Array:
    """(rows, columns): the posterior variance of each u·v_j of that problem, for precisions w."""
    xp = namespace(weights)
    right, prior = asarray_like(weights, basis), asarray_like(weights, np.diag(prior_precision))

    def of_block(rows: slice) -> Array:
        covariances = xp.linalg.inv((right.T * weights[rows, None, :]) @ right + prior)
        return xp.vecdot(right @ covariances, right)

    return xp.concat([of_block(rows) for rows in blocks(weights, values_each=basis.size)])


def _eliminate(upper: list[Array], precision: Array, right: Array) -> Array:
    """Solve (G + diag(precision)) u = right, where upper[r] is row r of G from its diagonal on."""
    xp = namespace(right)
    rank = len(upper)
    tiny = xp.finfo(right.dtype).smallest_normal
    floors = [SMALLEST_PIVOT * row[0, :] + tiny for row in upper]
    for index, row in enumerate(upper):
        pivot = xp.maximum(row[0, :] + precision[index], floors[index])
        if index + 1 < rank:
            ratios = row[1:, :] / pivot
            for step in range(1, rank - index):
                upper[index + step] -= ratios[step - 1, :] * row[step:, :]
            right[index + 1 :, :] -= ratios * right[index, :]
            upper[index] = ratios
        right[index, :] /= pivot
    for index in range(rank - 2, -1, -1):
        right[index, :] -= xp.sum(upper[index] * right[index + 1 :, :], axis=0)
    return right
