"""`mgmm`: low rank, with each pixel's noise spectrum from a Gaussian mixture, by variational Bayes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from clearcube.engine.arrays import Array, asarray_like, namespace
from clearcube.engine.contract import Finding, Method, Model, Request, Restored, Strip, Wanted
from clearcube.engine.converge import Run, converge
from clearcube.engine.threads import add, blocks, parallel_map
from clearcube.linalg.principal import QUIETEST, SHORTEST_SIDE, Principal, analyse_cube
from clearcube.methods import options
from clearcube.methods.mgmm import variational
from clearcube.methods.mgmm.spectra import ABSURD, Assigner, ComponentMoments
from clearcube.methods.mgmm.variational import Posterior
from clearcube.methods.mgmm.wishart import group_by_level, make_prior
from clearcube.methods.unchanged import Unchanged

State: TypeAlias = tuple[Posterior, tuple[float, ...]]
"""The posterior, and the bound after each iteration so far."""

COMPONENTS = 3
PRIOR_STRENGTH = 2.0
MAX_ITER = 50
# The rise of the bound in one iteration, in nats for each value, at which the fit has settled.
TOLERANCE = 1e-4


@dataclass(frozen=True)
class GaussianMixture:
    """A pixel's noise spectrum is N(means[k], covariances[k]) with probability weights[k]."""

    weights: np.ndarray
    means: np.ndarray
    covariances: np.ndarray

    @property
    def variances(self) -> np.ndarray:
        """(components, bands)"""
        return np.diagonal(self.covariances, axis1=1, axis2=2)


@dataclass(frozen=True, kw_only=True)
class Mgmm(Model):
    """A denoised pixel is centre + basis @ its coefficients."""

    basis: np.ndarray
    centre: np.ndarray
    mixture: GaussianMixture
    bounds: tuple[float, ...]
    """The evidence lower bound of the sample after each iteration, in standard units."""
    prior_strength: float
    posterior: Posterior
    assigner: Assigner

    @classmethod
    def of(cls, run: Run[State], prior_strength: float) -> "Mgmm":
        q = variational.update_coefficients(run.state[0])
        used = q.moments.counts >= min(0.5, q.moments.counts.max())
        mixture = GaussianMixture(q.noise.weights[used], q.noise.mean[used], q.noise.covariance[used])
        shares = ", ".join(f"{weight:.1%}" for weight in mixture.weights)
        return cls(
            noise=np.sqrt(mixture.weights @ (mixture.variances + mixture.means**2)),
            rank=q.rank,
            iterations=run.iterations,
            converged=run.converged,
            findings=(Finding(f"Gaussian noise spectra in shares of {shares}"),),
            basis=q.basis,
            centre=q.centre,
            mixture=mixture,
            bounds=run.state[1],
            prior_strength=prior_strength,
            posterior=q,
            assigner=variational.assigner(q),
        )

    def apply(self, strip: Strip, wanted: Wanted) -> Restored:
        xp = namespace(strip.values)
        parts = _each_block(self.assigner.coefficients, strip)
        coefficients = xp.astype(xp.concat(parts), strip.values.dtype)
        values = coefficients @ asarray_like(coefficients, self.basis.T)
        values += asarray_like(values, self.centre)
        shape = strip.values.shape
        return Restored(xp.reshape(values, shape), coefficients=xp.reshape(coefficients, (*shape[:2], -1)))

    def survey(self, strip: Strip) -> ComponentMoments:
        return _moments(self.assigner, strip)

    def adapted(self, statistics: ComponentMoments) -> Model:
        q = variational.rebalance(replace(self.posterior, moments=statistics))
        # The prior is scaled anew, since the sample missed the faults of most columns.
        counts, _, squares = q.noise_moments
        variances = np.einsum("kbb->kb", squares + q.noise.covariance) / (counts[:, None] + 1)
        q = variational.settle(replace(q, prior=make_prior(counts + 1, variances, self.prior_strength)))
        return self.of(Run((q, self.bounds), self.iterations, self.converged), self.prior_strength)

    def density(self, residual: np.ndarray, band: int) -> np.ndarray:
        variances = self.mixture.variances[:, band]
        exponents = -((residual[..., None] - self.mixture.means[:, band]) ** 2) / (2 * variances)
        return np.exp(exponents) @ (self.mixture.weights / np.sqrt(2 * np.pi * variances))

    def mixture_in(self, scale: np.ndarray) -> GaussianMixture:
        """The mixture in the scene's units, given the scale of each usable band."""
        found = self.mixture
        return GaussianMixture(found.weights, found.means * scale, found.covariances * np.outer(scale, scale))


