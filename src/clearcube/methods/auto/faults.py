"""Faults in single values: each is judged against what its pixel's other bands predict.

discrepancy ~ (1 − rate) · N(0, core² · spread² · (1 + slope · prediction)) + rate · Uniform
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from clearcube.engine.arrays import Array, any_of, asarray_like, band_matmul, bounded, masked, namespace
from clearcube.engine.reductions import band_any, band_count, band_max, pixel_count
from clearcube.linalg.medians import median_present
from clearcube.methods.auto import constants as c
from clearcube.methods.auto.gaps import impute, refine
from clearcube.methods.auto.scatter import update_rows
from clearcube.methods.auto.subspace import Subspace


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


def find_faults(
    subspace: Subspace, mixture: FaultMixture, spectra: Array, gaps: Array | None
) -> tuple[Array, Array, Array]:
    """The faults of (pixels, bands) centred spectra, the spectra with these and the gaps imputed, and the
    discrepancies that are left."""
    xp, bands = namespace(spectra), spectra.shape[1]
    unit, per_core = asarray_like(spectra, subspace.unpredictable), asarray_like(spectra, 1 / mixture.core)
    per_limit = asarray_like(spectra, 1 / (mixture.core * mixture.limit))
    # Bands that share their noise echo each other's faults, which then take longer to tell apart.
    steps = round(c.FAULT_STEPS * subspace.noise.echo)

    def excess(prediction: Array, difference: Array) -> Array:
        """Of discrepancies, in place: their squares over those of the limits."""
        difference *= per_limit
        difference *= difference
        if mixture.slope.any():
            difference /= mixture.variance(prediction)
        return difference

    def loudness(discrepancy: Array, unknown: Array) -> Array:
        good = discrepancy * per_core
        return xp.vecdot(good, good) / bounded(bands - band_count(unknown), 1.0)

    def strays(sizes: Array, least: Array, discrepancy: Array, unknown: Array) -> Array:
        found = sizes > bounded(least, 1.0)[:, None]
        if subspace.noise.lags.size:
            # Flagged together, a fault's echoes would confirm each other.
            found &= unknown | _peaks(xp.abs(discrepancy), c.ECHO_BANDS)
        return found

    def pursue(rounds: int, filled: Array, discrepancy: Array, unknown: Array) -> tuple[Array, ...]:
        """Faults not yet found leak into every band, so the worst go first, however loud the pixel."""
        if not rounds:
            return filled, discrepancy, unknown
        sizes = excess(filled - discrepancy * unit, discrepancy * 1)
        worst = band_max(sizes)

        def take_worst(
            filled: Array, discrepancy: Array, unknown: Array, sizes: Array, worst: Array
        ) -> tuple[Array, ...]:
            least = xp.minimum(loudness(discrepancy, unknown), c.WORST_FIRST**2 * worst)
            unknown |= strays(sizes, least, discrepancy, unknown)
            return pursue(rounds - 1, *refine(subspace, steps, filled, discrepancy, unknown), unknown)

        return update_rows(worst > 1, take_worst, (filled, discrepancy, unknown), sizes, worst)

    def judge(
        rounds: int, filled: Array, discrepancy: Array, before: Array, spectra: Array, gaps: Array | None
    ) -> tuple[Array, ...]:
        prediction = discrepancy * -unit
        prediction += filled
        sizes = excess(prediction, (spectra - prediction) / unit)
        unknown = any_of(strays(sizes, loudness(discrepancy, before), discrepancy, before), gaps)

        def refill(
            _: Array, __: Array, unknown: Array, prediction: Array, spectra: Array, gaps: Array | None
        ) -> tuple[Array, ...]:
            filled = masked(spectra, ~unknown)
            filled += masked(prediction, unknown)
            state = *refine(subspace, steps, filled, subspace.discrepancy(filled), unknown), unknown
            return judge(rounds - 1, *state, spectra, gaps) if rounds > 1 else state

        return update_rows(
            band_any(unknown != before), refill, (filled, discrepancy, unknown), prediction, spectra, gaps
        )

    unknown: Array = any_of(wild(spectra), gaps)
    filled, discrepancy = impute(subspace, spectra, unknown)
    if subspace.noise.lags.size:
        # Two faults in nearby bands echo loudest in a third. The plain residual shows the true ones.
        unknown |= _plain_strays(subspace, filled) & (xp.abs(discrepancy) * per_limit > 1)
        filled, discrepancy = refine(subspace, c.GAP_STEPS, filled, discrepancy, unknown)
    filled, discrepancy, unknown = pursue(c.FAULT_ROUNDS[0], filled, discrepancy, unknown)
    filled, discrepancy, unknown = judge(c.FAULT_ROUNDS[1], filled, discrepancy, unknown, spectra, gaps)
    return unknown if gaps is None else unknown & ~gaps, filled, discrepancy


def _plain_strays(subspace: Subspace, spectra: Array) -> Array:
    """The values beyond the reach of their pixel's noise, were its bands independent."""
    fit = band_matmul(band_matmul(spectra, subspace.plain_analysis * subspace.gain), subspace.synthesis)
    sizes, bands = abs(spectra - fit) / asarray_like(spectra, subspace.noise.sigma), spectra.shape[1]
    level = band_matmul(sizes, np.full((bands, 1), (np.pi / 2) ** 0.5 / bands))
    return sizes > c.CORE_REACH * bounded(level, 1.0)


def _peaks(sizes: Array, reach: int) -> Array:
    """The values that no band within `reach` exceeds."""
    peaks = sizes >= 0
    for shift in range(1, reach + 1):
        rising = sizes[:, shift:] > sizes[:, :-shift]
        peaks[:, shift:] &= rising
        peaks[:, :-shift] &= ~rising
    return peaks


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
