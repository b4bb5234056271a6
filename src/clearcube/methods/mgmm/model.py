"""`mgmm`: low rank, with each pixel's noise spectrum from a Gaussian mixture, by variational Bayes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import starmap
from numbers import Real
from typing import Any

import numpy as np

from clearcube.engine.arrays import Array, asarray_like, band_matmul, namespace, union_masks
from clearcube.engine.contract import Finding, Method, Model, Request, Restored, Strip, Wanted
from clearcube.engine.converge import Run, converge
from clearcube.engine.threads import add, even_slices, parallel_map
from clearcube.linalg.principal import QUIETEST, SHORTEST_SIDE, Principal, analyse_cube, component_images
from clearcube.linalg.rows import row_blocks
from clearcube.methods import options
from clearcube.methods.mgmm import variational
from clearcube.methods.mgmm.spectra import SPIKE, Assigner, ComponentMoments
from clearcube.methods.mgmm.variational import Posterior
from clearcube.methods.mgmm.wishart import GaussianWishart, group_by_level, make_prior
from clearcube.methods.unchanged import Unchanged

type State = tuple[Posterior, tuple[float, ...]]
"""The posterior, and the bound after each iteration so far."""

COMPONENTS = 3
PRIOR_STRENGTH = 2.0
MAX_ITER = 50
# The change of the bound in one iteration, in nats for each value, at which the fit has settled.
TOLERANCE = 1e-4
# In noise levels.
OUTLIER = 4.0
# Matrices of bands × bands at a fit's peak: the prior, and several posteriors with their moments.
SHARED_MATRICES, COMPONENT_MATRICES = 8, 17
# Copies of the basis's covariance that it holds then.
STACKS = 7


@dataclass(frozen=True)
class GaussianMixture:
    """A pixel's noise spectrum is N(means[k], covariances[k]) with probability weights[k]."""

    weights: np.ndarray
    means: np.ndarray
    covariances: np.ndarray

    @classmethod
    def of(cls, posterior: GaussianWishart) -> GaussianMixture:
        """The components that hold any pixels."""
        used = posterior.concentration >= min(0.5, posterior.concentration.max())
        return cls(posterior.weights[used], posterior.mean[used], posterior.covariance[used])

    @property
    def variances(self) -> np.ndarray:
        """(components, bands)"""
        return np.diagonal(self.covariances, axis1=1, axis2=2)


