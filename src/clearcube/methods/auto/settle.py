"""Fit each pixel of a cube robustly: weigh its values, solve for its coefficients, take out stripes."""

from dataclasses import dataclass, replace

import numpy as np

from clearcube.engine.arrays import Array, asarray_like, band_matmul, namespace
from clearcube.engine.threads import blocks, by_blocks, parallel_map
from clearcube.linalg.conjugate import conjugate_gradient
from clearcube.methods.auto.noise.bands import BandMixture, straying
from clearcube.methods.auto.noise.stripes import Fitted, Stripes, remove_stripes
from clearcube.methods.auto.subspace import Subspace

# A pixel is weighed again while its coefficients move by more than this, in squared sigmas each.
RESTLESS = 0.3
# How firmly a pixel is held to its spatial estimate, which matters only where few of its values are valid.
PILOT_PRECISION = 0.3
# In standard units: a spike beyond this is held back until there is a model to judge it.
WILD = 8.0


@dataclass(frozen=True)
class Settled:
    """A strip with its pixels fitted: centred ≈ coefficients · basisᵀ."""

    centred: Array
    """The values less the band means and the stripes."""
    coefficients: Array
    basis: np.ndarray
    weight: Array
    """Of each value, with a mean of 1 in each band."""
    outliers: Array | None = None
    stripes: frozenset[Stripes] = frozenset()


def largest(cube: Array) -> float:
    """The largest magnitude in `cube`, or NaN if it holds one."""
    xp = namespace(cube)
    return float(np.max(parallel_map(lambda rows: float(xp.max(xp.abs(cube[rows, ...]))), blocks(cube))))


def tamed(values: Array) -> Array:
    """`values` with wild spikes cut down. A bright material is wild in three adjacent bands, and is left."""
    xp = namespace(values)
    if largest(values) <= WILD:
        return values

    def tame(block: Array) -> tuple[Array]:
        size = xp.abs(block)
        runs = xp.minimum(xp.minimum(size[..., 2:], size[..., :-2]), size[..., 1:-1])
        runs = xp.concat([runs[..., :1], runs[..., :1], runs, runs[..., -1:], runs[..., -1:]], axis=-1)
        limit = WILD + 8 * xp.maximum(xp.maximum(runs[..., 2:], runs[..., :-2]), runs[..., 1:-1])
        return (xp.clip(block, -limit, limit),)

    return by_blocks(tame, values)[0]


def projected(centred: Array, subspace: Subspace) -> Array:
    """The coefficients that a cube with no faults or gaps has on the strong directions."""
    analysis = (subspace.analysis * subspace.gains)[:, : subspace.rank]
    return by_blocks(lambda block: (band_matmul(block, analysis),), centred)[0]


def reweighed(
    state: Settled,
    valid: Array | None,
    subspace: Subspace,
    mixture: BandMixture,
    *,
    rounds: int,
    pilot: bool = False,
) -> Settled:
    """Weigh and solve, up to `rounds` times. With `pilot`, the coefficients start as a spatial estimate."""
    xp = namespace(state.centred)
    rank = state.basis.shape[1]
    precision = np.full(rank, PILOT_PRECISION) if pilot else 1 / subspace.strengths[:rank]
    solver = _PixelSolver(state.basis, subspace.sigma, precision, mixture)

    def of_rows(centred: Array, there: Array | None, start: Array) -> tuple[Array, ...]:
        shape = centred.shape
        centred, start = xp.reshape(centred, (-1, shape[2])), xp.reshape(start, (-1, rank))
        there = None if there is None else xp.reshape(there, centred.shape)
        found = solver.refine(centred, there, start, start if pilot else xp.zeros_like(start), rounds)
        return tuple(xp.reshape(part, (*shape[:2], -1)) for part in found)

    coefficients, weight, outliers, stray = by_blocks(of_rows, state.centred, valid, state.coefficients)
    if xp.any(outliers) and (regions := mixture.regions(stray)) is not None:
        regions &= outliers
        weight, outliers = (
            xp.where(regions, asarray_like(weight, 1 / mixture.mean_weight), weight),
            outliers & ~regions,
        )
    return replace(state, coefficients=coefficients, weight=weight, outliers=outliers)


@dataclass(frozen=True)
class _PixelSolver:
    basis: np.ndarray
    sigma: np.ndarray
    precision: np.ndarray
    mixture: BandMixture

    def refine(
        self, centred: Array, valid: Array | None, start: Array, prior_mean: Array, rounds: int
    ) -> tuple[Array, ...]:
        """The coefficients, weights, outliers and stray values of a (pixels, bands) table."""
        xp, mixture = namespace(centred), self.mixture
        scene = band_matmul(start, self.basis.T)
        residual = centred - scene
        z, variance = mixture.standardised(residual, scene)
        if valid is not None:
            z *= valid
        weight = mixture.trust(z)
        outliers = weight < 0.5
        weight *= asarray_like(weight, 1 / mixture.mean_weight)
        if variance is not None:
            weight /= variance
        if valid is not None:
            weight *= valid
        residual *= asarray_like(residual, 1 / self.sigma)
        residual *= weight
        step = self._step(weight, residual, start - prior_mean)
        found = (start + step, weight, outliers, straying(z))
        restless = band_matmul(step * step, np.ones((step.shape[1], 1)))[:, 0] > RESTLESS * (
            step.shape[1] + 3
        )
        if rounds > 1 and xp.any(restless):
            there = None if valid is None else valid[restless]
            again = self.refine(
                centred[restless], there, found[0][restless], prior_mean[restless], rounds - 1
            )
            for whole, part in zip(found, again, strict=True):
                whole[restless] = part
        return found

    def _step(self, weight: Array, weighted_residual: Array, offset: Array) -> Array:
        """Weighted least squares. The basis is all but orthonormal under the weights, so few steps do."""
        basis, prior = self.basis / self.sigma[:, None], asarray_like(weight, self.precision)
        diagonal = band_matmul(weight, basis**2) + prior

        def multiply(direction: Array) -> Array:
            spectra = band_matmul(direction, basis.T)
            spectra *= weight
            return band_matmul(spectra, basis) + prior * direction

        pull = band_matmul(weighted_residual, basis) - prior * offset
        return conjugate_gradient(
            multiply, lambda part: part / diagonal, pull, tolerance=RESTLESS, max_iter=6
        )


def destriped(state: Settled, striped: Array, subspace: Subspace, *, search: bool) -> Settled:
    """Estimate the stripes of the centred values `striped` afresh; without `search`, only marked ones."""
    axes = (0, 1) if search else sorted({stripes.axis for stripes in state.stripes if stripes.marked})
    if not axes:
        return state
    centred, found = remove_stripes(Fitted(striped, state.coefficients, state.weight, subspace), axes)
    return replace(state, centred=centred, stripes=found)


def observed(state: Settled, boost: np.ndarray) -> Array:
    """The fitted scene plus its weighted residual: a cube with no faults or gaps, and unbiased noise."""

    def observe(centred: Array, coefficients: Array, weight: Array) -> tuple[Array]:
        scene = band_matmul(coefficients, state.basis.T)
        cube = centred - scene
        cube *= weight
        cube *= asarray_like(cube, boost)
        cube += scene
        return (cube,)

    return by_blocks(observe, state.centred, state.coefficients, state.weight)[0]
