"""A method fitted to one detector of one scene, and what it does with rows of that scene."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from clearcube import methods
from clearcube.engine.arrays import Array, Progress, asarray_like, assign, namespace, to_host, zeros
from clearcube.engine.contract import Model, Request, Strip, Wanted
from clearcube.engine.measure import measure_units
from clearcube.engine.settings import Settings
from clearcube.engine.units import Units, float_dtype
from clearcube.execution.scene import InputStrip, OutputStrip
from clearcube.methods.unchanged import Unchanged

# A band is mostly rebuilt when its noise holds more than this share of its variance.
REBUILT_NOISE_SHARE = 0.5


class Surveyed(NamedTuple):
    """What some rows add to a plan. Surveys add: the lists join and the statistics grow."""

    fill: list[float]
    statistics: Any


@dataclass(frozen=True)
class Plan:
    """All that is needed to denoise one detector's bands in any rows of a scene."""

    settings: Settings
    """As they apply to these bands."""
    bands: slice
    shape: tuple[int, int, int]
    units: Units
    model: Model
    variance: np.ndarray
    """Of each usable band of the sample, in standard units."""

    @classmethod
    def fit(
        cls,
        sample: InputStrip,
        tile_rows: int,
        shape: tuple[int, int, int],
        bands: slice,
        settings: Settings,
        progress: Progress | None,
    ) -> "Plan":
        """Fit the method to some bands of the sample of a scene of this shape."""
        method = methods.by_name(settings.method)
        sample, settings = sample.part(bands=bands).on(), settings.for_bands(range(shape[2])[bands])
        host = sample.on("cpu")
        units = measure_units(
            host.stored,
            host.mask,
            nodata=settings.nodata,
            bad_bands=settings.bad_bands,
            common_scale=method.common_scale,
        )
        placed = sample.on(settings.device)
        strip = units.standardise(placed.stored, placed.mask)
        request = Request(
            scene_shape=(shape[0], shape[1], units.bands.size),
            units=units,
            tile_rows=tile_rows,
            rank=settings.rank,
            max_iter=settings.max_iter,
            keep=None if settings.keep is None else settings.keep[:, units.bands] / units.scale,
            options=settings.options,
            progress=progress,
        )
        model = method.fit(strip, request) if units.bands.size else Unchanged.of(0)
        return cls(settings, bands, (*shape[:2], sample.stored.shape[2]), units, model, _variance(strip))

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
        """Bands that pass through: constant, wholly missing, marked bad, or holding flags or classes."""
        return tuple(np.setdiff1d(np.arange(self.shape[2]), self.units.bands).tolist())

    @property
    def halo(self) -> int:
        """Rows of context that `apply` needs on each side of a strip."""
        return max(self.model.halo, methods.by_name(self.settings.method).halo)

    def density(self, residual: np.ndarray, band: int) -> np.ndarray:
        """The fitted density of the noise in a denoised band, at `residual` in the scene's units."""
        index = self.units.bands.tolist().index(band)
        scale = self.units.scale[index]
        return self.model.density(np.asarray(residual) / scale, index) / scale

    def survey(self, rows: InputStrip) -> Surveyed:
        """The fill that these rows hold, and the model's statistics of them. They come without a halo."""
        rows, units = rows.part(bands=self.bands).on(self.settings.device), self.units
        if units.bands.size:
            units = units.with_fill(
                units.extent.fill_in(units.usable(rows.stored), units.usable_mask(rows.mask))
            )
        statistics = self.model.survey(units.standardise(rows.stored, rows.mask, rows.start))
        return Surveyed(list(units.missing.fill), statistics)

    def adapted(self, survey: Surveyed) -> "Plan":
        """This plan, completed by the summed surveys of the whole scene."""
        return replace(
            self, units=self.units.with_fill(set(survey.fill)), model=self.model.adapted(survey.statistics)
        )

    def apply(self, rows: InputStrip, kept: slice, out: Array) -> OutputStrip:
        """Denoise `rows`, and write the scene's rows `kept` into `out`; the rest is halo."""
        rows = rows.part(bands=self.bands)
        placed, inner = rows.on(self.settings.device), slice(kept.start - rows.start, kept.stop - rows.start)
        strip = self.units.standardise(placed.stored, placed.mask, rows.start)
        restored = self.model.apply(strip, Wanted())

        def crop(array: Array | None) -> Array | None:
            return None if array is None else array[inner, ...]

        def back(array: Array | None) -> Array | None:
            """On the device that the rows came from."""
            if array is None or namespace(array) is namespace(out):
                return array
            return namespace(out).asarray(to_host(array), device=out.device)

        stored, given = placed.stored[inner, ...], Strip(strip.values[inner, ...], crop(strip.missing))
        xp = namespace(stored)
        cube = (
            out
            if xp is namespace(out)
            else xp.empty(out.shape, dtype=float_dtype(stored), device=stored.device)
        )
        self.units.restore(restored.values[inner, ...], given, stored, cube)
        replaced, saturated = (
            self._flags(crop(mask), given.missing) for mask in (restored.replaced, restored.saturated)
        )
        if saturated is not None:
            assign(cube, stored, where=saturated & (cube < xp.astype(stored, cube.dtype, copy=False)))
        if cube is not out:
            assign(out, back(cube))
        return OutputStrip(
            start=kept.start,
            stored=rows.stored[inner, ...],
            cube=out,
            replaced=back(replaced),
            saturated=back(saturated),
            untouched=self._untouched(back(given.missing), out),
            coefficients=back(crop(restored.coefficients)),
        )

    def _flags(self, mask: Array | None, missing: Array | None) -> Array | None:
        """A method's mask over all bands, and false where a value is missing."""
        if mask is None or (isinstance(mask, np.ndarray) and not mask.any()):
            return None
        return self._over_all_bands(mask if missing is None else mask & ~missing)

    def _untouched(self, missing: Array | None, cube: Array) -> Array | None:
        if not self.unchanged_bands:
            return missing
        passed = asarray_like(cube, np.isin(np.arange(self.shape[2]), self.unchanged_bands))
        if missing is None:
            return namespace(cube).broadcast_to(passed, cube.shape)
        return self._over_all_bands(missing) | passed

    def _over_all_bands(self, usable: Array) -> Array:
        """With zeros in the bands that pass through."""
        if usable.shape[2] == self.shape[2]:
            return usable
        every = zeros(usable, (*usable.shape[:2], self.shape[2]))
        self.units.spread(usable, every)
        return every


def _variance(strip: Strip) -> np.ndarray:
    """Of the values present in each band, from a thousand or so pixels."""
    step = max(1, int((strip.values.shape[0] * strip.values.shape[1] / 1024) ** 0.5))
    values = to_host(strip.values[::step, ::step, :]).astype(np.float64)
    present = np.ones(values.shape) if strip.missing is None else ~to_host(strip.missing[::step, ::step, :])
    count = np.maximum(present.sum(axis=(0, 1)), 1)
    return (values**2).sum(axis=(0, 1)) / count - (values.sum(axis=(0, 1)) / count) ** 2
