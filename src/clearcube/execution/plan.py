"""A method fitted to one scene, and the pure steps that every way of running it shares.

    sample  = gather(sample_part(rows) for the layout's sampled rows)
    plan    = fit(sample)
    plan    = plan.adapted(sum of plan.survey(rows) over the strips)     if the method surveys
    piece   = plan.apply(rows) for each strip

`pipeline` runs these steps on threads, and `cluster` runs them as a Dask graph.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from clearcube import methods
from clearcube.engine.arrays import Array, Progress, asarray_like, namespace, to_device, to_host, zeros
from clearcube.engine.contract import Model, Request, Restored, Strip, Wanted
from clearcube.engine.layout import Layout, lay_out
from clearcube.engine.settings import Settings
from clearcube.engine.threads import single_threaded_blas
from clearcube.engine.units import Units, measure_units
from clearcube.methods.unchanged import Unchanged

# A band is mostly rebuilt when its noise holds more than this share of its variance.
REBUILT_NOISE_SHARE = 0.5


@dataclass(frozen=True)
class InputStrip:
    """Consecutive rows of a scene as they are stored."""

    stored: Array
    mask: Array | None = None
    """True where missing: (rows, cols, 1) or (rows, cols, bands)."""
    start: int = 0


@dataclass(frozen=True)
class OutputStrip:
    """Finished rows in the scene's units. Masks have the shape of `cube`; None means all false."""

    start: int
    stored: Array
    cube: Array
    replaced: Array | None
    saturated: Array | None
    untouched: Array | None
    """Missing values and bands that pass through, which `cube` holds as they were."""
    coefficients: Array | None


@dataclass(frozen=True)
class Plan:
    """All that is needed to denoise any rows of one scene."""

    settings: Settings
    shape: tuple[int, int, int]
    units: Units
    model: Model
    variance: np.ndarray
    """Of each usable band of the sample, in standard units."""

    @property
    def noise(self) -> np.ndarray:
        """Standard deviation of the noise in each band, in the scene's units; 0 where one passes through."""
        noise = np.zeros(self.shape[2])
        noise[self.units.bands] = self.model.noise * self.units.scale
        return noise

    @property
    def rebuilt_bands(self) -> tuple[int, ...]:
        """Bands that held more noise than scene, so that their result comes mostly from other bands."""
        return tuple(self.units.bands[self.model.noise**2 > REBUILT_NOISE_SHARE * self.variance].tolist())

    @property
    def unchanged_bands(self) -> tuple[int, ...]:
        """Bands that pass through: constant, wholly missing or marked bad."""
        return tuple(np.setdiff1d(np.arange(self.shape[2]), self.units.bands).tolist())

    def density(self, residual: np.ndarray, band: int) -> np.ndarray:
        """The fitted density of the noise in a denoised band, at `residual` in the scene's units."""
        index = self.units.bands.tolist().index(band)
        scale = self.units.scale[index]
        return self.model.density(np.asarray(residual) / scale, index) / scale

    def survey(self, rows: InputStrip) -> Any:
        """The model's statistics of these rows, which come without a halo; they add over strips."""
        with single_threaded_blas():
            return self.model.survey(_standardise(self.units, _placed(rows, self.settings.device)))

    def adapted(self, statistics: Any) -> "Plan":
        """This plan, completed by the summed surveys of the whole scene."""
        with single_threaded_blas():
            return replace(self, model=self.model.adapted(statistics))

    def apply(self, rows: InputStrip, kept: slice) -> OutputStrip:
        """Denoise `rows`, and give back the scene's rows `kept`; the rest is halo."""
        with single_threaded_blas():
            strip = _standardise(self.units, _placed(rows, self.settings.device))
            return self.finish(rows, strip, self.model.apply(strip, Wanted()), kept)

    def finish(self, rows: InputStrip, strip: Strip, restored: Restored, kept: slice) -> OutputStrip:
        """Crop the halo, and return to the units, the bands and the device of `rows`."""
        inner = slice(kept.start - rows.start, kept.stop - rows.start)
        stored = rows.stored[inner, ...]
        xp = namespace(stored)

        def crop(array: Array | None) -> Array | None:
            if array is None:
                return None
            if namespace(array) is xp:
                return array[inner, ...]
            return xp.asarray(to_host(array[inner, ...]), device=stored.device)

        def flags(mask: Array | None) -> Array | None:
            if mask is None:
                return None
            mask = mask if missing is None else mask & ~missing
            return self.units.all_bands(mask, zeros(stored, stored.shape, xp.bool))

        missing = crop(strip.missing)
        untouched = missing
        if self.unchanged_bands:
            usable = zeros(stored, (*stored.shape[:2], self.units.bands.size), xp.bool)
            others = ~zeros(stored, stored.shape, xp.bool)
            untouched = self.units.all_bands(usable if missing is None else missing, others)
        cube, saturated = (
            self.units.restore(crop(restored.values), stored, missing),
            flags(crop(restored.saturated)),
        )
        if saturated is not None:
            cube = xp.where(saturated, xp.maximum(cube, xp.astype(stored, cube.dtype)), cube)
        return OutputStrip(
            start=kept.start,
            stored=stored,
            cube=cube,
            replaced=flags(crop(restored.replaced)),
            saturated=saturated,
            untouched=untouched,
            coefficients=crop(restored.coefficients),
        )


