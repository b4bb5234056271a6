"""Before any fit: set aside the values that are missing, stuck, dead or saturated."""

from dataclasses import dataclass, replace
from functools import cached_property
from operator import mul, sub

import numpy as np

from clearcube.engine.arrays import Array, asarray_like, namespace, to_host_float64, union_masks
from clearcube.engine.contract import Strip
from clearcube.engine.threads import combined
from clearcube.engine.units import Units
from clearcube.methods.auto.noise.faults import find_dead_lines, find_flat_pixels, find_repeats
from clearcube.methods.auto.noise.saturation import Peaks, find_highlights


@dataclass(frozen=True)
class Sensor:
    """What the stored values alone tell of each band."""

    stuck: np.ndarray
    """(candidates, bands): values at which a band sticks, or NaN."""
    rounding: np.ndarray
    """The noise that rounding to the stored levels adds, which no estimate may go below."""
    ceiling: np.ndarray

    @classmethod
    def of(cls, sample: Strip, units: Units) -> "Sensor":
        stuck, step = find_repeats(sample.values, sample.missing)
        return cls(stuck, step / 12**0.5, Peaks.of(sample.values, sample.missing).ceiling(units))


@dataclass(frozen=True)
class Screened:
    """A strip and what is known of its values. None is the usual case: valid, present, not flagged."""

    strip: Strip
    sensor: Sensor
    values: Array
    valid: Array | None
    """1 for a value that may be fitted, else 0."""
    present: Array | None
    """(rows, cols, 1): 1 for a pixel that tells something about the noise, else 0."""
    faults: Array | None
    highlights: Array | None
    at_ceiling: Array | None
    flat: Array | None
    has_dead_lines: bool

    @property
    def pixels(self) -> float:
        """How many are present."""
        rows, cols, _ = self.values.shape
        return rows * cols if self.present is None else float(namespace(self.present).sum(self.present))

    @cached_property
    def valid_counts(self) -> np.ndarray:
        """For each band, how many of the present pixels are valid in it."""
        xp, bands = namespace(self.values), self.values.shape[2]
        if self.valid is None:
            return np.full(bands, self.pixels)
        valid = self.valid if self.present is None else self.valid * self.present
        return to_host_float64(xp.sum(xp.reshape(valid, (-1, bands)), axis=0))

    def even_weight(self) -> Array:
        """Equal weights on the valid values, with a mean of 1 in each band."""
        weight = asarray_like(self.values, max(self.pixels, 1) / np.maximum(self.valid_counts, 1))
        xp = namespace(weight)
        return (
            xp.broadcast_to(weight, self.values.shape)
            if self.valid is None
            else combined(mul, self.valid, weight)
        )

    def centred(self, mean: np.ndarray) -> Array:
        return combined(sub, self.values, asarray_like(self.values, mean))

    def weighted(self, values: Array, even_weight: Array) -> Array:
        """`values` with gaps at zero and the rest scaled up to make up for them."""
        return values if self.valid is None else combined(mul, values, even_weight)

    def without_stuck(self, innocent: np.ndarray) -> "Screened":
        """Screened again, with the `innocent` stuck values taken as measurements."""
        stuck = np.where(innocent, np.nan, self.sensor.stuck)
        again = screen(self.strip, replace(self.sensor, stuck=stuck[~np.isnan(stuck).all(axis=1)]))
        # Values that were rebuilt since the first screening stay so.
        rebuilt = None if self.faults is None else self.faults & (self.values != self.strip.values)
        return replace(again, values=self.values, faults=union_masks(again.faults, rebuilt))


def screen(strip: Strip, sensor: Sensor) -> Screened:
    """Classify the values of a strip."""
    values, missing = strip.values, strip.missing
    xp = namespace(values)

    def known(mask: Array | None) -> Array | None:
        return mask if mask is None or missing is None else union_masks(mask & ~missing)

    dead = known(find_dead_lines(values, missing))
    flat = find_flat_pixels(values)
    at_ceiling = highlights = None
    if np.isfinite(sensor.ceiling).any():
        at_ceiling = values >= asarray_like(values, sensor.ceiling)
        at_ceiling = known(union_masks(at_ceiling if dead is None else at_ceiling & ~dead))
    if at_ceiling is not None:
        highlights = union_masks(find_highlights(at_ceiling))

    faults = known(union_masks(dead, *(values == asarray_like(values, levels) for levels in sensor.stuck)))
    if faults is not None and (real := union_masks(highlights, flat)) is not None:
        faults = union_masks(faults & ~real, dead)
    if flat is not None and dead is not None:
        flat = flat & ~xp.any(dead, axis=2, keepdims=True)

    invalid = union_masks(missing, faults, highlights)
    absent = union_masks(flat, None if invalid is None else xp.all(invalid, axis=2, keepdims=True))
    valid, present = (None if mask is None else xp.astype(~mask, values.dtype) for mask in (invalid, absent))
    return Screened(
        strip, sensor, values, valid, present, faults, highlights, at_ceiling, flat, dead is not None
    )
