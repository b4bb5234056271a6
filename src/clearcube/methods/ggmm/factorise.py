"""Algorithm 2 of `ggmm`: update the noise mixture and the factors in turn, from a principal start."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from clearcube.engine.arrays import Array, Progress, asarray_like, namespace, to_host_float64
from clearcube.engine.converge import Run, converge
from clearcube.engine.threads import blocks, parallel_map
from clearcube.linalg.principal import Principal
from clearcube.linalg.weighted import solve_weighted
from clearcube.methods.ggmm.generalized import NoiseMixture, fit_mixture, histogram, initial_mixture, occupied
from clearcube.methods.ggmm.reweighted import Matrix, improve_rows

Solver: TypeAlias = Callable[[Matrix, Array, Array, np.ndarray, NoiseMixture], tuple[Array, Array]]

# The root mean square change of U Vᵀ, in noise levels, at which an iteration has settled.
TOLERANCE = 0.01
PROJECTION_STEPS = 20
# A component that is asked for but lost in the noise keeps this share of its strength.
LEAST_KEPT = 0.05
LEAST_BLUR = 0.02
SHAPES = (0.5, 10.0)
# Factors with many unknowns for each value can give their residual any shape that is asked of them. Between
# these two ratios the range of the shapes closes in on 2.
SHAPES_NARROW_BETWEEN = (0.12, 0.4)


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

    @property
    def basis(self) -> np.ndarray:
        """V in the units of the values."""
        return self.right * self.levels[:, None]

    def whiten(self, values: Array, missing: Array | None) -> Matrix:
        """Rows of the matrix in units of the noise."""
        values = values - asarray_like(values, self.centre)
        values /= asarray_like(values, self.levels)
        return Matrix(values, None if missing is None else namespace(values).astype(~missing, values.dtype))

    def each_block(
        self, function: Callable[[Matrix], Any], values: Array, missing: Array | None
    ) -> list[Any]:
        """`function` of each whitened block of rows."""

        def of_block(rows: slice) -> Any:
            return function(self.whiten(values[rows, :], None if missing is None else missing[rows, :]))

        return parallel_map(of_block, blocks(values))

    def guess(self, matrix: Matrix) -> Array:
        """U by least squares, with little weight on values far outside the spread of their column."""
        right = asarray_like(matrix.values, self.right)
        variance = 1 + self.right**2 @ (1 / self.ridge)
        weights = 1 / (
            1 + namespace(right).minimum(matrix.values**2 / asarray_like(right, 16 * variance), 1e12)
        )
        if matrix.present is not None:
            weights *= matrix.present
        return solve_weighted(weights, weights * matrix.values, right, self.ridge)

    def project(self, matrix: Matrix) -> Array:
        """U for a block of new rows, with V and the mixture held."""
        xp = namespace(matrix.values)
        right = asarray_like(matrix.values, self.right)

        def step(left: Array) -> tuple[Array, float]:
            better = improve_rows(matrix, left, right, self.ridge, self.mixture)
            return better, float(xp.mean(((better - left) @ right.T) ** 2)) ** 0.5

        return converge(step, self.guess(matrix), tolerance=TOLERANCE, max_iter=PROJECTION_STEPS).state

    def equations(self, matrix: Matrix) -> Equations:
        """What a block of new rows adds to the reweighted least squares for V."""
        xp = namespace(matrix.values)
        left = self.project(matrix)
        _, weights, weighted_values = matrix.parabola(left @ asarray_like(left, self.right.T), self.mixture)
        # A last coefficient of one makes the centre a column of V.
        left = xp.concat([left, xp.ones_like(left[:, :1])], axis=1)
        products = xp.reshape(left[:, :, None] * left[:, None, :], (left.shape[0], -1))
        rows = int(xp.count_nonzero(xp.any(weights > 0, axis=1)))
        return Equations(
            to_host_float64(weights.T @ products), to_host_float64(weighted_values.T @ left), rows
        )

    def refitted(self, equations: Equations) -> "Factorisation":
        """With V and the centre from the summed equations of a whole scene."""
        columns, rank = self.right.shape
        ridge = self.ridge * equations.rows / self.rows
        grams = equations.grams.reshape(columns, rank + 1, rank + 1) + np.diag([*ridge, 1])
        solved = np.linalg.solve(grams, equations.targets[:, :, None])[:, :, 0]
        return replace(self, right=solved[:, :-1], centre=self.centre + solved[:, -1] * self.levels)


def factorise(
    values: Array,
    missing: Array | None,
    start: Principal,
    *,
    solver: Solver,
    components: int,
    learn_shapes: bool,
    max_iter: int,
    progress: Progress | None = None,
) -> Run[tuple[Array, Factorisation]]:
    """Fit U and the rest to a matrix of any namespace."""
    xp = namespace(values)
    first, cuts = _first_factors(start, components, learn_shapes), blocks(values)

    def step(state: tuple[Array, Factorisation]) -> tuple[tuple[Array, Factorisation], float]:
        old_left, factors = state
        matrix, old_right = factors.whiten(values, missing), asarray_like(values, factors.right)

        def count(rows: slice) -> np.ndarray:
            block = matrix.rows(rows)
            return histogram(block.values - old_left[rows, :] @ old_right.T, block.present)

        def review(rows: slice) -> np.ndarray:
            """For each column: the squared move of the fit, Σ w and Σ w e."""
            fit = left[rows, :] @ right.T
            _, weights, weighted_values = matrix.rows(rows).parabola(fit, mixture)
            parts = (fit - old_left[rows, :] @ old_right.T) ** 2, weights, weighted_values - weights * fit
            return np.stack([to_host_float64(xp.sum(part, axis=0)) for part in parts])

        sizes, shares = occupied(np.sum(parallel_map(count, cuts), axis=0))
        mixture = fit_mixture(factors.mixture, sizes, shares)
        # A flatter loss would shrink the factors more, widen the residual, and flatten the loss again.
        ridge = first.ridge * np.clip(shares @ mixture.curvature(sizes) / first.inflation**2, 0.01, 1)
        left, right = solver(matrix, old_left, old_right, ridge, mixture)
        moved, weight, pull = np.sum(parallel_map(review, cuts), axis=0)
        shift = pull / (weight + 1)
        centre = factors.centre + shift * factors.levels
        change = np.sqrt(moved.sum() / values.size + np.mean(shift**2))
        return (
            left,
            replace(factors, centre=centre, right=to_host_float64(right), ridge=ridge, mixture=mixture),
        ), change

    left = xp.concat(first.each_block(first.guess, values, missing))
    return converge(step, (left, first), tolerance=TOLERANCE, max_iter=max_iter, progress=progress)


def _first_factors(start: Principal, components: int, learn_shapes: bool) -> Factorisation:
    """Balanced factors, and the ridge that shrinks each singular value by Gavish and Donoho's rule."""
    seen, columns = start.residual.shape
    squares = start.eigenvalues[: start.rank] * seen
    above_noise = np.maximum(squares - seen - columns, 0) ** 2 - 4 * seen * columns
    kept = np.maximum(np.sqrt(np.maximum(above_noise, 0)) / squares, LEAST_KEPT)
    # 1 − kept, in a form that is exact for the strongest components too.
    lost = np.maximum(1 - kept, (seen + columns) / squares * (kept > 0.5))
    left_over = (seen - start.rank) * (columns - start.rank) + np.sum(lost**2 * squares)
    inflation = float(np.sqrt(seen * columns / left_over))
    singular = np.sqrt(squares * start.rows / seen)
    right = start.directions[:, : start.rank] * np.sqrt(kept * singular)
    ridge = lost * singular * inflation**2
    fitted_share = start.rank * (seen + columns) / np.count_nonzero(~np.isnan(start.residual))
    freedom = float(np.interp(fitted_share, SHAPES_NARROW_BETWEEN, (1, 0))) if learn_shapes else 0.0
    lowest, highest = (2 * (shape / 2) ** freedom for shape in SHAPES)
    mixture = initial_mixture(components, max(1 - inflation**-2, LEAST_BLUR), (lowest, highest))
    return Factorisation(start.centre, start.noise, right, ridge, mixture, inflation, start.rows)
