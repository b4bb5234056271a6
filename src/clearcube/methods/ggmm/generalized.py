"""A mixture of zero-mean generalized Gaussians for the noise of each value, fitted by penalised EM.

    π  a component's weight        σ  its standard deviation        λ  its shape: 1 is Laplace, 2 Gaussian

    p(e) = λ η / (2 Γ(1/λ)) · exp(−(η |e|)^λ)        η = √(Γ(3/λ) / Γ(1/λ)) / σ

Residuals are in units of the noise level. The fit sees them as a histogram, which adds over blocks, so that
its many EM steps cost nothing per value.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import digamma, gammaln, zeta

from clearcube.engine.arrays import Array, namespace, to_host
from clearcube.engine.converge import converge

# δ·D: a component with a smaller share is dropped, so one of 0.3% survives.
PENALTY = 3e-4
EPSILON = 1e-6
NEWTON_DAMPING = 1e-4
# The factors can fit a few values of each row exactly, and a narrower component would collapse on those.
NARROWEST = 0.1
# The share of a fixed Cauchy density, which takes lone wild values that are too few to form a component.
BACKGROUND = 1e-5
# Beyond these, float32 overflows or underflows.
LARGEST_RESIDUAL = 1e6
LARGEST_LOG_POWER = 4.0
SMALLEST_BINNED = 1e-3
BINS_PER_E_FOLD = 40
BINS = int(np.log(LARGEST_RESIDUAL / SMALLEST_BINNED) * BINS_PER_E_FOLD) + 2


class Misfit(NamedTuple):
    """For each value: −ln p(e), its derivative in e, and the weight of a parabola that stands in for it."""

    loss: Array
    slope: Array
    weight: Array


@dataclass(frozen=True)
class NoiseMixture:
    """π, σ and λ of each component."""

    weights: np.ndarray
    sigmas: np.ndarray
    shapes: np.ndarray
    blur: float = 0.0
    """`misfit` takes √(e² + blur) for |e|, since a residual is known no better than the fit."""
    shape_range: tuple[float, float] = (2.0, 2.0)
    """The limits within which the shapes are learned."""

    @property
    def log_rates(self) -> np.ndarray:
        """ln η"""
        return (gammaln(3 / self.shapes) - gammaln(1 / self.shapes)) / 2 - np.log(self.sigmas)

    @property
    def log_peaks(self) -> np.ndarray:
        """ln π p(0)"""
        return np.log(self.weights * self.shapes / 2) + self.log_rates - gammaln(1 / self.shapes)

    def powers(self, sizes: np.ndarray) -> np.ndarray:
        """(η |e|)^λ, with the components on a new last axis."""
        return (sizes[..., None] * np.exp(self.log_rates)) ** self.shapes

    def densities(self, sizes: np.ndarray) -> np.ndarray:
        """π p(e), with the components on a new last axis."""
        return np.exp(self.log_peaks - self.powers(sizes))

    def only(self, kept: np.ndarray) -> "NoiseMixture":
        """The components `kept`, with their weights brought back to a sum of one."""
        weights = self.weights[kept] / self.weights[kept].sum()
        return replace(self, weights=weights, sigmas=self.sigmas[kept], shapes=self.shapes[kept])

    def curvature(self, sizes: np.ndarray) -> np.ndarray:
        """The derivative of `misfit`'s slope."""
        return (self.misfit(sizes + 0.01).slope - self.misfit(sizes - 0.01).slope) / 0.02

    def misfit(self, residual: Array) -> Misfit:
        """The E-step on a block of any namespace. The slope is e Σ z λ η^λ |e|^(λ−2), for claims z."""
        xp = namespace(residual)
        residual = xp.clip(residual, -LARGEST_RESIDUAL, LARGEST_RESIDUAL)
        squares = residual * residual + self.blur
        log_squares = xp.log(squares)
        tail = 1 / (1 + squares)
        density = BACKGROUND / np.pi * tail
        pull = stiffness = 2 * density * (squares * tail)
        parameters = zip(self.shapes.tolist(), self.log_rates.tolist(), self.log_peaks.tolist(), strict=True)
        for shape, log_rate, log_peak in parameters:
            power = xp.exp(xp.minimum(shape / 2 * log_squares + shape * log_rate, LARGEST_LOG_POWER))
            part = xp.exp(log_peak - power)
            density += part
            part *= power
            pull = pull + shape * part
            # Up to λ = 2 the parabola lies above the loss. Past that, Newton's is the better guess.
            stiffness = stiffness + shape * max(shape - 1, 1) * part
        squares *= density
        return Misfit(-xp.log(density), residual * (pull / squares), stiffness / squares)


def histogram(residual: Array, present: Array | None) -> np.ndarray:
    """Counts of |e| in logarithmic bins, on the host. `present` is 1 for a value and 0 for a gap."""
    xp = namespace(residual)
    sizes = xp.clip(xp.abs(residual), SMALLEST_BINNED, LARGEST_RESIDUAL)
    bins = to_host(xp.astype(xp.log(sizes / SMALLEST_BINNED) * BINS_PER_E_FOLD + 0.5, xp.int16))
    return np.bincount(bins.ravel(), None if present is None else to_host(present).ravel(), minlength=BINS)


