"""A robust principal component analysis that starts the papers' methods: noise levels, rank and basis.

It runs on the host, on at most a few million values. Each sweep limits the residuals, fills the gaps,
whitens the columns by their noise and keeps the components that stand clear of the other eigenvalues.
"""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from clearcube.engine.arrays import Array, band_matmul, namespace, to_host
from clearcube.engine.contract import Request, Strip
from clearcube.engine.converge import converge
from clearcube.engine.scatter import take_pixels
from clearcube.engine.threads import add, blocks, by_blocks, parallel_map
from clearcube.linalg.rank import Lines, count_components, count_unstriped, descending_eigen, noise_edge
from clearcube.linalg.weighted import solve_weighted

START_VALUES = 1 << 21
# With fewer rows or columns than this, a low rank cannot tell noise from scene.
SHORTEST_SIDE = 6
# Residuals are limited to this many robust standard deviations.
RESIDUAL_LIMIT = 3.0
NORMAL_MEDIAN = 0.6745
FLAT_ROW = 0.1
# As a share of a column's spread: below this, noise is lost in float32's rounding.
QUIETEST = 1e-4
# How much more a new component must stand out, for each unit of spread in the levels' logarithmic moves.
DOUBT = 6.0
# Past this share of its full rank, what a picture's factors leave out is mostly texture.
FULLEST_PICTURE = 0.45
# Unless the values that lie many noise levels out hold several times the noise's energy.
IMPULSE_ENERGY = 3.0
IMPULSE_SIZE = 10.0
# The levels have settled once they move by this share in a sweep.
SETTLED = 0.005
# A band this far above its known noise, and above the other bands, has faults that the known level lacks.
FAULTY = 2.0
MEDIAN_ROWS = 2048
FEWEST_PAIRS, POOLED_BANDS = 200, 9


@dataclass(frozen=True)
class Principal:
    """values ≈ centre + noise · (scores @ directions.T + white noise), for the rows that were looked at."""

    centre: np.ndarray
    noise: np.ndarray
    directions: np.ndarray
    """(columns, components), orthonormal, the strongest first."""
    eigenvalues: np.ndarray
    """Every whitened variance, falling; those of the noise lie around 1 when rows outnumber columns."""
    rank: int
    residual: np.ndarray
    """(rows, columns), NaN where a value is missing."""
    leverage: np.ndarray
    """The share of each column's noise variance that went into the fit and so is not in `residual`."""
    rows: int
    """How many rows hold anything; `residual` may show only some of them."""
    left_out: np.ndarray
    """The variance of the scene that is still in each column of `residual`, as far as that shows."""


