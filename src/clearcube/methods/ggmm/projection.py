"""What `ggmm` has learned of a matrix, and the fit of further rows with it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from clearcube.engine.arrays import Array, asarray_like, namespace, to_host_float64
from clearcube.engine.converge import converge
from clearcube.engine.threads import CORES, add, in_order, parallel_map
from clearcube.linalg.rows import row_blocks
from clearcube.linalg.weighted import fit_variances
from clearcube.methods.ggmm.generalized import LARGEST_RESIDUAL, NoiseMixture
from clearcube.methods.ggmm.reweighted import Matrix, improve_rows, solve_rows

# The root mean square change of the fit, in noise levels, at which a block of rows has settled.
TOLERANCE = 0.01
MOST_STEPS = 20
# In standard deviations.
STANDS_OUT = 4.0


class Equations(NamedTuple):
    """Σ w u uᵀ and Σ w x u for each column, and the rows that hold anything. They add over rows."""

    grams: np.ndarray
    targets: np.ndarray
    rows: int


@dataclass(frozen=True)
class Factorisation:
    """(values − centre) / levels ≈ U rightᵀ, for any rows; U itself is kept apart."""

    centre: np.ndarray
    levels: np.ndarray
    right: np.ndarray
    ridge: np.ndarray
    mixture: NoiseMixture
    """Of the residual."""
    inflation: float
    """The ratio of the noise to the residual, which is smaller by what the factors fit."""
    rows: int
    """How many rows U had, on which the ridge's hold over V depends."""
    left_out: np.ndarray
    """Each column's variance of scene beyond the rank, in the units of the values."""

    @property
    def basis(self) -> np.ndarray:
        """V in the units of the values."""
        return self.right * self.levels[:, None]

    @property
    def left_variances(self) -> np.ndarray:
        """Of each column of U, which the ridge gives the same norm as that of V."""
        return np.maximum(np.sum(self.right**2, axis=0) / self.rows, np.finfo(np.float32).tiny ** 0.5)

    def studentisation(self) -> np.ndarray:
        """How much more than the average each column's residual is narrowed by the fit.

        Without it, a band that weighs more would be fitted closer, look quieter, and weigh more again.
        """
        weighted = self.right * np.sqrt(self.mixture.information()[0])[:, None]
        leverage = np.vecdot(weighted @ np.linalg.inv(weighted.T @ weighted + np.diag(self.ridge)), weighted)
        return np.sqrt((1 - leverage.mean()) / np.maximum(1 - leverage, 0.01))

    def whiten(self, values: Array, missing: Array | None) -> Matrix:
        """Rows of the matrix in units of the noise."""
        values = values - asarray_like(values, self.centre)
        values /= asarray_like(values, self.levels)
        present = None if missing is None else namespace(values).astype(~missing, values.dtype)
        return Matrix(values, present, self.mixture)

    def each_block(
        self, function: Callable[[Matrix], Any], values: Array, missing: Array | None
    ) -> list[Any]:
        """`function` of each whitened block of rows."""
        return parallel_map(lambda block: function(self.whiten(*block)), row_blocks(values, missing))

    def guess(self, matrix: Matrix) -> Array:
        """U by least squares, with little weight on noisy columns and on values that stand out.

        They stand out first from their column's spread, and then from their own row's residuals. A row that
        misfits as a whole is a rare material, which the mixture alone would reject and never reach.
        """
        xp = namespace(matrix.values)
        right, decay = (asarray_like(matrix.values, part) for part in (self.right, self.ridge))
        deviations = self.mixture.sound_weights @ self.mixture.sigmas + self.mixture.impulses.prod(axis=1)
        usual = xp.ones_like(matrix.values) if matrix.present is None else matrix.present
        usual = usual * asarray_like(right, (deviations.min() / deviations) ** 2)
        spreads = asarray_like(right, STANDS_OUT * np.sqrt(1 + self.right**2 @ (1 / self.ridge)))
        weights = usual / (1 + xp.minimum(xp.abs(matrix.values) / spreads, LARGEST_RESIDUAL) ** 2)
        left = solve_rows(weights, (weights * matrix.values) @ right, right, self.ridge)
        residual = matrix.values - left @ right.T
        sizes = xp.minimum(xp.abs(residual), LARGEST_RESIDUAL)
        # A geometric mean, which a few wild values hardly move.
        typical = xp.exp(xp.vecdot(xp.log(sizes + 1), usual) / (xp.sum(usual, axis=1) + 1e-9))
        weights = usual / (1 + (sizes / (STANDS_OUT / 2 * typical[:, None])) ** 2)
        return left + solve_rows(weights, (weights * residual) @ right - decay * left, right, self.ridge)

    def project(self, matrix: Matrix) -> Array:
        """U for a block of new rows, with V and the mixture held."""
        xp = namespace(matrix.values)
        right = asarray_like(matrix.values, self.right)
        gram = right.T @ right / right.shape[0]

        def step(left: Array) -> tuple[Array, float]:
            better = improve_rows(matrix, left, right, self.ridge)
            return better, abs(float(xp.mean(xp.vecdot((better - left) @ gram, better - left)))) ** 0.5

        return converge(step, self.guess(matrix), tolerance=TOLERANCE, max_iter=MOST_STEPS).state

    def variances(self, matrix: Matrix, left: Array) -> Array:
        """The variance of each fitted value's error in noise levels: U's share, then V's and the centre's.

        A row's weights, scaled to the precision of a band's values, give the covariance of its coefficients.
        """
        xp = namespace(left)
        precision, mean_weight = self.mixture.information()
        _, slope, weights = matrix.misfit(left @ asarray_like(left, self.right.T))
        weights = xp.astype(weights, xp.float64)
        weights *= asarray_like(weights, precision / mean_weight)
        # A row that is noisier than the mixture expects has steeper slopes, and errs that much more.
        excess = xp.astype(xp.vecdot(slope, slope), xp.float64) / (xp.sum(weights, axis=1) + 1e-9)
        weights /= xp.maximum(excess, 1.0)[:, None]
        of_left = fit_variances(weights, self.right, self.ridge)
        squares = self.rows * self.left_variances + self.ridge / np.mean(precision)
        leverage = xp.astype(left, xp.float64) ** 2 @ asarray_like(weights, 1 / squares) + 1 / self.rows
        variances = of_left + leverage[:, None] / asarray_like(weights, precision)
        left_out = asarray_like(left, self.left_out / self.levels**2)
        return xp.astype(variances, left.dtype) * self.inflation**2 + left_out

    def equations(self, matrix: Matrix) -> Equations:
        """What a block of new rows adds to the reweighted least squares for V."""
        xp = namespace(matrix.values)
        left = self.project(matrix)
        fit = left @ asarray_like(left, self.right.T)
        _, slope, weights = matrix.misfit(fit)
        # A last coefficient of one makes the centre a column of V.
        left = xp.concat([left, xp.ones_like(left[:, :1])], axis=1)
        grams = xp.concat(
            [weights.T @ (left * left[:, index, None]) for index in range(left.shape[1])], axis=1
        )
        rows = int(xp.count_nonzero(xp.any(weights > 0, axis=1)))
        return Equations(to_host_float64(grams), to_host_float64((weights * fit + slope).T @ left), rows)

    def summed_equations(self, values: Array, missing: Array | None) -> Equations:
        """Added up as they come, since at a high rank a block's equations outweigh it."""
        cut = row_blocks(values, missing)
        return reduce(add, in_order(lambda block: self.equations(self.whiten(*block)), cut, ahead=CORES))

    def refitted(self, equations: Equations) -> Factorisation:
        """With V and the centre from the summed equations of a whole scene."""
        columns, rank = self.right.shape
        ridge = self.ridge * equations.rows / self.rows
        grams = equations.grams.reshape(columns, rank + 1, rank + 1) + np.diag([*ridge, 1])
        solved = np.linalg.solve(grams, equations.targets[:, :, None])[:, :, 0]
        # A band that is mostly impulses stays: its stuck values, which only the fit masks, would draw it off.
        held = self.mixture.impulses[:, :1] > 0
        solved = np.where(held, np.column_stack([self.right, np.zeros(columns)]), solved)
        return replace(self, right=solved[:, :-1], centre=self.centre + solved[:, -1] * self.levels)
