"""The factors of X ≈ U Vᵀ under a noise mixture, by iteratively reweighted least squares.

Both solvers lower Σ −ln p(x − u·v) + Σ_r ridge_r (|U_r|² + |V_r|²) / 2, over the values that are present.
"""

from dataclasses import dataclass

import numpy as np

from clearcube.engine.arrays import Array, asarray_like, namespace
from clearcube.engine.threads import blocks, parallel_map
from clearcube.linalg.weighted import solve_weighted
from clearcube.methods.ggmm.generalized import NoiseMixture

HALVINGS = 4
# float32's error in the loss of one value.
ROUNDING = 1e-5
# Every block forms the products of the other factor's columns anew, so long rows count as this long.
LONGEST_ROW = 4096


@dataclass(frozen=True)
class Matrix:
    """Values in units of the noise level."""

    values: Array
    present: Array | None
    """1 for a value and 0 for a gap; None if there is no gap."""

    def rows(self, rows: slice) -> "Matrix":
        return Matrix(self.values[rows, :], None if self.present is None else self.present[rows, :])

    def transposed(self) -> "Matrix":
        return Matrix(self.values.T, None if self.present is None else self.present.T)

    def parabola(self, fit: Array, mixture: NoiseMixture) -> tuple[Array, Array, Array]:
        """Each value's loss at `fit`, and the w and w·x of the w (x − fit)² / 2 that stands in for it.

        All three are zero in the gaps.
        """
        loss, slope, weights = mixture.misfit(self.values - fit)
        if self.present is not None:
            loss, slope, weights = (part * self.present for part in (loss, slope, weights))
        return loss, weights, weights * fit + slope


def reweighted(
    matrix: Matrix, left: Array, right: Array, ridge: np.ndarray, mixture: NoiseMixture
) -> tuple[Array, Array]:
    """One step for U, then one for V."""

    def improve(matrix: Matrix, own: Array, other: Array) -> Array:
        length = matrix.values.shape[1]
        cuts = blocks(matrix.values, values_each=min(length, LONGEST_ROW))
        parts = parallel_map(
            lambda rows: improve_rows(matrix.rows(rows), own[rows, :], other, ridge, mixture), cuts
        )
        return namespace(own).concat(parts)

    left = improve(matrix, left, right)
    return left, improve(matrix.transposed(), right, left)


def improve_rows(
    matrix: Matrix, left: Array, right: Array, ridge: np.ndarray, mixture: NoiseMixture
) -> Array:
    """A new `left` whose objective is no higher in any row."""
    xp = namespace(left)
    loss, weights, weighted_values = matrix.parabola(left @ right.T, mixture)
    proposal = solve_weighted(weights, weighted_values, right, ridge)
    if mixture.shapes.max() <= 2:
        return proposal

    def objective(loss: Array, left: Array) -> Array:
        return xp.sum(loss, axis=1) + left**2 @ asarray_like(left, ridge / 2)

    # Past λ = 2 a step can overshoot. It is halved, in just those rows where it does.
    allowed = objective(loss, left) + ROUNDING * loss.shape[1]
    for _ in range(HALVINGS):
        worse = (objective(matrix.parabola(proposal @ right.T, mixture)[0], proposal) > allowed)[:, None]
        if not xp.any(worse):
            return proposal
        proposal = xp.where(worse, (left + proposal) / 2, proposal)
    return xp.where(worse, left, proposal)