def initial_mixture(components: int, blur: float, shape_range: tuple[float, float]) -> NoiseMixture:
    """Gaussians from half the noise level to eight times it, the wider ones rarer."""
    sigmas = np.geomspace(0.5, 8, components) if components > 1 else np.ones(1)
    weights = np.minimum(1, sigmas**-2)
    return NoiseMixture(weights / weights.sum(), sigmas, np.full(components, 2.0), blur, shape_range)


def occupied(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sizes at the bins of a histogram that hold anything, and the share of the residuals in each."""
    filled = np.flatnonzero(counts)
    return SMALLEST_BINNED * np.exp(filled / BINS_PER_E_FOLD), counts[filled] / counts.sum()


def fit_mixture(mixture: NoiseMixture, sizes: np.ndarray, shares: np.ndarray) -> NoiseMixture:
    """Run EM from `mixture` on a histogram, and drop components while the penalised likelihood rises.

    The update of the weights drains a needless component too, but only by δ·D a step.
    """

    def step(state: tuple[NoiseMixture, float]) -> tuple[tuple[NoiseMixture, float], float]:
        updated = em_step(state[0], sizes, shares)
        score = penalised_likelihood(updated, sizes, shares)
        return (updated, score), abs(score - state[1])

    def settled(start: NoiseMixture) -> tuple[NoiseMixture, float]:
        return converge(step, (start, -np.inf), tolerance=2e-6, max_iter=40).state

    best, score = settled(mixture)
    while (count := best.weights.size) > 1:
        trials = [settled(best.only(np.arange(count) != dropped)) for dropped in range(count)]
        smaller = max(trials, key=lambda trial: trial[1])
        if smaller[1] < score:
            break
        best, score = smaller
    return best


def penalised_likelihood(mixture: NoiseMixture, sizes: np.ndarray, shares: np.ndarray) -> float:
    """The objective for each value, where a share `shares` of the residuals has each of `sizes`."""
    likelihood = shares @ np.log(mixture.densities(sizes).sum(axis=1) + _background(sizes))
    return float(likelihood - PENALTY * np.log1p(mixture.weights / EPSILON).sum())


def em_step(mixture: NoiseMixture, sizes: np.ndarray, shares: np.ndarray) -> NoiseMixture:
    """The E-step, then π, σ and λ in turn."""
    densities = mixture.densities(sizes)
    claims = densities * (shares / (densities.sum(axis=1) + _background(sizes)))[:, None]
    totals = claims.sum(axis=0)
    kept = totals > PENALTY
    if not kept.any():
        return mixture
    mixture = replace(mixture, weights=totals - PENALTY).only(kept)
    claims = claims[:, kept] / totals[kept]
    growth = (mixture.shapes * np.sum(claims * mixture.powers(sizes), axis=0)) ** (1 / mixture.shapes)
    mixture = replace(mixture, sigmas=np.maximum(mixture.sigmas * growth, NARROWEST))
    return mixture if mixture.shape_range == (2, 2) else _newton_step(mixture, sizes, claims)


def shape_objective(mixture: NoiseMixture, sizes: np.ndarray, claims: np.ndarray) -> np.ndarray:
    """Each component's mean of ln π p(e). Each column of `claims` sums to one over `sizes`."""
    return mixture.log_peaks - np.sum(claims * mixture.powers(sizes), axis=0)


def shape_derivatives(
    mixture: NoiseMixture, sizes: np.ndarray, claims: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The first and second derivatives of `shape_objective` in λ, at a fixed σ."""
    shape = mixture.shapes
    a = 1 / shape
    # The derivatives of ln Γ(1/λ) and ln Γ(3/λ), and from them those of ln η. zeta(2, x) is the trigamma.
    slopes = [-x * a * digamma(x) for x in (a, 3 * a)]
    bends = [x * a**2 * (2 * digamma(x) + x * zeta(2, x)) for x in (a, 3 * a)]
    rate_slope, rate_bend = (slopes[1] - slopes[0]) / 2, (bends[1] - bends[0]) / 2
    powers = claims * mixture.powers(sizes)
    log_slope = np.log(sizes)[:, None] + mixture.log_rates + shape * rate_slope
    first = a + rate_slope - slopes[0] - np.sum(powers * log_slope, axis=0)
    second = -(a**2) + rate_bend - bends[0]
    return first, second - np.sum(powers * (log_slope**2 + 2 * rate_slope + shape * rate_bend), axis=0)


def _newton_step(mixture: NoiseMixture, sizes: np.ndarray, claims: np.ndarray) -> NoiseMixture:
    """λ − α g / (min(H, 0) − γ), with α halved from 1 until no component's objective falls."""
    first, second = shape_derivatives(mixture, sizes, claims)
    step = -first / (np.minimum(second, 0) - NEWTON_DAMPING)
    step = np.clip(mixture.shapes + step, *mixture.shape_range) - mixture.shapes
    before = shape_objective(mixture, sizes, claims)
    for _ in range(12):
        trial = replace(mixture, shapes=mixture.shapes + step)
        worse = shape_objective(trial, sizes, claims) < before - 1e-12
        if not worse.any():
            return trial
        step = np.where(worse, step / 2, step)
    return replace(mixture, shapes=mixture.shapes + np.where(worse, 0, step))


def _background(sizes: np.ndarray) -> np.ndarray:
    return BACKGROUND / np.pi / (1 + sizes**2)
