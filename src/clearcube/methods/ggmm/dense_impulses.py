"""A second start for bands in which most values are impulses, which the principal start takes for noise.

The other bands give U. A band's sound values then lie in a narrow core around one regression on U, which
least absolute deviations come near and a mixture of that core with a uniform density finds.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from clearcube.engine.arrays import Array, asarray_like, namespace, to_host, to_host_float64, union_masks
from clearcube.linalg.weighted import solve_weighted
from clearcube.methods.ggmm.projection import Factorisation

# Only a band with less scene than this, in noise levels, can be mostly impulses.
MOST_SCENE = 2.0
# A band that makes up more than this of its own fit would show a core whether it has one or not.
MOST_LEVERAGE = 0.3
MEDIAN_STEPS, CORE_STEPS = 6, 12
# A core counts if it is this narrow, in noise levels, and holds a share of the band between these.
WIDEST_CORE, CORE_SHARES = 0.6, (0.1, 0.9)
MOST_ROWS, ROWS_FOR_EACH_UNKNOWN = 2048, 50
TIED_SHARE = 0.1


class Cores(NamedTuple):
    """One entry for each band, in the noise levels of the first start."""

    lines: np.ndarray
    sigmas: np.ndarray
    shares: np.ndarray
    impulse_sigmas: np.ndarray
    gains: np.ndarray
    """In nats for each value, over a Gaussian around the first start's fit."""


def with_cores(
    found: Factorisation, matrix: Array, missing: Array | None
) -> tuple[Factorisation, Array | None]:
    """`found` with each such band's centre, level and row of V from its core; and the values not to fit.

    Those are the gaps, and any value that much of such a band shares, which would be a core of no width.
    """
    xp = namespace(matrix)
    drawn = asarray_like(matrix, np.random.default_rng(0).permutation(matrix.shape[0])[:MOST_ROWS])
    some, gaps = xp.take(matrix, drawn, axis=0), None if missing is None else xp.take(missing, drawn, axis=0)
    values = np.where(False if gaps is None else to_host(gaps), np.nan, to_host_float64(some))
    left = to_host_float64(found.guess(found.whiten(some, gaps)))
    deviations = np.sqrt(found.left_variances)
    design = np.column_stack([left / deviations, np.ones(len(left))])
    enough = np.sum(~np.isnan(values), axis=0) > ROWS_FOR_EACH_UNKNOWN * design.shape[1]
    independent = np.sum(np.linalg.qr(found.right).Q ** 2, axis=1) < MOST_LEVERAGE
    bands = np.flatnonzero(
        enough & independent & (np.linalg.norm(found.right * deviations, axis=1) < MOST_SCENE)
    )
    if not bands.size:
        return found, missing
    ties = _ties(values[:, bands])
    untied = ~(values[:, bands] == ties[:, None]).any(axis=0)
    whitened = ((values - found.centre) / found.levels)[:, bands]
    cores = _fit_cores(whitened.T.copy(), untied.T.copy(), design, found.right[bands] @ left.T)
    real = (cores.sigmas < WIDEST_CORE) & (cores.gains > 0)
    real &= (CORE_SHARES[0] < cores.shares) & (cores.shares < CORE_SHARES[1])
    stuck = np.full((len(ties), matrix.shape[1]), np.nan)
    stuck[:, bands[real]] = ties[:, real]
    masks = (matrix == asarray_like(matrix, row) for row in stuck if not np.isnan(row).all())
    return _moved(found, bands[real], Cores(*(part[real] for part in cores))), union_masks(missing, *masks)


def _moved(found: Factorisation, bands: np.ndarray, cores: Cores) -> Factorisation:
    centre, levels, right = found.centre.copy(), found.levels.copy(), found.right.copy()
    centre[bands] += cores.lines[:, -1] * levels[bands]
    levels[bands] *= cores.sigmas
    right[bands] = cores.lines[:, :-1] / np.sqrt(found.left_variances) / cores.sigmas[:, None]
    impulses = found.mixture.impulses.copy()
    impulses[bands] = np.column_stack([1 - cores.shares, cores.impulse_sigmas / cores.sigmas])
    # V has grown, so U is stretched to match it again.
    stretch = np.sqrt(np.linalg.norm(right, axis=0) / np.linalg.norm(found.right, axis=0))
    mixture = replace(found.mixture, impulses=impulses)
    return replace(
        found,
        centre=centre,
        levels=levels,
        right=right / stretch,
        ridge=found.ridge / stretch**2,
        mixture=mixture,
    )


def _fit_cores(values: np.ndarray, untied: np.ndarray, design: np.ndarray, first_fit: np.ndarray) -> Cores:
    """All but `design` have a row for each band."""
    present = ~np.isnan(values)
    uniform = 1 / np.maximum(np.nanmax(values, axis=1) - np.nanmin(values, axis=1), 1e-3)[:, None]
    values, untied = np.nan_to_num(values), untied & present

    def regress(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        lines = solve_weighted(weights, weights * values, design, 1e-3)
        return lines, (values - lines @ design.T) ** 2

    def mean(terms: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return (np.vecdot(terms, weights) / (weights.sum(axis=1) + 1e-9))[:, None]

    lines, squares = regress(untied / (1 + values**2))
    for _ in range(MEDIAN_STEPS):
        lines, squares = regress(untied / np.sqrt(squares + 0.05**2))
    variances, shares = np.full((len(values), 1), (WIDEST_CORE / 3) ** 2), np.full((len(values), 1), 0.5)
    for _ in range(CORE_STEPS):
        core = shares / np.sqrt(2 * np.pi * variances) * np.exp(-np.minimum(squares / variances, 64) / 2)
        density = core + (1 - shares) * uniform + 1e-9
        weights = untied * core / density
        lines, squares = regress(weights)
        variances, shares = mean(squares, weights) + 1e-6, mean(weights, untied)
    gains = mean(np.log(density) + (np.log(2 * np.pi) + np.minimum((values - first_fit) ** 2, 9)) / 2, untied)
    found = np.sqrt(variances), mean(weights, present), np.sqrt(mean(squares, present - weights)), gains
    return Cores(lines, *(part[:, 0] for part in found))


def _ties(values: np.ndarray) -> np.ndarray:
    """(ties, columns): the values that `TIED_SHARE` of a column or more share, padded with NaN."""
    marks = np.sort(values, axis=0)[:: int(len(values) * TIED_SHARE / 2)]
    ties = np.where(marks[1:] == marks[:-1], marks[1:], np.nan)
    ties[1:][ties[1:] == ties[:-1]] = np.nan
    return np.sort(ties, axis=0)
