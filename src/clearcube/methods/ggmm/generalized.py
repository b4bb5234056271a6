"""A mixture of zero-mean generalized Gaussians for the noise of each value, fitted by penalised EM.

    π  a component's weight        σ  its standard deviation        λ  its shape: 1 is Laplace, 2 Gaussian

    p(e) = λ η / (2 Γ(1/λ)) · exp(−(η |e|)^λ)        η = √(Γ(3/λ) / Γ(1/λ)) / σ

Residuals are in units of their band's noise level. The bands share σ and λ, and each has weights of its own.
The fit sees the residuals as a histogram for each band, which adds over blocks, so that its many EM steps
cost nothing per value.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import digamma, gammaln, zeta

from clearcube.engine.arrays import Array, asarray_like, bounded, namespace, to_host
from clearcube.engine.converge import converge

# δ·D: a component with a smaller share of a band is dropped from it, so one of 0.3% survives.
PENALTY = 3e-4
EPSILON = 1e-6
NEWTON_DAMPING = 1e-4
# A shape above 2 is for a component that is this many noise levels wide, or has this share of the values.
FLAT_BEYOND, DOMINANT = 2.0, 0.8
# The share of a fixed Cauchy density, which takes lone wild values that are too few to form a component.
BACKGROUND = 1e-5
# EM cannot raise a weight from zero, so each fit first spreads this share of every band's weights evenly.
REVIVED = 0.01
# A few steps without each component tell which is missed least, and only that trial is run to its end.
EM_STEPS, TRIAL_STEPS = 40, 4
# Beyond these, float32 overflows or underflows.
LARGEST_RESIDUAL = 1e6
LARGEST_LOG_POWER = 4.0
SMALLEST_BINNED = 1e-3
BINS_PER_E_FOLD = 16
BINS = int(np.log(LARGEST_RESIDUAL / SMALLEST_BINNED) * BINS_PER_E_FOLD) + 2
BIN_SIZES = SMALLEST_BINNED * np.exp(np.arange(BINS) / BINS_PER_E_FOLD)


class Misfit(NamedTuple):
    """For each value: p(e), the derivative of −ln p(e), and the weight of a parabola standing in for it."""

    density: Array
    slope: Array
    weight: Array


class Limits(NamedTuple):
    """What EM may make of a component."""

    narrowest: float
    lowest_shape: float
    highest_shape: float


class Histogram(NamedTuple):
    """The share `shares[band, bin]` of all residuals has the size `sizes[bin]`."""

    sizes: np.ndarray
    shares: np.ndarray

    @classmethod
    def of(cls, counts: np.ndarray) -> Histogram:
        filled = counts.any(axis=0)
        return cls(BIN_SIZES[filled], counts[:, filled] / counts.sum())


@dataclass(frozen=True)
class NoiseMixture:
    """π, σ and λ of each component."""

    weights: np.ndarray
    """(bands, components), or a single row that holds for every column."""
    sigmas: np.ndarray
    shapes: np.ndarray
    impulses: np.ndarray
    """(bands, 2): the share and deviation of a flat component, for bands that are mostly impulses."""
    blur: float = 0.0
    """`misfit` takes √(e² + blur) for |e|, since a residual is known no better than the fit."""

    @property
    def sound_weights(self) -> np.ndarray:
        """Each component's share of all its band's values, the flat component's among them."""
        return self.weights * (1 - self.impulses[:, :1])

    @property
    def flat_density(self) -> np.ndarray:
        """By band. An impulse replaces a value, so its density does not depend on the fit."""
        return self.impulses[:, 0] / (np.sqrt(12) * self.impulses[:, 1])

    @property
    def log_rates(self) -> np.ndarray:
        """ln η"""
        return (gammaln(3 / self.shapes) - gammaln(1 / self.shapes)) / 2 - np.log(self.sigmas)

    @property
    def log_peaks(self) -> np.ndarray:
        """ln p(0)"""
        return np.log(self.shapes / 2) + self.log_rates - gammaln(1 / self.shapes)

    def powers(self, sizes: np.ndarray) -> np.ndarray:
        """(η |e|)^λ, with the components on a new last axis."""
        return (sizes[..., None] * np.exp(self.log_rates)) ** self.shapes

    def densities(self, sizes: np.ndarray) -> np.ndarray:
        """p(e), with the components on a new last axis."""
        return np.exp(self.log_peaks - self.powers(sizes))

    def band_densities(self, sizes: np.ndarray) -> np.ndarray:
        """(bands, sizes): the whole mixture's p(e)."""
        background = BACKGROUND / np.pi / (1 + sizes**2)
        return self.sound_weights @ self.densities(sizes).T + background + self.flat_density[:, None]

    def only(self, kept: np.ndarray) -> NoiseMixture:
        """The components `kept`, with each band's weights brought back to a sum of one."""
        weights = self.weights[:, kept]
        weights = weights + ~weights.any(axis=1, keepdims=True)
        weights /= weights.sum(axis=1, keepdims=True)
        return replace(self, weights=weights, sigmas=self.sigmas[kept], shapes=self.shapes[kept])

    def curvature(self, sizes: np.ndarray) -> np.ndarray:
        """(bands, sizes): the derivative of `misfit`'s slope."""
        return (self._on_grid(sizes + 0.01).slope - self._on_grid(sizes - 0.01).slope).T / 0.02

    def information(self) -> tuple[np.ndarray, np.ndarray]:
        """By band: the precision that a value gives a fit, (E ψ′)² / E ψ² for a slope ψ; the mean weight."""
        shares = self.band_densities(BIN_SIZES) * BIN_SIZES * 2 / BINS_PER_E_FOLD
        _, slope, weight = self._on_grid(BIN_SIZES)
        precision = np.vecdot(shares, self.curvature(BIN_SIZES)) ** 2 / np.vecdot(shares, slope.T**2)
        return precision, np.vecdot(shares, weight.T)

    def misfit(self, residual: Array, band_axis: int = 1) -> Misfit:
        """The E-step on a matrix of any namespace.

        The slope is e Σ z λ η^λ |e|^(λ−2), for responsibilities z.
        """
        xp = namespace(residual)
        residual = bounded(residual, -LARGEST_RESIDUAL, LARGEST_RESIDUAL)
        squares = residual * residual + self.blur
        log_squares = xp.log(squares)
        tail = 1 / (1 + squares)
        density = BACKGROUND / np.pi * tail
        pull = stiffness = 2 * density * (squares * tail)
        if self.flat_density.any():
            density += asarray_like(density, np.expand_dims(self.flat_density, 1 - band_axis))
        # No weight is quite zero, because float32's subnormal numbers are slow.
        log_peaks = np.log(np.maximum(self.sound_weights.T, 1e-12)) + self.log_peaks[:, None]
        for shape, log_rate, log_peak in zip(
            self.shapes.tolist(), self.log_rates.tolist(), log_peaks, strict=True
        ):
            power = xp.exp(xp.minimum(shape / 2 * log_squares + shape * log_rate, LARGEST_LOG_POWER))
            part = xp.exp(asarray_like(power, np.expand_dims(log_peak, 1 - band_axis)) - power)
            density += part
            part *= power
            part *= shape
            pull = pull + part
            # Up to λ = 2 the parabola lies above the loss. Past that, Newton's is the better guess.
            stiffness = stiffness + (part if shape <= 2 else (shape - 1) * part)
        squares *= density
        return Misfit(density, residual * (pull / squares), stiffness / squares)

    def _on_grid(self, sizes: np.ndarray) -> Misfit:
        return self.misfit(np.broadcast_to(sizes[:, None], (sizes.size, len(self.weights))))


