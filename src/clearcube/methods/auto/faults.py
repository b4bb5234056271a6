"""Faults in single values: each is judged against what its pixel's other bands predict.

discrepancy ~ (1 − rate) · N(0, core² · spread² · (1 + slope · prediction)) + rate · Uniform
"""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy import special

from clearcube.engine.arrays import Array, asarray_like, band_matmul, namespace
from clearcube.methods.auto import constants as c
from clearcube.methods.auto.scatter import update_rows
from clearcube.methods.auto.sensor import any_of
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
    return size > namespace(spectra).maximum(level, c.WILD)


def impute(subspace: Subspace, spectra: Array, unknown: Array, steps: int) -> tuple[Array, Array]:
    """Centred `spectra` with the unknown values at their conditional mean, and the discrepancies then.

    Conjugate gradients on the precision of the unknown values, for all pixels at once, and in place.
    """
    xp, unit = namespace(spectra), asarray_like(spectra, subspace.unpredictable)

    def descend(
        steps: int, spectra: Array, discrepancy: Array, direction: Array, left: Array, unknown: Array
    ) -> tuple[Array, Array]:
        for step in range(steps):
            if isinstance(left, np.ndarray) and (going := left[:, 0] > c.IMPUTE_TOLERANCE).mean() < 0.5:
                rest = partial(descend, steps - step)
                return update_rows(going, rest, (spectra, discrepancy), direction, left, unknown)
            move = direction * unit
            image = subspace.discrepancy(move)
            # Where rounding has left no curvature, the known values say nothing more.
            curvature = xp.vecdot(direction, image)[:, None]
            length = xp.where(
                curvature > 1e-5 * xp.vecdot(direction, direction)[:, None], left, 0.0
            ) / xp.maximum(curvature, 1e-20)
            move *= length
            image *= length
            spectra -= move
            discrepancy -= image
            gradient = discrepancy * unknown
            left, before = xp.vecdot(gradient, gradient)[:, None], left
            direction *= xp.where(length > 0, left / (before + 1e-20), 0.0)
            direction += gradient
        return spectra, discrepancy

    unknown, discrepancy = xp.astype(unknown, spectra.dtype), subspace.discrepancy(spectra)
    direction = discrepancy * unknown
    return descend(steps, spectra, discrepancy, direction, xp.vecdot(direction, direction)[:, None], unknown)


def find_faults(
    subspace: Subspace, mixture: FaultMixture, spectra: Array, gaps: Array | None
) -> tuple[Array, Array, Array]:
    """The faults of (pixels, bands) centred spectra, and the spectra with these and the gaps imputed.

    Last comes the mean squared discrepancy that each pixel is left with, which is about 1 for noise.
    """
    xp, bands = namespace(spectra), spectra.shape[1]
    unit, per_core = asarray_like(spectra, subspace.unpredictable), asarray_like(spectra, 1 / mixture.core)
    per_limit = asarray_like(spectra, 1 / (mixture.core * mixture.limit))

    def refill(filled: Array, _: Array, spectra: Array, unknown: Array) -> tuple[Array, ...]:
        return impute(subspace, xp.where(unknown, filled, spectra), unknown, c.FAULT_STEPS)

    def judge(
        worst_first: bool,
        filled: Array,
        discrepancy: Array,
        before: Array,
        _: Array,
        spectra: Array,
        gaps: Array,
    ) -> tuple[Array, ...]:
        prediction = filled - discrepancy * unit
        excess = xp.abs(spectra - prediction)
        excess *= per_limit / unit
        if mixture.slope.any():
            excess /= xp.sqrt(xp.maximum(1 + prediction * asarray_like(spectra, mixture.slope), 1.0))
        good = discrepancy * per_core
        known = bands - band_matmul(xp.astype(before, spectra.dtype), np.ones((bands, 1)))
        spread = xp.sqrt(xp.vecdot(good, good)[:, None] / xp.maximum(known, 1.0))
        if worst_first:
            # Faults not yet found leak into every band, so the worst go first, whatever the spread.
            worst = xp.max(xp.abs(discrepancy) * per_limit, axis=1, keepdims=True)
            spread = xp.minimum(spread, c.WORST_FIRST * worst)
        unknown = any_of(excess > xp.maximum(spread, 1.0), gaps)
        changed = xp.any(unknown != before, axis=1)
        return *update_rows(changed, refill, (filled, discrepancy), spectra, unknown), unknown, changed

    unknown: Array = any_of(wild(spectra), gaps)
    state: tuple[Array, ...] = (
        *impute(subspace, xp.where(unknown, 0.0, spectra), unknown, c.GAP_STEPS),
        unknown,
    )
    for worst_first, rounds in zip((True, False), c.FAULT_ROUNDS, strict=True):
        state = (*state[:3], xp.ones_like(unknown[:, 0]))
        for _ in range(rounds):
            state = update_rows(state[3], partial(judge, worst_first), state, spectra, gaps)
    filled, discrepancy, unknown, _ = state
    discrepancy *= per_core
    return unknown if gaps is None else unknown & ~gaps, filled, xp.vecdot(discrepancy, discrepancy) / bands


