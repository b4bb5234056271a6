"""The noise between bands: a level for each band, and a correlation that depends on their distance.

It is learned by factor analysis of the covariance. The differences between neighbouring pixels, which hold
all of the noise and little of the scene, give the start and tell shared noise from components.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
from scipy import linalg, ndimage

from clearcube.linalg.rank import descending_eigen, noise_edge
from clearcube.methods.auto import constants as c

# (lags, frequencies): from the correlations between bands to their power spectrum.
_WAVES = np.cos(np.outer(np.arange(1, c.MOST_LAGS + 1), np.linspace(0, np.pi, 257)))


@dataclass(frozen=True)
class BandNoise:
    """Σ = diag(sigma) · Toeplitz(1, *lags) · diag(sigma)."""

    sigma: np.ndarray
    lags: np.ndarray = field(default_factory=lambda: np.zeros(0))

    def scaled(self, factor: float | np.ndarray) -> BandNoise:
        return replace(self, sigma=np.maximum(self.sigma * factor, c.QUIETEST))

    @cached_property
    def correlation(self) -> np.ndarray:
        band = np.arange(self.sigma.size)
        return np.append(self.diagonals, 0).take(np.abs(band - band[:, None]), mode="clip")

    @cached_property
    def diagonals(self) -> np.ndarray:
        """Of the correlation. The lags are lowered, if need be, so that no direction is free of noise."""
        least = 1 + 2 * (self.lags @ _WAVES[: self.lags.size]).min()
        return np.append(1, self.lags / (1 + max(c.WHITE_FLOOR - least, 0)))

    def solve(self, spectra: np.ndarray) -> np.ndarray:
        """Σ⁻¹ times (bands, count) spectra."""
        banded, sigma = np.repeat(self.diagonals[:, None], self.sigma.size, axis=1), self.sigma[:, None]
        return linalg.lapack.dpbsv(banded, spectra / sigma, lower=True)[1] / sigma

    @cached_property
    def covariance(self) -> np.ndarray:
        return self.correlation * np.outer(self.sigma, self.sigma)

    @cached_property
    def precision(self) -> np.ndarray:
        return self.solve(np.eye(self.sigma.size)) if self.lags.size else np.diag(self.sigma**-2)

    @cached_property
    def echo(self) -> float:
        """The power of one fault's discrepancies in all bands, over that in its own."""
        own = np.diag(self.precision)
        return float(np.sum(self.precision**2 / np.outer(own, own)) / own.size)

    def whiten(self, covariance: np.ndarray) -> Spectrum:
        scaled = covariance / np.outer(self.sigma, self.sigma)
        if not self.lags.size:
            values, vectors = descending_eigen(scaled)
        else:
            values, vectors = (
                part[..., ::-1] for part in linalg.eigh(scaled, self.correlation, check_finite=False)
            )
        return Spectrum(self, np.maximum(values, 0), vectors / self.sigma[:, None])


class Spectrum(NamedTuple):
    """The eigenvalues of a covariance that is whitened by `noise`, largest first."""

    noise: BandNoise
    values: np.ndarray
    filters: np.ndarray
    """(bands, bands): from a spectrum to its coefficient along each eigenvector."""

    def above(self, edge: float) -> int:
        return int(np.count_nonzero(self.values > edge))