def count_sizes(residual: Array, missing: Array | None, bands: int) -> np.ndarray:
    """(bands, BINS): counts of |e| in logarithmic bins, on the host. One band pools the columns."""
    xp = namespace(residual)
    sizes = bounded(xp.abs(residual), SMALLEST_BINNED, LARGEST_RESIDUAL)
    bins = to_host(xp.astype(xp.log(sizes / SMALLEST_BINNED) * BINS_PER_E_FOLD + 0.5, xp.int16))
    places = bins + BINS * np.arange(bands)
    places = places.ravel() if missing is None else places[~to_host(missing)]
    return np.bincount(places, minlength=bands * BINS).reshape(bands, BINS)


def initial_mixture(components: int, bands: int, blur: float) -> NoiseMixture:
    """Gaussians from half the noise level to eight times it, the wider ones rarer."""
    sigmas = np.geomspace(0.5, 8, components) if components > 1 else np.ones(1)
    weights = np.minimum(1, sigmas**-2)
    weights, impulses = (np.tile(row, (bands, 1)) for row in (weights / weights.sum(), [0.0, 1.0]))
    return NoiseMixture(weights, sigmas, np.full(components, 2.0), impulses, blur)


def fit_mixture(mixture: NoiseMixture, histogram: Histogram, limits: Limits) -> NoiseMixture:
    """Run EM from `mixture`, and drop components while the penalised likelihood rises.

    The update of the weights drains a needless component too, but only by δ·D a step.
    """

    def step(state: tuple[NoiseMixture, float]) -> tuple[tuple[NoiseMixture, float], float]:
        updated = em_step(state[0], histogram, limits)
        score = penalised_likelihood(updated, histogram)
        return (updated, score), abs(score - state[1])

    def settled(start: NoiseMixture, steps: int = EM_STEPS) -> tuple[NoiseMixture, float]:
        revived = replace(start, weights=(1 - REVIVED) * start.weights + REVIVED / start.sigmas.size)
        return converge(step, (revived, -np.inf), tolerance=1e-5, max_iter=steps).state

    best, score = settled(mixture)
    while (count := best.sigmas.size) > 1:
        trials = [settled(best.only(np.arange(count) != dropped), TRIAL_STEPS) for dropped in range(count)]
        smaller = settled(max(trials, key=lambda trial: trial[1])[0])
        if smaller[1] < score:
            break
        best, score = smaller
    return best


