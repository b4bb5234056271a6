"""Algorithm 2 of `ggmm`: update the noise mixture and the factors in turn, from a principal start."""

from dataclasses import dataclass, replace

import numpy as np

from clearcube.engine.arrays import Array, Progress, asarray_like, namespace, to_host, to_host_float64
from clearcube.engine.converge import Run, converge
from clearcube.engine.threads import blocks, parallel_map
from clearcube.linalg.principal import Principal
from clearcube.linalg.rank import spiked_model
from clearcube.methods.ggmm.almf import almf
from clearcube.methods.ggmm.dense_impulses import with_cores
from clearcube.methods.ggmm.generalized import Histogram, Limits, count_sizes, fit_mixture, initial_mixture
from clearcube.methods.ggmm.projection import Factorisation
from clearcube.methods.ggmm.reweighted import reweighted

SOLVERS = {"irls": reweighted, "almf": almf}
# The root mean square change of U Vᵀ, in noise levels, at which an iteration has settled.
TOLERANCE = 0.02
# A component that is asked for but lost in the noise keeps this share of its strength.
LEAST_KEPT = 0.05
LEAST_BLUR = 0.02
NARROWEST = 0.1
SHAPES = (0.5, 10.0)
# Factors with many unknowns for each value can give their residual any shape that is asked of them. Between
# these two ratios the range of the shapes closes in on 2.
SHAPES_NARROW_BETWEEN = (0.12, 0.4)
# So it does between these steps of quantisation, in noise levels: such noise is skewed, and anything but one
# Gaussian would move the fit off its mean.
COARSE_BETWEEN = (0.3, 0.8)
STEP_VALUES = 1 << 17


@dataclass(frozen=True)
class Algorithm:
    """The options of a fit."""

    solver: str
    components: int
    learn_shapes: bool
    per_band: bool
    max_iter: int


def factorise(
    values: Array,
    missing: Array | None,
    start: Principal,
    algorithm: Algorithm,
    progress: Progress | None = None,
) -> Run[tuple[Array, Factorisation]]:
    """Fit U and the rest to a matrix of any namespace."""
    xp = namespace(values)
    quantisation = _quantisation(values, start.noise)
    if quantisation > COARSE_BETWEEN[1]:
        algorithm = replace(algorithm, components=1)
    first, cuts = _first_factorisation(start, algorithm), blocks(values)
    limits = _limits(start, quantisation, algorithm.learn_shapes)
    unused = missing
    if algorithm.per_band and quantisation < COARSE_BETWEEN[0]:
        first, unused = with_cores(first, values, missing)

    def step(state: tuple[Array, Factorisation]) -> tuple[tuple[Array, Factorisation], float]:
        old_left, old = state
        matrix, old_right = old.whiten(values, unused), asarray_like(values, old.right)

        studentise = asarray_like(values, old.studentisation() if algorithm.per_band else np.ones(1))

        def count(rows: slice) -> np.ndarray:
            residual = (matrix.values[rows, :] - old_left[rows, :] @ old_right.T) * studentise
            return count_sizes(
                residual, None if missing is None else missing[rows, :], len(old.mixture.weights)
            )

        def review(rows: slice) -> np.ndarray:
            """For each column: Σ w d² for the fit's move d, Σ w and Σ w e."""
            fit = left[rows, :] @ right.T
            _, slope, weights = matrix.rows(rows).misfit(fit)
            parts = weights * (fit - old_left[rows, :] @ old_right.T) ** 2, weights, slope
            return np.stack([to_host_float64(xp.sum(part, axis=0)) for part in parts])

        histogram = Histogram.of(np.sum(parallel_map(count, cuts), axis=0))
        mixture = fit_mixture(old.mixture, histogram, limits)
        matrix = replace(matrix, mixture=mixture)
        # A flatter loss would shrink the factors more, widen the residual, and flatten the loss again.
        curvature = np.vdot(histogram.shares, mixture.curvature(histogram.sizes))
        ridge = first.ridge * np.clip(curvature / first.inflation**2, 0.01, 1)
        left, right = SOLVERS[algorithm.solver](matrix, old_left, old_right, ridge)
        moved, weight, pull = np.sum(parallel_map(review, cuts), axis=0)
        shift = pull / (weight + 1)
        change = np.sqrt((moved.sum() + weight @ shift**2) / weight.sum())
        centre = old.centre + shift * old.levels
        return (
            left,
            replace(old, centre=centre, right=to_host_float64(right), ridge=ridge, mixture=mixture),
        ), change

    left = xp.concat(first.each_block(first.guess, values, unused))
    return converge(step, (left, first), tolerance=TOLERANCE, max_iter=algorithm.max_iter, progress=progress)


def _first_factorisation(start: Principal, algorithm: Algorithm) -> Factorisation:
    """Balanced factors, and the ridge that shrinks each singular value by Gavish and Donoho's rule."""
    seen, columns = start.residual.shape
    eigenvalues = start.eigenvalues[: start.rank]
    squares = eigenvalues * seen
    kept = np.maximum(spiked_model(eigenvalues, seen, columns)[1], LEAST_KEPT)
    # 1 − kept, in a form that is exact for the strongest components too.
    lost = np.maximum(1 - kept, (seen + columns) / squares * (kept > 0.5))
    left_over = (seen - start.rank) * (columns - start.rank) + np.sum(lost**2 * squares)
    inflation = float(np.sqrt(seen * columns / left_over))
    singular = np.sqrt(eigenvalues * start.rows)
    right = start.directions[:, : start.rank] * np.sqrt(kept * singular)
    ridge = lost * singular * inflation**2
    blur = max(1 - inflation**-2, LEAST_BLUR)
    mixture = initial_mixture(algorithm.components, columns if algorithm.per_band else 1, blur)
    return Factorisation(
        start.centre, start.noise, right, ridge, mixture, inflation, start.rows, start.left_out
    )


def _limits(start: Principal, quantisation: float, learn_shapes: bool) -> Limits:
    """No component may be narrower than the fit's own error or a step of quantisation.

    It would collapse on the few values that the factors can fit exactly, or on the commonest grey level.
    """
    fitted_share = start.rank * sum(start.residual.shape) / np.count_nonzero(~np.isnan(start.residual))
    freedom = np.interp(fitted_share, SHAPES_NARROW_BETWEEN, (1, 0)) * np.interp(
        quantisation, COARSE_BETWEEN, (1, 0)
    )
    lowest, highest = (2 * (shape / 2) ** float(freedom * learn_shapes) for shape in SHAPES)
    return Limits(float(np.clip(max(quantisation, np.sqrt(fitted_share)), NARROWEST, 1)), lowest, highest)


def _quantisation(values: Array, levels: np.ndarray) -> float:
    """The median step between a column's distinct values, in noise levels."""
    some = to_host(values[:: max(1, values.size // STEP_VALUES), :])
    steps = np.diff(np.sort(some, axis=0), axis=0) / levels
    # Few values lie far apart even where they are not quantised, but then they have no ties.
    tied = np.mean(steps == 0, axis=0) > 0.5
    steps = steps[:, tied]
    return float(np.median(steps[steps > 0])) if tied.mean() > 0.5 and steps.any() else 0.0
