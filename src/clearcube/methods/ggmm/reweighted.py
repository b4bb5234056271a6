"""The factors of X ≈ U Vᵀ under a noise mixture, by iteratively reweighted least squares.

Both solvers lower Σ −ln p(x − u·v) + Σ_r ridge_r (|U_r|² + |V_r|²) / 2, over the values that are present.
"""

from dataclasses import dataclass, replace

import numpy as np

from clearcube.engine.arrays import Array, asarray_like, namespace
from clearcube.engine.threads import blocks, parallel_map
from clearcube.linalg.conjugate import conjugate_gradient
from clearcube.methods.ggmm.generalized import Misfit, NoiseMixture

HALVINGS = 4
# float32's error in the loss of one value.
ROUNDING = 1e-5
# In nats for each row: what a weighted solve may leave to the next.
SOLVE_TOLERANCE = 1e-3


@dataclass(frozen=True)
class Matrix:
    """Values in units of the noise level, and the mixture that their residuals follow."""

    values: Array
    present: Array | None
    """1 for a value and 0 for a gap; None if there is no gap."""
    mixture: NoiseMixture
    band_axis: int = 1

    def rows(self, rows: slice) -> Matrix:
        mixture = self.mixture
        if self.band_axis == 0 and len(mixture.weights) > 1:
            mixture = replace(mixture, weights=mixture.weights[rows], impulses=mixture.impulses[rows])
        present = None if self.present is None else self.present[rows, :]
        return Matrix(self.values[rows, :], present, mixture, self.band_axis)

    def transposed(self) -> Matrix:
        present = None if self.present is None else self.present.T
        return Matrix(self.values.T, present, self.mixture, 1 - self.band_axis)

    def misfit(self, fit: Array) -> Misfit:
        """Of each value. A gap has the density 1, and no slope or weight."""
        found = self.mixture.misfit(self.values - fit, self.band_axis)
        if self.present is None:
            return found
        density, slope, weight = (part * self.present for part in found)
        return Misfit(density + (1 - self.present), slope, weight)


def reweighted(matrix: Matrix, left: Array, right: Array, ridge: np.ndarray) -> tuple[Array, Array]:
    """One step for U, then one for V."""

    def improve(matrix: Matrix, own: Array, other: Array) -> Array:
        parts = parallel_map(
            lambda rows: improve_rows(matrix.rows(rows), own[rows, :], other, ridge), blocks(matrix.values)
        )
        return namespace(own).concat(parts)

    left = improve(matrix, left, right)
    return left, improve(matrix.transposed(), right, left)


def improve_rows(matrix: Matrix, left: Array, right: Array, ridge: np.ndarray) -> Array:
    """A new `left` whose objective is no higher in any row."""
    xp, decay = namespace(left), asarray_like(left, ridge)
    density, slope, weights = matrix.misfit(left @ right.T)
    proposal = left + solve_rows(weights, slope @ right - decay * left, right, ridge)
    if matrix.mixture.shapes.max() <= 2:
        return proposal

    def objective(density: Array, left: Array) -> Array:
        return left**2 @ decay / 2 - xp.sum(xp.log(density), axis=1)

    # Past λ = 2 a step can overshoot. It is halved, in just those rows where it does.
    allowed = objective(density, left) + ROUNDING * density.shape[1]
    for _ in range(HALVINGS):
        worse = (objective(matrix.misfit(proposal @ right.T).density, proposal) > allowed)[:, None]
        if not xp.any(worse):
            return proposal
        proposal = xp.where(worse, (left + proposal) / 2, proposal)
    return xp.where(worse, left, proposal)


def solve_rows(weights: Array, pull: Array, right: Array, ridge: np.ndarray) -> Array:
    """For each row, the u with (Vᵀ diag(w) V + diag(ridge)) u = pull.

    Rows have much the same weights, so the inverse for their mean makes conjugate gradients take few steps.
    """
    xp, decay = namespace(weights), asarray_like(weights, ridge)
    exact = xp.astype(right, xp.float64)
    gram = (exact.T * xp.astype(xp.mean(weights, axis=0), xp.float64)) @ exact
    inverse = xp.astype(xp.linalg.inv(gram + asarray_like(gram, np.diag(ridge))), right.dtype)

    def multiply(step: Array) -> Array:
        moves = step @ right.T
        moves *= weights
        return moves @ right + decay * step

    return conjugate_gradient(
        multiply, lambda pull: pull @ inverse, pull, tolerance=SOLVE_TOLERANCE, max_iter=ridge.size + 2
    )
