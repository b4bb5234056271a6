"""The law of faults in single values, each judged against what its pixel's other bands predict.

discrepancy ~ (1 − rate) · N(0, core² · spread² · (1 + slope · prediction)) + rate · Uniform
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from clearcube.engine.arrays import Array, asarray_like, band_matmul, bounded, namespace
from clearcube.engine.reductions import pixel_count
from clearcube.linalg.medians import median_present
from clearcube.methods.auto import constants as c


@dataclass(frozen=True)
class FaultMixture:
    """For each band, in units of `Subspace.unpredictable`."""

    core: np.ndarray
    slope: np.ndarray
    rate: np.ndarray
    judges: bool = True
    """False if the sample was too small to tell a fault from what it lacks."""

    @cached_property
    def limit(self) -> np.ndarray:
        """The discrepancy, in units of `core`, at which a fault becomes likelier than noise."""
        if not self.judges:
            return np.full(self.rate.size, np.inf)
        rate = np.clip(self.rate, c.RAREST_FAULT, 0.5)
        return np.sqrt(2 * np.log((1 - rate) / rate * c.FAULT_WIDTH / np.sqrt(2 * np.pi)))

    @cached_property
    def most_in_a_pixel(self) -> float:
        """Independent faults are all but never more; what strays in more bands than that is scene."""
        return max(float(np.ceil(special.pdtrik(1 - c.CHANCE, self.rate.sum() + 1e-9))), c.WIDEST_IMPULSE)

    def variance(self, prediction: Array) -> Array:
        """The noise's at each predicted value, in units of `core`²."""
        growth = prediction * asarray_like(prediction, self.slope)
        growth += 1
        return bounded(growth, 1.0)

    def improbable_runs(self, flags: Array) -> Array:
        """The flags that adjacent bands share, over more bands than independent faults would."""
        found, runs, chance = namespace(flags).zeros_like(flags), flags, self.rate
        for length in range(2, min(c.LONGEST_RUN, self.rate.size) + 1):
            runs, chance = runs[:, 1:] & runs[:, :-1], chance[:-1] * self.rate[length - 1 :]
            if length > c.WIDEST_IMPULSE:
                rare = runs & asarray_like(flags, chance < c.CHANCE)
                for shift in range(length):
                    found[:, shift : shift + chance.size] |= rare
                if (chance < c.CHANCE).all():
                    break
        return found


def wild(spectra: Array) -> Array:
    """The values that are far beyond their band's spread, and beyond the rest of their pixel."""
    size, bands = abs(spectra), spectra.shape[-1]
    # With few bands, an impulse must not raise the limit past itself.
    level = band_matmul(size, np.full((bands, 1), min(c.WILD / bands, 0.5)))
    return size > bounded(level, c.WILD)


def learn_mixture(
    discrepancy: np.ndarray,
    prediction: np.ndarray,
    present: np.ndarray,
    least: np.ndarray,
    rate: np.ndarray | None,
) -> FaultMixture:
    """From the (pixels, bands) discrepancies of a sample, faults included. No core is under `least`."""
    power, few = discrepancy**2, np.s_[:: len(present) // c.MEDIAN_PIXELS + 1]
    power *= present
    core = np.maximum(median_present(power[few].T, present[few].T) ** 0.5 * 1.4826, least)
    loudness = np.maximum(median_present(power / np.float32(core**2), present), 1e-6)
    loudness /= np.median(loudness) * (1 + 2 / len(core) ** 0.5) ** 2
    power /= bounded(loudness, 1.0)[:, None]
    if rate is None:
        rate = pixel_count(power > np.float32((c.CORE_REACH * core) ** 2)) / pixel_count(present).clip(1)
        rate *= rate > c.DENSE_FAULTS
    mixture, ones = FaultMixture(core, np.zeros(core.size), rate), np.ones(len(power), np.float32)
    limit = np.minimum(mixture.limit, c.CORE_REACH)
    # The variance of a Gaussian that is cut off at the limit.
    cut = 1 - limit * np.sqrt(2 / np.pi) * np.exp(-(limit**2) / 2) / special.erf(limit / np.sqrt(2))
    for _ in range(2):
        squares = power / mixture.variance(prediction) if mixture.slope.any() else power
        inside = (present & (squares < np.float32((limit * core) ** 2))).astype(np.float32)
        count = np.maximum(ones @ inside, 1)
        core = np.maximum(np.sqrt(np.einsum("pb,pb->b", squares, inside) / count / cut), least)
        level = prediction - np.einsum("pb,pb->b", prediction, inside) / count
        level *= inside
        lever = np.maximum(np.einsum("pb,pb->b", level, level), 1e-12)
        slope = np.einsum("pb,pb->b", level, power) / lever / core**2
        mixture = FaultMixture(core, slope * (slope > 4 * np.sqrt(2 / lever)), rate)
    return mixture if len(power) >= c.FEWEST_JUDGES else replace(mixture, rate=0 * rate, judges=False)


def fault_rate(flagged: np.ndarray, present: np.ndarray, mixture: FaultMixture) -> np.ndarray:
    """Each band's share of faults, from its counts of flagged and present values, less the false alarms."""
    return np.maximum(flagged / np.maximum(present, 1) - special.erfc(mixture.limit / np.sqrt(2)), 0)