def learn_mixture(
    discrepancy: np.ndarray,
    prediction: np.ndarray,
    present: np.ndarray,
    least: np.ndarray,
    rate: np.ndarray | None,
) -> FaultMixture:
    """From the (pixels, bands) discrepancies of a sample, faults included. No core is under `least`."""
    size = np.abs(discrepancy) * present
    core = np.maximum(median_present(size, present, axis=0) * 1.4826, least)
    spread = np.maximum(median_present(size / core, present, axis=1) * 1.4826, 1e-3)[:, None]
    size /= np.maximum(spread / np.median(spread) / (1 + 2 / np.sqrt(size.shape[1])), 1)
    if rate is None:
        rate = np.count_nonzero(size > c.CORE_REACH * core, axis=0) / np.maximum(present.sum(axis=0), 1)
        rate *= rate > c.DENSE_FAULTS
    mixture = FaultMixture(core, np.zeros(core.size), rate)
    for _ in range(2):
        limit = np.minimum(mixture.limit, c.CORE_REACH)
        variance = np.maximum(1 + prediction * mixture.slope.astype(np.float32), 1)
        squares = size**2 / variance
        inside = present & (squares < (limit * core) ** 2)
        count = np.maximum(inside.sum(axis=0), 1)
        squares *= inside
        # The variance of a Gaussian that is cut off at the limit.
        cut = 1 - limit * np.sqrt(2 / np.pi) * np.exp(-(limit**2) / 2) / special.erf(limit / np.sqrt(2))
        core = np.maximum(np.sqrt(squares.sum(axis=0) / count / cut), least)
        squares *= variance / (core**2).astype(np.float32)
        level = (prediction - (prediction * inside).sum(axis=0) / count) * inside
        lever = np.maximum(np.einsum("pb,pb->b", level, level), 1e-12)
        slope = np.einsum("pb,pb->b", level, squares) / lever
        slope *= slope > 4 * np.sqrt(2 / lever)
        mixture = FaultMixture(core, slope, rate)
    return mixture if len(size) >= c.FEWEST_JUDGES else FaultMixture(core, slope, 0 * rate, judges=False)


def fault_rate(flagged: np.ndarray, present: np.ndarray, mixture: FaultMixture) -> np.ndarray:
    """Each band's share of faults, from its counts of flagged and present values, less the false alarms."""
    return np.maximum(flagged / np.maximum(present, 1) - special.erfc(mixture.limit / np.sqrt(2)), 0)


def median_present(values: np.ndarray, present: np.ndarray, axis: int) -> np.ndarray:
    """`values` are 0 where not present, and never negative."""
    ordered, length = np.sort(values, axis=axis), values.shape[axis]
    middle = length - (present.sum(axis=axis, keepdims=True) + 1) // 2
    return np.take_along_axis(ordered, np.minimum(middle, length - 1), axis=axis).squeeze(axis)