def fit(sample: Strip, request: Request) -> Model:
    """Algorithm 1 of the paper, with the updates of `lowrank.variational`."""
    components = options.components(request, COMPONENTS)
    strength = request.options.get("prior_strength", PRIOR_STRENGTH)
    if not isinstance(strength, Real) or not 0 <= float(strength) <= 1000:
        raise ValueError(f"prior_strength must be a number from 0 to 1000, got {strength!r}")
    bands = sample.values.shape[2]
    if bands < SHORTEST_SIDE:
        raise ValueError(
            f"method 'mgmm' needs {SHORTEST_SIDE} or more bands that vary, got {bands}: use 'auto' or 'ggmm'"
        )
    start = analyse_cube(sample, per_band=True, rank=request.rank)
    if start is None:
        return Unchanged.of(bands, options.NOT_SEPARABLE)

    def iterate(state: State) -> tuple[State, float]:
        q, bounds = variational.settle(assign(state[0], sample)), state[1]
        bound = variational.bound(q)
        rise = (bound - bounds[-1]) / (q.moments.counts.sum() * bands) if bounds else np.inf
        return (q, (*bounds, bound)), rise

    first: State = (initial_posterior(start, components, float(strength)), ())
    max_iter = request.max_iter or MAX_ITER
    run = converge(iterate, first, tolerance=TOLERANCE, max_iter=max_iter, progress=request.progress)
    return Mgmm.of(run, float(strength))


def initial_posterior(start: Principal, components: int, strength: float) -> Posterior:
    """Priors scaled to the noise that the start found, and its components as the basis."""
    residual = start.residual[~np.any(np.abs(start.residual) > ABSURD, axis=1)]
    shares, variances = group_by_level(residual / (start.noise * np.sqrt(1 - start.leverage)), components)
    counts = shares * start.rows
    loadings = start.directions[:, : start.rank] * np.sqrt(start.eigenvalues[: start.rank])
    prior = make_prior(counts, np.maximum(variances * start.noise**2, QUIETEST**2), strength)
    return variational.begin(prior, counts, start.centre, start.noise[:, None] * loadings)


def assign(q: Posterior, sample: Strip) -> Posterior:
    """Update q(u | z), and with it q(z) and q(gaps | z): the one pass over the pixels."""
    q = variational.update_coefficients(q)
    return replace(q, moments=_moments(variational.assigner(q), sample))


def _moments(assigner: Assigner, strip: Strip) -> ComponentMoments:
    return reduce(add, _each_block(assigner.moments, strip))


def _each_block(function: Callable[[Array, Array | None], Any], strip: Strip) -> list[Any]:
    """`function` of each block of pixels and its gaps."""
    xp = namespace(strip.values)
    pixels = xp.reshape(strip.values, (-1, strip.values.shape[2]))
    missing = None if strip.missing is None else xp.reshape(strip.missing, pixels.shape)

    # A block has far more pixels than bands, or its moments would outweigh it.
    cuts = blocks(pixels, values_each=min(pixels.shape[1], 64))
    return parallel_map(
        lambda rows: function(pixels[rows, :], None if missing is None else missing[rows, :]), cuts
    )


METHOD = Method(fit, options=("components", "prior_strength"), surveys=True)
