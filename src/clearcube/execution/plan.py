"""A method fitted to one detector of one scene, and what it does with rows of that scene."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from array_api_compat import is_array_api_obj

from clearcube import methods
from clearcube.engine.arrays import (
    Array,
    Progress,
    asarray_like,
    assign,
    namespace,
    to_device_of,
    to_host,
    to_host_float64,
    zeros,
)
from clearcube.engine.contract import Model, Request, Restored, Strip, Wanted
from clearcube.engine.measure import FEWEST_VALUES, measure_units
from clearcube.engine.settings import Settings
from clearcube.engine.units import Units, float_dtype
from clearcube.execution.scene import InputStrip, OutputStrip
from clearcube.methods.unchanged import Unchanged

# A band is mostly rebuilt when its noise holds more than this share of its variance.
REBUILT_NOISE_SHARE = 0.5
MOMENT_PIXELS = 1024
# In spreads of a band.
HIGHEST_LEVEL = 10
# No scene of a model's sensor varies this much less than the model's noise, or more than its scene.
FLATTEST, WIDEST = 1 / 20, 1000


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
    mean: np.ndarray
    variance: np.ndarray
    """Both of each usable band of the sample, in standard units."""
    surveys: bool = True
    """Whether the model has anything to learn from a survey of the scene."""
    absent: tuple[int, ...] = ()
    """Bands that the model knows from another scene, and that hold no measurements in this one."""

    @classmethod
    def fit(
        cls,
        sample: InputStrip,
        tile_rows: int,
        shape: tuple[int, int, int],
        bands: slice,
        settings: Settings,
        progress: Progress | None,
    ) -> Plan:
        """Fit the method to some bands of the sample of a scene of this shape."""
        sample, settings = sample.part(bands=bands), settings.for_bands(range(shape[2])[bands])
        units, placed = _measured(sample, settings), sample.on(settings.device)
        strip = units.standardise(placed.stored, placed.mask)
        values, weights = _thinned(strip)
        request = Request(
            scene_shape=(*shape[:2], units.bands.size),
            units=units,
            tile_rows=tile_rows,
            rank=settings.rank,
            noise=None if settings.noise is None else _known_noise(settings.noise, values, weights, units),
            max_iter=settings.max_iter,
            options=settings.options,
            progress=progress,
            memory=settings.memory,
        )
        method = methods.by_name(settings.method)
        model = method.fit(strip, request) if units.bands.size else Unchanged.of(0)
        mean = (weights * values).sum(axis=0)
        variance = (weights * (values - mean) ** 2).sum(axis=0)
        return cls(settings, bands, (*shape[:2], placed.stored.shape[2]), units, model, mean, variance)

    def moved_to(self, sample: InputStrip, shape: tuple[int, int, int], settings: Settings) -> Plan:
        """The same filter for another scene, whose sample shows only what is missing there."""
        sample, settings = sample.part(bands=self.bands), settings.for_bands(range(shape[2])[self.bands])
        own, known = _measured(sample, settings), self.units
        absent = settings.bad_bands
        if math.prod(shape[:2]) >= FEWEST_VALUES:
            absent = tuple(np.setdiff1d(known.bands, own.bands).tolist())
            self._require_like_units(own)
        model = self.model.frozen()
        return replace(
            self,
            settings=settings,
            shape=(*shape[:2], self.shape[2]),
            units=replace(own, bands=known.bands, offset=known.offset, scale=known.scale),
            model=model,
            surveys=model.needs_survey,
            absent=absent,
        )

    def _require_like_units(self, own: Units) -> None:
        _, mine, theirs = np.intersect1d(self.units.bands, own.bands, return_indices=True)
        ratio = own.scale[theirs] / self.units.scale[mine]
        if ratio.size and (
            np.median(ratio - FLATTEST * self.model.noise[mine]) < 0 or np.median(ratio) > WIDEST
        ):
            raise ValueError(
                f"the cube varies {np.median(ratio):.2g} times as much as the scene that the model was "
                "fitted on: it must be in the same units"
            )

    @property
    def noise(self) -> np.ndarray:
        """Standard deviation of the noise in each band, in the scene's units; 0 where one passes through."""
        noise = np.zeros(self.shape[2])
        noise[self.units.bands] = self.model.noise * self.units.scale
        noise[list(self.absent)] = 0
        return noise

    @property
    def rebuilt_bands(self) -> tuple[int, ...]:
        """Bands that held more noise than scene, so that their result comes mostly from other bands."""
        noisy = self.units.bands[self.model.noise**2 > REBUILT_NOISE_SHARE * self.variance]
        return tuple(np.setdiff1d(noisy, self.absent).tolist())

    @property
    def unchanged_bands(self) -> tuple[int, ...]:
        """Bands that pass through: constant, wholly missing, marked bad, or holding flags or classes."""
        return tuple(sorted({*range(self.shape[2])} - {*self.units.bands.tolist()} | {*self.absent}))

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
        rows = self._placed(rows)
        units = self.units.with_fill_of(rows.stored, rows.mask)
        statistics = 0
        if self.surveys:
            step = self.model.survey_step(rows.stored.shape[0], self.shape[0])
            some = rows.part(slice(None, None, step))
            strip = units.standardise(some.stored, some.mask, rows.start)
            statistics = self.model.survey(replace(strip, scene_rows=self.shape[0], step=step))
        return Surveyed(list(units.missing.fill), statistics)

    def adapted(self, survey: Surveyed) -> Plan:
        """This plan, completed by the summed surveys of the whole scene."""
        model = self.model.adapted(survey.statistics) if self.surveys else self.model
        return replace(self, units=self.units.with_fill(set(survey.fill)), model=model)

    def apply(self, rows: InputStrip, kept: slice, out: Array, extras: tuple[str, ...] = ()) -> OutputStrip:
        """Denoise `rows`, and write the scene's rows `kept` into `out`; the rest is halo.

        `extras` may name "uncertainty" and "components".
        """
        placed, settings = self._placed(rows), self.settings
        strip = self.units.standardise(placed.stored, placed.mask, rows.start)
        keep = _in_standard_units(settings.keep, self.units)
        wanted = Wanted(
            settings.steps, settings.strength, keep, "uncertainty" in extras, "components" in extras
        )
        inner = slice(kept.start - rows.start, kept.stop - rows.start)
        restored = _cropped(self.model.apply(strip, wanted), inner)
        if lacking := [name for name in extras if vars(restored)[name] is None]:
            raise ValueError(f"method {settings.method!r} gives no {lacking[0]} for this scene")
        given = _cropped(strip, inner)
        stored = placed.stored[inner, ...]
        in_place = namespace(stored) is namespace(out)
        cube = out if in_place else zeros(stored, out.shape, float_dtype(stored))
        arrays = self._finish(restored, given, stored, cube)
        if not in_place:
            assign(out, to_device_of(out, cube))
        arrays = {name: to_device_of(out, array) for name, array in arrays.items() if array is not None}
        arrays["untouched"] = self._untouched(arrays.pop("missing", None), out)
        return OutputStrip(kept.start, rows.stored[inner, :, self.bands], out, **arrays)

    def _placed(self, rows: InputStrip) -> InputStrip:
        """This detector's bands, on the device that computes."""
        rows = rows.part(bands=self.bands).on(self.settings.device)
        if not self.absent:
            return rows
        absent = self._band_mask(self.absent, rows.stored)
        return replace(rows, mask=absent if rows.mask is None else rows.mask | absent)

    def _finish(
        self, restored: Restored, given: Strip, stored: Array, cube: Array
    ) -> dict[str, Array | None]:
        """Fill `cube`, and give the method's other arrays in the scene's units and bands."""
        xp, missing = namespace(cube), given.missing
        self.units.restore(restored, given, stored, cube)
        saturated = self._flags(restored.saturated, missing)
        if saturated is not None:
            assign(cube, stored, where=saturated & (cube < xp.astype(stored, cube.dtype, copy=False)))
        uncertainty, components = restored.uncertainty, restored.components
        if uncertainty is not None:
            uncertainty = xp.astype(uncertainty, cube.dtype, copy=False) * asarray_like(
                cube, self.units.scale
            )
            if missing is not None:
                assign(uncertainty, math.nan, where=missing)
            uncertainty = self._over_all_bands(uncertainty, math.nan)
        if components is not None:
            components = xp.astype(components, cube.dtype)
            if missing is not None:
                assign(components, math.nan, where=xp.all(missing, axis=2, keepdims=True))
        return {
            "missing": missing,
            "replaced": self._flags(restored.replaced, missing),
            "saturated": saturated,
            "coefficients": restored.coefficients,
            "uncertainty": uncertainty,
            "components": components,
        }

    def _flags(self, mask: Array | None, missing: Array | None) -> Array | None:
        """A method's mask over all bands, and false where a value is missing."""
        if mask is None or (isinstance(mask, np.ndarray) and not mask.any()):
            return None
        return self._over_all_bands(mask if missing is None else mask & ~missing, False)

    def _untouched(self, missing: Array | None, cube: Array) -> Array | None:
        if missing is not None:
            return self._over_all_bands(missing, True)
        return self._band_mask(self.unchanged_bands, cube) if self.unchanged_bands else None

    def _band_mask(self, bands: tuple[int, ...], cube: Array) -> Array:
        marked = asarray_like(cube, np.isin(np.arange(self.shape[2]), bands))
        return namespace(cube).broadcast_to(marked, cube.shape)

    def _over_all_bands(self, usable: Array, others: float) -> Array:
        """With `others` in the bands that are not usable."""
        if usable.shape[2] == self.shape[2]:
            return usable
        shape = (*usable.shape[:2], self.shape[2])
        every = namespace(usable).full(shape, others, dtype=usable.dtype, device=usable.device)
        self.units.spread(usable, every)
        return every