def analyse_cube(sample: Strip, request: Request, *, per_band: bool) -> Principal | None:
    """Analyse pixels by bands, on pixels drawn at random if there are many. None if there are too few."""
    xp = namespace(sample.values)
    rows, cols, bands = sample.values.shape
    pixels = np.arange(rows * cols)
    if sample.missing is not None:
        pixels = np.flatnonzero(~to_host(xp.all(sample.missing, axis=2)))
    population = pixels.size
    if population > START_VALUES // bands:
        pixels = np.sort(np.random.default_rng(0).choice(pixels, START_VALUES // bands, replace=False))

    values = to_host(take_pixels(sample.values, pixels)).astype(np.float32)
    if sample.missing is not None:
        values[to_host(take_pixels(sample.missing, pixels))] = np.nan
    lines = Lines(pixels // cols, 1), Lines(pixels % cols, max(request.scene_shape[1] // cols, 1))
    found = _analyse(values, request.rank, request.noise, per_column=per_band, lines=lines)
    return found and replace(found, rows=population, left_out=_left_out(found, pixels, cols))


def _left_out(found: Principal, pixels: np.ndarray, cols: int) -> np.ndarray:
    """What a residual shares with a diagonal neighbour's next band, as noise and stripes seldom do."""
    _, here, there = np.intersect1d(pixels + cols + 1, pixels, assume_unique=True, return_indices=True)
    if here.size < FEWEST_PAIRS:
        return found.left_out
    limit = (RESIDUAL_LIMIT * found.noise).astype(np.float32)
    first, second = (np.nan_to_num(found.residual[rows]).clip(-limit, limit) for rows in (here, there))
    shared = np.einsum("ij,ij->j", first[:, 1:], second[:, :-1]) + np.einsum(
        "ij,ij->j", first[:, :-1], second[:, 1:]
    )
    padded = np.pad(shared / (2 * here.size), (POOLED_BANDS // 2, POOLED_BANDS // 2 + 1), mode="reflect")
    return np.maximum(np.median(sliding_window_view(padded, POOLED_BANDS), axis=1), 0).astype(np.float64)


def analyse_picture(
    matrix: Array, missing: Array | None, rank: int | None, known: np.ndarray | None
) -> Principal | None:
    """Analyse a picture's rows, taking its noise to be white, and of one level or of the `known` ones.

    None if it is too small, or so clean that any low rank would cost more texture than it removes noise.
    """
    values = to_host(matrix).astype(np.float32)
    if missing is not None:
        values[to_host(missing)] = np.nan
    known = None if known is None else np.resize(known, values.shape[1])
    found = _analyse(values[~np.isnan(values).all(axis=1)], rank, known, per_column=False, lines=None)
    if found is None or rank or found.rank <= FULLEST_PICTURE * min(found.residual.shape):
        return found
    sizes = np.nan_to_num(np.abs(found.residual)) / found.noise
    return found if np.mean((sizes > IMPULSE_SIZE) * sizes**2) > IMPULSE_ENERGY else None


def _analyse(
    values: np.ndarray,
    rank: int | None,
    known: np.ndarray | None,
    *,
    per_column: bool,
    lines: tuple[Lines, ...] | None,
) -> Principal | None:
    """`values` is roughly centred, with NaN for gaps. `known` is each column's noise, if the caller has it.

    `lines` holds the rows and columns of a cube, whose noise may be striped or shared
    between bands. It is None for a picture, where whatever exceeds white noise is scene.
    """
    rows, columns = values.shape
    if min(rows, columns) < SHORTEST_SIDE:
        return None
    if rank and rank >= min(rows - 1, columns):
        raise ValueError(f"rank must be below {min(rows - 1, columns)} for data of this size, got {rank}")
    gaps = np.isnan(values)
    counts = np.maximum((~gaps).sum(axis=0), 1)

    def levels(limited: np.ndarray, leverage: np.ndarray) -> np.ndarray:
        variance = np.einsum("ij,ij->j", limited, limited).astype(np.float64) / counts / (1 - leverage)
        return np.sqrt(variance if per_column else np.full(columns, np.average(variance, weights=counts)))

    spread = levels(_limit(values, gaps, np.ones(columns), per_column), np.zeros(columns))
    spread[spread == 0] = 1
    # Gaps get noise too, or the eigenvalues would not follow the law of a full matrix.
    jitter = np.random.default_rng(0).standard_normal(int(gaps.sum()))

    def sweep(state: tuple[Principal, np.ndarray]) -> tuple[tuple[Principal, np.ndarray], float]:
        last, fit = state
        limited = _limit(last.residual, gaps, last.noise, per_column)
        noise = np.maximum(levels(limited, last.leverage), QUIETEST * spread)
        if per_column:
            # A band with a handful of values is fitted exactly, which is no sign that it is quiet.
            noise = np.where(counts < min(rows / 2, 3 * last.rank + 3), spread, noise)
        if known is not None:
            trusted = np.maximum(known, QUIETEST * spread)
            noise = np.where(
                noise > FAULTY * trusted * max(np.quantile(noise / trusted, 0.25), 1), noise, trusted
            )
        scaled = np.add(limited, fit, out=limited)
        scaled /= noise.astype(np.float32)
        if jitter.size:
            scaled[gaps] = _fill(scaled, gaps, last, noise) + jitter
        centre = np.full(rows, 1 / rows, np.float32) @ scaled
        scaled -= centre
        eigenvalues, directions = _eigen(scaled)
        # Nothing below float32's rounding counts as a component.
        audible = np.maximum(eigenvalues, np.max(QUIETEST * spread / noise) ** 2)
        wanted = count_components(audible, rows, columns, 1, white=lines is None)
        if known is not None:
            wanted = min(wanted, int(np.sum(eigenvalues > noise_edge(rows, columns))) or 1)
        wanted = min(wanted, rank or wanted)
        most = min(wanted, max(2 * last.rank, 1))
        (scores,) = by_blocks(lambda part: (band_matmul(part, directions[:, :most]),), scaled)
        if lines and (unstriped := count_unstriped(scores, lines, columns)) < most:
            wanted = most = unstriped
        # The rank grows slowly, and only on clear evidence while the levels still move. Otherwise outliers,
        # gaps, or a band that is taken for too quiet would get a component to hide in.
        moves = np.log(noise / last.noise)
        change = np.sqrt(np.mean(moves**2))
        doubt = 1 + DOUBT * moves.std() * (change > SETTLED)
        found = min(
            most, max(count_components(audible, rows, columns, doubt, white=lines is None), last.rank)
        )
        kept = directions[:, :found]
        synthesis, residual = (np.vstack([kept.T, centre]) * noise).astype(np.float32), scaled

        def refit(some: slice) -> None:
            np.matmul(np.insert(scores[some, :found], found, 1, axis=1), synthesis, out=fit[some])
            np.subtract(values[some], fit[some], out=residual[some])

        parallel_map(refit, blocks(values))
        leverage = 1 - (1 - (kept**2).sum(axis=1)) * (1 - (found + 1) / rows)
        new = Principal(
            centre * noise,
            noise,
            directions,
            eigenvalues,
            found,
            residual,
            leverage.clip(0, 0.99),
            rows,
            nothing,
        )
        return (new, fit), change if found == wanted and last.rank else np.inf

    nothing = np.zeros(columns)
    blank = Principal(nothing, spread, np.zeros((columns, 0)), nothing, 0, values, nothing, rows, nothing)
    settled = converge(sweep, (blank, np.zeros_like(values)), tolerance=SETTLED, max_iter=30).state[0]
    # Components that are only asked for come last, since they would have made their bands look quiet.
    return replace(settled, rank=rank or settled.rank)


def _eigen(centred: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Variances and directions, falling, from the Gram matrix of the shorter side."""
    rows, columns = centred.shape
    tall = centred if rows >= columns else centred.T

    def gram(some: slice) -> np.ndarray:
        part = tall[some].astype(np.float64)
        return part.T @ part

    variances, vectors = descending_eigen(reduce(add, parallel_map(gram, blocks(tall))))
    variances = np.maximum(variances, 1e-12)
    return variances / rows, vectors if rows >= columns else centred.T @ vectors / np.sqrt(variances)


def _fill(scaled: np.ndarray, gaps: np.ndarray, last: Principal, noise: np.ndarray) -> np.ndarray:
    """The gaps of the whitened matrix, as one round of least squares on the values present predicts them."""
    if not last.rank:
        return scaled[gaps]
    weights = (~gaps).astype(np.float64)
    basis = last.directions[:, : last.rank] * (last.noise / noise)[:, None]
    centred = weights * (scaled - last.centre / noise)
    scores = solve_weighted(weights, centred, basis, 1 / last.eigenvalues[: last.rank])
    scores = np.column_stack([scores, np.ones(len(scores))])
    return (scores @ solve_weighted(weights.T, (weights * scaled).T, scores, 1e-3).T)[gaps]


def _limit(residual: np.ndarray, gaps: np.ndarray, noise: np.ndarray, per_column: bool) -> np.ndarray:
    """`residual` with outliers pulled in and gaps set to zero.

    A row that fits badly as a whole is a rare material rather than a fault, and gets a wider limit.
    """
    (by_row,) = by_blocks(lambda part: (_median(np.abs(part) / noise.astype(np.float32)),), residual)
    # Rows of a flat background, which hold no noise, say nothing of the others.
    noisy, gappy = np.flatnonzero(by_row >= FLAT_ROW * np.quantile(by_row, 0.9)), gaps.any()
    some = residual[noisy if gappy else np.random.default_rng(0).permutation(noisy)[:MEDIAN_ROWS]]
    typical = _median(np.abs(some.T if per_column else some.reshape(1, -1), order="C"))
    reach = RESIDUAL_LIMIT / NORMAL_MEDIAN * np.where(typical > 0, typical, np.inf)
    widening = np.maximum(by_row / np.float32(np.median(by_row[noisy]) or np.inf), 1)
    limited = np.empty_like(residual)

    def limit(rows: slice) -> None:
        limits, part = widening[rows, None] * reach, limited[rows]
        np.minimum(residual[rows], limits, out=part)
        np.maximum(part, np.negative(limits, out=limits), out=part)
        if gappy:
            part[gaps[rows]] = 0

    parallel_map(limit, blocks(residual))
    return limited


def _median(sizes: np.ndarray) -> np.ndarray:
    """Of each row, without its NaNs; zero if there is nothing else. Far quicker than `nanmedian`.

    It sorts `sizes` in place.
    """
    sizes.sort(axis=1)
    present = np.full(len(sizes), sizes.shape[1])
    gappy = np.isnan(sizes[:, -1])
    present[gappy] -= np.isnan(sizes[gappy]).sum(axis=1)
    return np.nan_to_num(sizes[np.arange(len(sizes)), present // 2])


def component_images(
    coefficients: Array, basis: np.ndarray, variances: np.ndarray, noise: np.ndarray
) -> Array:
    """The principal components of `coefficients @ basis.T / noise`, the strongest first.

    The coefficients are uncorrelated, and of `variances`.
    """
    whitened = basis / noise[:, None]
    directions = np.linalg.svd(whitened * np.sqrt(variances), full_matrices=False).U
    return band_matmul(coefficients, whitened.T @ (directions * np.where(directions.sum(axis=0) < 0, -1, 1)))