def check_and_lay_out(shape: tuple[int, ...], settings: Settings) -> Layout:
    """Refuse settings that do not suit a scene of this shape, and choose how to read it."""
    method = methods.by_name(settings.method)
    given = [*settings.options, *(["keep"] if settings.keep is not None else [])]
    if unknown := [name for name in given if name not in method.options]:
        raise ValueError(f"method {settings.method!r} has no option {unknown[0]!r}")
    if 0 in shape:
        raise ValueError(f"the cube is empty: its shape is {shape}")
    bands = shape[2]
    if outside := [band for band in settings.bad_bands if not 0 <= band < bands]:
        raise ValueError(f"bad_bands must lie between 0 and {bands - 1}, got {outside[0]}")
    if settings.keep is not None and settings.keep.shape[1:] != (bands,):
        raise ValueError(f"keep must be (spectra, {bands}), one value a band; got {settings.keep.shape}")
    whole_rows = bands - len(settings.bad_bands) < method.whole_rows_below
    return lay_out(shape, halo=method.halo, memory=settings.memory, whole_rows=whole_rows)


def sample_part(rows: InputStrip, cols: np.ndarray | None) -> InputStrip:
    """The sampled columns of some sampled rows."""
    if cols is None:
        return rows
    xp, picked = namespace(rows.stored), asarray_like(rows.stored, cols)
    mask = None if rows.mask is None else xp.take(rows.mask, picked, axis=1)
    return InputStrip(xp.take(rows.stored, picked, axis=1), mask)


def gather(parts: list[InputStrip]) -> InputStrip:
    """Stack the parts of a sample."""
    if len(parts) == 1:
        return parts[0]
    xp = namespace(parts[0].stored)
    mask = None if parts[0].mask is None else xp.concat([part.mask for part in parts])
    return InputStrip(xp.concat([part.stored for part in parts]), mask)


def fit(
    sample: InputStrip, shape: tuple[int, int, int], settings: Settings, progress: Progress | None = None
) -> tuple[Plan, OutputStrip | None]:
    """Fit the method to a sample of a scene. If the sample is the scene, also give the finished scene."""
    method = methods.by_name(settings.method)
    placed = _placed(sample, settings.device)
    with single_threaded_blas():
        units = measure_units(
            placed.stored,
            placed.mask,
            nodata=settings.nodata,
            bad_bands=settings.bad_bands,
            common_scale=method.common_scale,
        )
        strip = _standardise(units, placed)
        request = Request(
            scene_shape=(shape[0], shape[1], units.bands.size),
            units=units,
            tile_rows=strip.values.shape[0],
            rank=settings.rank,
            max_iter=settings.max_iter,
            keep=None if settings.keep is None else settings.keep[:, units.bands] / units.scale,
            options=settings.options,
            progress=progress,
        )
        model, restored = method.fit(strip, request) if units.bands.size else (Unchanged.of(0), None)
        plan = Plan(settings, shape, units, model, _variance(strip))
        if tuple(sample.stored.shape) != shape:
            return plan, None
        return plan, plan.finish(sample, strip, restored or model.apply(strip, Wanted()), slice(0, shape[0]))


def _placed(rows: InputStrip, device: str | None) -> InputStrip:
    mask = None if rows.mask is None else to_device(rows.mask, device)
    return InputStrip(to_device(rows.stored, device), mask, rows.start)


def _standardise(units: Units, rows: InputStrip) -> Strip:
    return units.standardise(rows.stored, rows.mask, rows.start)


def _variance(strip: Strip) -> np.ndarray:
    """Of the values present in each band, from a thousand or so pixels."""
    step = max(1, int((strip.values.shape[0] * strip.values.shape[1] / 1024) ** 0.5))
    values = to_host(strip.values[::step, ::step, :]).astype(np.float64)
    present = np.ones(values.shape) if strip.missing is None else ~to_host(strip.missing[::step, ::step, :])
    count = np.maximum(present.sum(axis=(0, 1)), 1)
    return (values**2).sum(axis=(0, 1)) / count - (values.sum(axis=(0, 1)) / count) ** 2