@dataclass(frozen=True, kw_only=True)
class Mgmm(Model):
    """The global factors of the posterior. A denoised pixel is centre + basis @ its coefficients."""

    basis: np.ndarray
    basis_covariance: np.ndarray
    centre: np.ndarray
    gamma: np.ndarray
    noise_posterior: GaussianWishart
    bounds: tuple[float, ...]
    """The evidence lower bound of the sample after each iteration, in standard units."""
    prior_strength: float
    left_out: np.ndarray
    """Each band's variance of scene beyond the rank, which the posterior does not know of."""

    @classmethod
    def of(cls, run: Run[State], prior_strength: float, left_out: np.ndarray) -> Mgmm:
        q, bounds = run.state
        mixture = GaussianMixture.of(q.noise)
        shares = ", ".join(f"{weight:.1%}" for weight in mixture.weights)
        return cls(
            noise=np.sqrt(mixture.weights @ (mixture.variances + mixture.means**2)),
            rank=q.rank,
            iterations=run.iterations,
            converged=run.converged,
            findings=(Finding(f"Gaussian noise spectra in shares of {shares}"),),
            basis=q.basis,
            basis_covariance=q.basis_covariance,
            centre=q.centre,
            gamma=q.gamma,
            noise_posterior=q.noise,
            bounds=bounds,
            prior_strength=prior_strength,
            left_out=left_out,
        )

    @property
    def mixture(self) -> GaussianMixture:
        return GaussianMixture.of(self.noise_posterior)

    @cached_property
    def posterior(self) -> Posterior:
        """With no pixels assigned, so its prior plays no part."""
        noise = self.noise_posterior
        return variational.begin(noise, noise, self.centre, self.basis, self.basis_covariance, self.gamma)

    @cached_property
    def assigner(self) -> Assigner:
        return variational.assigner(self.posterior)

    def apply(self, strip: Strip, wanted: Wanted) -> Restored:
        xp, spikes = namespace(strip.values), _spikes(self.assigner, strip)

        def of_block(pixels: Array, missing: Array | None) -> list[Array]:
            responsibilities, means = self.assigner.coefficients(pixels, missing)
            parts = [xp.sum(responsibilities * means, axis=0)]
            return (
                [*parts, self._uncertainty(responsibilities, means, missing)] if wanted.uncertainty else parts
            )

        by_part = zip(*_each_block(of_block, _without(strip, spikes)), strict=True)
        coefficients, *uncertainty = (
            xp.reshape(xp.concat(parts), (*strip.values.shape[:2], -1)) for parts in by_part
        )
        values = band_matmul(coefficients, self.basis.T)
        values += asarray_like(values, self.centre)
        images = (
            component_images(coefficients, self.basis, 1 / self.gamma, self.noise)
            if wanted.components
            else None
        )
        return Restored(
            values,
            spikes,
            coefficients=coefficients,
            uncertainty=uncertainty[0] if uncertainty else None,
            components=images,
        )

    def _uncertainty(self, responsibilities: Array, means: Array, missing: Array | None) -> Array:
        """The posterior deviation of centre + V u: within the components, between them, and from V."""
        xp, noise = namespace(means), self.noise_posterior
        precisions = noise.precision.diagonal(0, 1, 2)
        within = np.vecdot(self.basis @ self.posterior.covariance, self.basis)
        variance = band_matmul(responsibilities[:, :, 0].T, within)
        if missing is not None:
            # q(u) is blind to gaps, so it is widened by the share of the information that they lack.
            leverage = noise.weights @ (within * precisions)
            lost = xp.astype(missing, means.dtype) @ asarray_like(means, leverage / leverage.sum())
            variance /= xp.maximum(1 - lost, 1 / leverage.size)[:, None]
        mean = xp.sum(responsibilities * means, axis=0)
        variance += xp.sum(responsibilities * band_matmul(means - mean, self.basis.T) ** 2, axis=0)
        variance += band_matmul(mean**2, self.basis_covariance.diagonal(0, 1, 2).T)
        return xp.sqrt(variance + asarray_like(means, 1 / (noise.concentration @ precisions) + self.left_out))

    def survey(self, strip: Strip) -> ComponentMoments:
        return _moments(self.assigner, _without(strip, _spikes(self.assigner, strip)))

    def adapted(self, statistics: ComponentMoments) -> Model:
        q = variational.rebalance(replace(self.posterior, moments=statistics))
        # The prior is scaled anew, since the sample missed the faults of most columns.
        counts, _, squares = q.noise_moments
        squares += q.noise.covariance
        variances = squares.diagonal(0, 1, 2) / (counts[:, None] + 1)
        prior = make_prior(counts + 1, variances, squares.sum(axis=0), self.prior_strength)
        run = Run((variational.settle(replace(q, prior=prior)), self.bounds), self.iterations, self.converged)
        return self.of(run, self.prior_strength, self.left_out)

    def density(self, residual: np.ndarray, band: int) -> np.ndarray:
        variances = self.mixture.variances[:, band]
        exponents = -((residual[..., None] - self.mixture.means[:, band]) ** 2) / (2 * variances)
        return np.exp(exponents) @ (self.mixture.weights / np.sqrt(2 * np.pi * variances))

    def mixture_in(self, scale: np.ndarray) -> GaussianMixture:
        """The mixture in the scene's units, given the scale of each usable band."""
        found = self.mixture
        return GaussianMixture(found.weights, found.means * scale, found.covariances * np.outer(scale, scale))


def fit(sample: Strip, request: Request) -> Model:
    """Algorithm 1 of the paper, with the updates of `variational`."""
    components = options.components(request.options, COMPONENTS)
    strength = request.options.get("prior_strength", PRIOR_STRENGTH)
    if not isinstance(strength, Real) or not 0 <= float(strength) <= 1000:
        raise ValueError(f"prior_strength must be a number from 0 to 1000, got {strength!r}")
    bands = sample.values.shape[2]
    if bands < SHORTEST_SIDE:
        raise ValueError(
            f"method 'mgmm' needs {SHORTEST_SIDE} or more bands that vary, got {bands}: use 'auto' or 'ggmm'"
        )
    start = analyse_cube(sample, request, per_band=True)
    if start is None:
        return Unchanged.of(bands, options.NOT_SEPARABLE)
    options.require_memory(request, sample, start.rank, stacks=STACKS, matrices=_matrices(request.options))

    first = initial_posterior(start, components, float(strength))
    # Once and for all, so that every iteration raises the same bound.
    sample = _without(sample, _spikes(variational.assigner(variational.update_coefficients(first)), sample))

    def iterate(state: State) -> tuple[State, float]:
        q, bounds = variational.settle(assign(state[0], sample)), state[1]
        bound = variational.elbo(q)
        change = abs(bound - bounds[-1]) / (q.moments.counts.sum() * bands) if bounds else np.inf
        return (q, (*bounds, bound)), change

    state: State = (first, ())
    max_iter = request.max_iter or MAX_ITER
    run = converge(iterate, state, tolerance=TOLERANCE, max_iter=max_iter, progress=request.progress)
    return Mgmm.of(run, float(strength), start.left_out)


