"""Learn each band's noise mixture from the residuals of a fit, through their histogram."""

import math
from dataclasses import replace

import numpy as np

from clearcube.methods.auto.noise.bands import (
    COMMONEST,
    DARKEST_VARIANCE,
    NARROWEST_TAIL,
    RAREST,
    BandMixture,
)
from clearcube.methods.auto.subspace import NOISE_FLOOR, Subspace

# Bins of a quarter octave of |z|.
BINS_PER_OCTAVE, OCTAVES_BELOW, OCTAVES_ABOVE = 4, 8, 8


def fit_mixture(
    residual: np.ndarray,
    signal: np.ndarray,
    valid: np.ndarray,
    noisy: np.ndarray,
    subspace: Subspace,
    least: np.ndarray,
) -> BandMixture:
    """Fit the (pixels, bands) residuals of a fit on `subspace`, with no scale below `least`.

    `valid` is 1 for the values that are fitted, and `noisy` for those of them that show the noise.
    """
    least = np.maximum(least, NOISE_FLOOR) / subspace.sigma
    mixture = replace(BandMixture.gaussian(subspace.sigma), darkest=np.clip(least**2, DARKEST_VARIANCE, 1))
    z, some = mixture.standardised(residual, signal)[0], np.s_[:, :: max(1, residual.shape[1] // 24)]
    # A few bands are enough to tell whether the noise grows with the signal at all.
    if np.median(_fit_slope(z[some], signal[some], noisy[some], rounds=1)[1]) > 2:
        mixture = replace(mixture, slope=_fit_slope(z, signal, noisy, rounds=3)[0])
    z, variance = mixture.standardised(residual, signal)
    sizes, counts = _histogram(z, noisy)
    core, share, tail = _fit_histogram(sizes, counts, least)
    # Values are judged against the whole noise, since the fit does not follow a value that it distrusts.
    scale = core / np.sqrt(1 - subspace.leverage)
    mixture = replace(mixture, scale=mixture.scale * scale, share=share, tail=tail)

    trust = mixture.score_ratio(sizes / scale)
    stiffness = np.gradient(trust * sizes, sizes[:, 0], axis=0)
    number = np.maximum(counts.sum(axis=0), 1)
    mean_trust = (counts * trust).sum(axis=0) / number
    mean_stiffness = np.maximum((counts * stiffness).sum(axis=0) / number, 0.4 * mean_trust)
    mean_precision = (valid if variance is None else valid / variance).mean(axis=0, dtype=np.float64)
    return replace(
        mixture,
        mean_weight=np.maximum(mean_trust * mean_precision, 0.02),
        boost=np.maximum(mean_trust / (mean_stiffness + 1e-12), 1),
    )


def _histogram(z: np.ndarray, valid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Bin centres (bins, 1) and counts (bins, bands) of |z|."""
    bands, bins = z.shape[1], BINS_PER_OCTAVE * (OCTAVES_BELOW + OCTAVES_ABOVE)
    position = (np.log2(np.abs(z) + np.float32(1e-20)) + OCTAVES_BELOW) * BINS_PER_OCTAVE
    # Invalid values go to one more bin, which is dropped.
    index = (np.clip(position, 0, bins - 1) * valid + bins * (1 - valid)).astype(np.int32)
    counts = np.bincount(
        (index * bands + np.arange(bands, dtype=np.int32)).ravel(), minlength=(bins + 1) * bands
    )
    sizes = 2.0 ** ((np.arange(bins) + 0.5) / BINS_PER_OCTAVE - OCTAVES_BELOW)
    return sizes[:, None], counts.reshape(bins + 1, bands)[:-1].astype(np.float64)


def _fit_histogram(
    sizes: np.ndarray, counts: np.ndarray, least: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Expectation-maximisation of the core's scale, the tail's share and its scale in units of the core."""
    number = counts.sum(axis=0) + 1e-9
    median = sizes[np.argmax(np.cumsum(counts, axis=0) >= number / 2, axis=0), 0]
    core = np.where(number < 1, 1, np.maximum(median / 0.6745, least))
    far = (counts * (sizes > 4.5 * core)).sum(axis=0)
    share, tail = np.clip(1.5 * far / number, RAREST, COMMONEST), 6 * core
    square = sizes**2
    for _ in range(10):
        inside = (
            (1 - share) * math.sqrt(math.pi / 2) / core * np.exp(np.maximum(square * (-0.5 / core**2), -60))
        )
        pull = tail**2 / (tail**2 + square)
        outside = share / tail * pull
        outliers = counts * outside / (inside + outside)
        inliers, many = counts - outliers, outliers.sum(axis=0)
        core = np.sqrt((square[:, 0] @ inliers + 1e-3 * core**2) / (inliers.sum(axis=0) + 1e-3))
        core = np.maximum(core, least)
        share = np.clip(many / number, RAREST, COMMONEST)
        tail = np.sqrt((2 * square[:, 0] @ (outliers * pull) + tail**2) / (many + 1))
        tail = np.maximum(tail, NARROWEST_TAIL * core)
    return core, share, tail / core


def _fit_slope(
    z: np.ndarray, signal: np.ndarray, valid: np.ndarray, *, rounds: int
) -> tuple[np.ndarray, np.ndarray]:
    """Regress the squared residuals of the core on the signal: each slope, and it over its standard error."""
    number = valid.sum(axis=0) + 1e-9
    square = z * z
    square /= (np.minimum(square, 9) * valid).sum(axis=0) / number + 1e-12
    variance = np.ones_like(z)
    for _ in range(rounds):
        # Far outliers are left out, as they do not grow with the signal; weights are inverse variances.
        weight = valid * (square < 12 * variance) / (variance * variance)
        mass = weight.sum(axis=0) + 1e-9
        moment = weight * signal
        centre, level = moment.sum(axis=0) / mass, np.einsum("pb,pb->b", weight, square) / mass
        spread = np.maximum(np.einsum("pb,pb->b", moment, signal) - mass * centre**2, 1e-9)
        slope = (np.einsum("pb,pb->b", moment, square) - mass * centre * level) / spread
        base = np.maximum(level - slope * centre, 0.2 * level) + 1e-12
        # The slope's standard error is √(2 / spread) for Gaussian noise.
        evidence = slope * np.sqrt(spread / 2)
        slope = np.maximum(slope / base, 0) * (1 - 1 / np.maximum(evidence**2, 1))
        variance = np.maximum(1 + slope * signal, DARKEST_VARIANCE) * base
    return slope.astype(np.float64), evidence