def _measured(sample: InputStrip, settings: Settings) -> Units:
    host, common = sample.on("cpu"), methods.by_name(settings.method).common_scale
    return measure_units(
        host.stored, host.mask, nodata=settings.nodata, bad_bands=settings.bad_bands, common_scale=common
    )


def _cropped[Rows: (Strip, Restored)](strip: Rows, rows: slice) -> Rows:
    arrays: dict[str, Any] = {name: part for name, part in vars(strip).items() if is_array_api_obj(part)}
    return replace(strip, **{name: array[rows, ...] for name, array in arrays.items()})


def _thinned(strip: Strip) -> tuple[np.ndarray, np.ndarray]:
    """(pixels, bands): a thousand or so spectra on the host, and the weights of a mean over those present."""
    xp, (rows, cols, bands) = namespace(strip.values), strip.values.shape
    pixels = xp.reshape(strip.values, (rows * cols, bands))
    step = rows * cols // MOMENT_PIXELS + 1
    # A step that shared a factor with the width would see only some columns.
    step += next(more for more in range(cols) if math.gcd(step + more, cols) == 1)
    values = to_host_float64(pixels[::step, :])
    if strip.missing is None:
        return values, np.full((len(values), 1), 1 / len(values))
    # A band that is missing in all of them has its centre there.
    present = np.where(to_host(xp.reshape(strip.missing, pixels.shape)[::step, :]), 1e-12, 1)
    return values, present / present.sum(axis=0)


def _in_standard_units(spectra: np.ndarray | None, units: Units) -> np.ndarray | None:
    """Those of the spectra that any usable band sees."""
    if spectra is None:
        return None
    spectra = spectra[:, units.bands] / units.scale
    return spectra[spectra.any(axis=1)] if spectra.any() else None


def _known_noise(terms: np.ndarray, values: np.ndarray, weights: np.ndarray, units: Units) -> np.ndarray:
    """The root mean square of |a √(b + L) + c| over each band's values L, in standard units."""
    a, b, c = terms[:, units.bands]
    # Held near the bulk, so that hot values do not speak for a band.
    levels = units.offset + units.scale * values.clip(-HIGHEST_LEVEL, HIGHEST_LEVEL)
    sigma = np.sqrt((weights * (a * np.sqrt(np.maximum(b + levels, 0)) + c) ** 2).sum(axis=0))
    if (lacking := units.bands[~(np.isfinite(sigma) & (sigma > 0))]).size:
        raise ValueError(
            f"noise gives no level above 0 for band {lacking[0]}: give one, or list it in bad_bands"
        )
    return sigma / units.scale