def learn_band_noise(
    covariance: np.ndarray, samples: float, differences: np.ndarray | None, earlier: BandNoise | None
) -> Spectrum:
    """Factor analysis of the covariance of so many independent spectra.

    `differences` is that of the differences between neighbouring pixels, if there are enough of them.
    """
    bands, edge = len(covariance), noise_edge(samples, len(covariance))
    if earlier is not None and differences is None:
        return _factor_analysis(covariance, samples, earlier.whiten(covariance))
    flat = BandNoise(np.sqrt(np.diag(covariance)) + c.QUIETEST)
    if differences is None or samples < 2 * bands:
        strongest = flat.whiten(covariance).filters[:, : int(min(bands, samples)) // 8]
        noise = _new_levels(covariance, samples, flat, strongest)
        return _factor_analysis(covariance, samples, noise.whiten(covariance))

    # What the other bands cannot predict is a little more than a band's noise. In the differences, that
    # leaves out a smooth signal which the band alone has.
    ridge = c.QUIETEST**2 * np.eye(bands)
    precision = np.linalg.inv(covariance + ridge)
    own, fine = np.abs(np.diag(precision)), np.abs(np.diag(np.linalg.inv(differences + ridge)))
    jagged = 1.1 * np.median(fine / own) / fine
    start = np.sqrt(np.minimum(1 / own, jagged) * samples / (samples - bands))
    highest, rounds = np.where(jagged < 1 / own, start, np.inf), c.FACTOR_ROUNDS if earlier else 1
    found = _factor_analysis(covariance, samples, BandNoise(start).whiten(covariance), rounds, highest)

    # Noise that bands share passes for components, but unlike the scene's they are as rough as the noise.
    rough = np.median(np.sum(precision * (differences @ precision), axis=0) / own)
    filters = found.filters[:, : found.above(edge)]
    white = (
        np.sum(filters * (differences @ filters), axis=0)
        > c.WHITE_ROUGHNESS * rough * found.values[: filters.shape[1]]
    )
    if white.sum() < max(c.FEWEST_WHITE, c.WHITE_SHARE_OF_BANDS * bands):
        return found
    flat = BandNoise(np.sqrt(np.diag(differences) / rough) + c.QUIETEST)
    strongest = flat.whiten(differences).filters[:, : bands // 8]
    flat = _new_levels(differences / rough, samples, flat, strongest)
    guess = _new_lags(differences / rough, samples, flat, flat.whiten(differences).filters[:, : bands // 8])
    if not guess.lags.size:
        return found
    # A start that is too low in one band would make that band a component, and never recover.
    unpredictable = np.median(guess.sigma * fine**0.5) / fine**0.5
    guess = guess.scaled(np.clip(unpredictable / guess.sigma, 1, c.HIGHEST_START))
    shared = _factor_analysis(covariance, samples, guess.whiten(covariance), 2)
    explained = shared.above(edge) <= white.size - c.EXPLAINED_WHITE * white.sum()
    # With many pixels the edge is so low that a small error in the lags passes it.
    if not explained and shared.above(c.CLEAR_EDGE) > (1 - c.EXPLAINED_WHITE) * found.above(c.CLEAR_EDGE):
        return found
    return _factor_analysis(covariance, samples, shared, c.FACTOR_ROUNDS if earlier else 2)


def _factor_analysis(
    covariance: np.ndarray,
    samples: float,
    spectrum: Spectrum,
    rounds: int = c.FACTOR_ROUNDS,
    highest: np.ndarray | float = np.inf,
) -> Spectrum:
    """Alternate between the directions above the edge and the noise that they leave."""
    bands, noise = len(covariance), spectrum.noise
    # Ledermann's bound: with more components, the data cannot tell them from noise.
    most = int(min((2 * bands + 1 - np.sqrt(8 * bands + 1)) / 2, samples / 2))
    for _ in range(rounds):
        edge = max(noise_edge(samples, bands), c.SHARED_EDGE if noise.lags.size else 0)
        update, before = _new_lags if noise.lags.size else partial(_new_levels, highest=highest), noise
        noise = update(covariance, samples, noise, spectrum.filters[:, : min(spectrum.above(edge), most)])
        moved = np.abs(np.log(noise.sigma / before.sigma))
        shifts = (abs(new - old) for new, old in zip_longest(noise.diagonals, before.diagonals, fillvalue=0))
        if max(moved.mean(), moved.max() / 10, *shifts) < c.NOISE_TOLERANCE:
            break
        spectrum = noise.whiten(covariance)
    return spectrum


def _new_levels(
    covariance: np.ndarray,
    samples: float,
    noise: BandNoise,
    filters: np.ndarray,
    highest: np.ndarray | float = np.inf,
) -> BandNoise:
    """A Newton step on the likelihood. A band that is all but one component keeps the level that it has."""
    directions = filters * noise.sigma[:, None]
    outside = np.eye(len(directions)) - directions @ directions.T
    white = covariance / np.outer(noise.sigma, noise.sigma)
    left = np.diag(white) - np.sum(white @ directions * directions, axis=1)
    left *= samples / max(samples - filters.shape[1], 1)
    damped = outside**2 + c.LEVERAGE_DOUBT / np.sqrt(samples) * np.eye(len(left))
    ratio = 1 + np.linalg.solve(damped, left - np.diag(outside))
    # Near a band of one component the likelihood is almost flat, and Newton would follow chance to a level
    # of zero. So it may outrun the plain ratio only as far as the level of the bands nearby.
    plain = np.maximum(left / np.maximum(np.diag(outside), 1e-6), 1e-6)
    nearby = (ndimage.median_filter(noise.sigma, c.NEARBY_BANDS, mode="mirror") / noise.sigma) ** 2
    least = np.minimum(plain, np.maximum(nearby, c.LONGEST_NEWTON_STEP))
    # Upward it may outrun it as far as `highest`, lest it swallow a signal that the band alone has.
    return noise.scaled(np.sqrt(ratio.clip(least, np.maximum(plain, (highest / noise.sigma) ** 2))))


def _new_lags(covariance: np.ndarray, samples: float, noise: BandNoise, filters: np.ndarray) -> BandNoise:
    """Steps of EM: the residual shows the noise outside the components, and the model fills in the rest."""
    spectra, bands = noise.covariance @ filters, len(covariance)
    reach = np.arange(min(c.MOST_LAGS, bands // 8) + 1)
    later = np.arange(bands) + reach[:, None]
    # A tail that ended abruptly would ripple the noise's spectrum, and would creep up on the scene.
    taper = np.sin(np.pi / 2 * np.minimum((c.MOST_LAGS + 1 - reach) / c.TAPERED_LAGS, 1)) ** 2
    inside, later = later < bands, later % bands
    # A band that is far quieter than those that it shares its noise with has slid into a component.
    quietest = c.QUIETEST_SHARER * ndimage.median_filter(noise.sigma, c.NEARBY_BANDS, mode="mirror")
    lobes = bool(noise.lags.size)
    for _ in range(c.LAG_ROUNDS):
        filters = noise.solve(spectra)
        hidden, seen = spectra @ np.linalg.inv(spectra.T @ filters), covariance @ filters
        explained = (seen - hidden @ (filters.T @ seen) / 2) @ hidden.T
        completed = (covariance - explained - explained.T) * (samples / max(samples - filters.shape[1], 1))
        completed += hidden @ spectra.T
        diagonals = completed[later[0], later]
        sigma = np.maximum(np.sqrt(np.maximum(diagonals[0], c.QUIETEST**2)), quietest)
        lags = ((diagonals * inside / sigma[later]) @ (1 / sigma) / (bands - reach) * taper)[1:]
        noise = BandNoise(sigma, _without_tail(lags, lobes))
    return noise


def _without_tail(lags: np.ndarray, lobes: bool) -> np.ndarray:
    """Cubic and Savitzky-Golay kernels have `lobes` of the other sign.

    A first guess may have none: it takes smooth noise for scene, and what is left only seems to have them.
    """
    run = np.argmax(np.append(lags * np.sign(lags[:1]), 0) < c.WEAKEST_LAG)
    return lags[: np.flatnonzero(np.abs(lags) >= c.WEAKEST_LOBE)[-1] + 1 if run and lobes else run]