def initial_posterior(start: Principal, components: int, strength: float) -> Posterior:
    """Priors scaled to the noise that the start found, and its components as the basis."""
    residual = start.residual / start.noise.astype(np.float32)
    sizes, gaps = np.abs(residual), np.isnan(residual)
    usual = np.maximum(np.mean(np.where(gaps, 0, np.minimum(sizes, SPIKE)), axis=1, keepdims=True), 1)
    gaps |= sizes > SPIKE * usual
    residual[gaps] = np.nan
    shares, variances = group_by_level(residual / np.sqrt(1 - start.leverage, dtype=np.float32), components)
    counts, directions = shares * start.rows, start.directions[:, : start.rank]
    # The residual shows nothing of the noise within the scene's subspace, which is taken to be white.
    limited = np.where(gaps, 0, residual.clip(-OUTLIER, OUTLIER)).astype(np.float64)
    measured = (
        limited.T @ limited / len(limited) + directions @ directions.T + QUIETEST * np.eye(len(directions))
    )
    prior = make_prior(counts, np.maximum(variances * start.noise**2, QUIETEST**2), measured, strength)
    loadings = start.noise[:, None] * directions * np.sqrt(start.eigenvalues[: start.rank])
    noise = replace(prior, concentration=prior.concentration + counts)
    known_exactly = np.zeros((*loadings.shape, start.rank))
    return variational.begin(prior, noise, start.centre, loadings, known_exactly, np.ones(start.rank))


def assign(q: Posterior, sample: Strip) -> Posterior:
    """Update q(u | z), and with it q(z) and q(gaps | z): the one pass over the pixels."""
    q = variational.update_coefficients(q)
    return replace(q, moments=_moments(variational.assigner(q), sample))


def _moments(assigner: Assigner, strip: Strip) -> ComponentMoments:
    """Summed over runs of blocks first, each with enough pixels to outweigh its moments."""
    pixels, missing = _unfold(strip)
    cut = row_blocks(pixels, missing)
    count = min(max(pixels.shape[0] // (4 * assigner.mean.size), 1), len(cut))

    def of_run(run: slice) -> ComponentMoments:
        return reduce(add, starmap(assigner.moments, cut[run]))

    return reduce(add, parallel_map(of_run, even_slices(len(cut), count)))


def _spikes(assigner: Assigner, strip: Strip) -> Array | None:
    xp = namespace(strip.values)

    def of_block(pixels: Array, missing: Array | None) -> Array:
        found = assigner.spikes(pixels, missing)
        return xp.zeros_like(pixels, dtype=xp.bool) if found is None else found

    return union_masks(xp.reshape(xp.concat(_each_block(of_block, strip)), strip.values.shape))


def _without(strip: Strip, spikes: Array | None) -> Strip:
    """`strip` with its spikes as gaps, which hold zero."""
    if spikes is None:
        return strip
    values = namespace(spikes).where(spikes, 0.0, strip.values)
    return replace(strip, values=values, missing=union_masks(strip.missing, spikes))


def _each_block(function: Callable[[Array, Array | None], Any], strip: Strip) -> list[Any]:
    """`function` of each block of pixels and its gaps."""
    return parallel_map(lambda block: function(*block), row_blocks(*_unfold(strip)))


def _unfold(strip: Strip) -> tuple[Array, Array | None]:
    xp = namespace(strip.values)
    pixels = xp.reshape(strip.values, (-1, strip.values.shape[2]))
    return pixels, None if strip.missing is None else xp.reshape(strip.missing, pixels.shape)


def _matrices(given: Mapping[str, Any]) -> int:
    return SHARED_MATRICES + COMPONENT_MATRICES * options.components(given, COMPONENTS)


METHOD = Method(fit, options=("components", "prior_strength", "noise"), matrices=_matrices)