def penalised_likelihood(mixture: NoiseMixture, histogram: Histogram) -> float:
    """The objective for each value."""
    sizes, shares = histogram
    likelihood = np.vdot(shares, np.log(mixture.band_densities(sizes)))
    return float(likelihood - PENALTY * shares.sum(axis=1) @ np.log1p(mixture.weights / EPSILON).sum(axis=1))


def em_step(mixture: NoiseMixture, histogram: Histogram, limits: Limits) -> NoiseMixture:
    """The E-step, then π, σ and λ in turn."""
    sizes, shares = histogram
    densities = mixture.densities(sizes)
    ratios = shares / mixture.band_densities(sizes)
    weights = np.maximum(
        mixture.sound_weights * (ratios @ densities) - PENALTY * shares.sum(axis=1)[:, None], 0
    )
    kept = weights.any(axis=0)
    if not kept.any():
        return mixture
    responsibilities = (densities * (ratios.T @ mixture.sound_weights))[:, kept]
    responsibilities /= responsibilities.sum(axis=0)
    mixture = replace(mixture, weights=weights).only(kept)
    growth = (mixture.shapes * np.vecdot(responsibilities.T, mixture.powers(sizes).T)) ** (1 / mixture.shapes)
    mixture = replace(mixture, sigmas=np.maximum(mixture.sigmas * growth, limits.narrowest))
    if limits.lowest_shape == limits.highest_shape:
        return mixture
    return _newton_step(mixture, sizes, responsibilities, limits)


def shape_objective(mixture: NoiseMixture, sizes: np.ndarray, responsibilities: np.ndarray) -> np.ndarray:
    """Each component's mean of ln p(e). Each column of `responsibilities` sums to one over `sizes`."""
    return mixture.log_peaks - np.sum(responsibilities * mixture.powers(sizes), axis=0)


def shape_derivatives(
    mixture: NoiseMixture, sizes: np.ndarray, responsibilities: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The first and second derivatives of `shape_objective` in λ, at a fixed σ."""
    shape = mixture.shapes
    a = 1 / shape
    # The derivatives of ln Γ(1/λ) and ln Γ(3/λ), and from them those of ln η. zeta(2, x) is the trigamma.
    slopes = [-x * a * digamma(x) for x in (a, 3 * a)]
    bends = [x * a**2 * (2 * digamma(x) + x * zeta(2, x)) for x in (a, 3 * a)]
    rate_slope, rate_bend = (slopes[1] - slopes[0]) / 2, (bends[1] - bends[0]) / 2
    powers = responsibilities * mixture.powers(sizes)
    log_slope = np.log(sizes)[:, None] + mixture.log_rates + shape * rate_slope
    first = a + rate_slope - slopes[0] - np.sum(powers * log_slope, axis=0)
    second = -(a**2) + rate_bend - bends[0]
    return first, second - np.sum(powers * (log_slope**2 + 2 * rate_slope + shape * rate_bend), axis=0)


def _newton_step(
    mixture: NoiseMixture, sizes: np.ndarray, responsibilities: np.ndarray, limits: Limits
) -> NoiseMixture:
    """λ − α g / (min(H, 0) − γ), with α halved from 1 until no component's objective falls."""
    first, second = shape_derivatives(mixture, sizes, responsibilities)
    step = -first / (np.minimum(second, 0) - NEWTON_DAMPING)
    # Several flat tops near the noise level would make a staircase, on which the fit wanders.
    may_be_flat = (mixture.sigmas > FLAT_BEYOND) | (mixture.weights.mean(axis=0) > DOMINANT)
    highest = np.where(may_be_flat, limits.highest_shape, 2)
    step = np.clip(mixture.shapes + step, limits.lowest_shape, highest) - mixture.shapes
    before = shape_objective(mixture, sizes, responsibilities)
    for _ in range(12):
        trial = replace(mixture, shapes=mixture.shapes + step)
        worse = shape_objective(trial, sizes, responsibilities) < before - 1e-12
        if not worse.any():
            return trial
        step = np.where(worse, step / 2, step)
    return replace(mixture, shapes=mixture.shapes + np.where(worse, 0, step))
