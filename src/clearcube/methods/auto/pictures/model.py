"""The fitted model of a picture, and how it is applied to a strip."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from clearcube.engine.arrays import Array, asarray_like, band_matmul, namespace, to_host_float64
from clearcube.engine.contract import Model, Restored, Strip, Wanted
from clearcube.methods.auto.keep import KeptSpectra
from clearcube.methods.auto.pictures import constants as c
from clearcube.methods.auto.pictures.faults import Faults
from clearcube.methods.auto.pictures.noise import LevelCurve
from clearcube.methods.auto.pictures.pyramid import Pyramid
from clearcube.methods.auto.pictures.stripes import LineOffsets
from clearcube.methods.auto.prior.patches import cover, mirrored, window_sums


class ColumnSteps(NamedTuple):
    """The typical steps between columns times the rows that gave them, and those rows."""

    total: np.ndarray
    rows: int


@dataclass(frozen=True, kw_only=True)
class PictureModel(Model):
    """Faults, stripes and coloured noise, in a scene that only its patches describe."""

    faults: Faults
    stripes: tuple[LineOffsets, ...]
    column_steps: np.ndarray | None = None
    """Those of the whole scene, once it has been surveyed."""
    curve: LevelCurve
    pyramid: Pyramid | None
    """None if the picture shows no noise."""
    brightest: np.ndarray
    projector: np.ndarray
    """(bands, rank): from centred values to components in units of the noise."""
    precision: np.ndarray
    """The inverse covariance of the measured pixels, which a matched filter uses."""
    left: np.ndarray
    """The root mean square error expected in each denoised band."""

    def apply(self, strip: Strip, wanted: Wanted) -> Restored:
        xp, given = namespace(strip.values), strip.values
        values, replaced = self.faults.repair(given, strip.missing)
        flat, filled = flat_areas(given), values
        for stripes in self.stripes:
            surveyed = self.column_steps if stripes.axis == 0 else None
            if surveyed is not None or min(values.shape[:2]) >= c.SHORTEST_LINE:
                values = values - stripes.offsets(
                    stripes.steps(values) if surveyed is None else asarray_like(values, surveyed)
                )

        level = noise_level(values, self.curve)
        if self.pyramid is None:
            noise, variance = xp.zeros_like(values), xp.full_like(values, xp.nan)
        else:
            noise, variance = self.pyramid.noise_in(values, level, strip.start, wanted.uncertainty)
        components = None
        if wanted.components or self.rank < given.shape[2]:
            centred = values - noise - asarray_like(values, np.asarray(self.centre))
            components = band_matmul(centred, self.projector)
            if self.basis is not None and self.rank < given.shape[2]:
                noise += centred - band_matmul(components, self.basis.T)

        strength = wanted.strength * ("denoise" in wanted.steps)
        noise *= -strength
        noise += values if "destripe" in wanted.steps else filled
        if wanted.keep is not None:
            kept = KeptSpectra.of(wanted.keep, self.precision)
            noise += kept.signal(filled - noise)
        if replaced is not None and "repair" not in wanted.steps:
            flat, replaced = flat | replaced, None
        uncertainty = None
        if wanted.uncertainty:
            measured = (level[..., None] * asarray_like(values, self.noise)) ** 2
            variance = variance + (1 - strength) ** 2 * xp.abs(measured - variance)
            if wanted.keep is not None:
                passing = asarray_like(values, kept.variance(np.diag(self.noise**2)))
                variance += (strength * level[..., None]) ** 2 * passing
            if replaced is not None:
                variance = xp.where(replaced, variance + asarray_like(values, self.faults.own), variance)
            uncertainty = xp.sqrt(variance)
        return Restored(
            xp.where(flat, given, noise),
            replaced=replaced,
            saturated=None if self.pyramid is None else flat & (given >= asarray_like(given, self.brightest)),
            coefficients=components if self.rank < given.shape[2] else None,
            uncertainty=uncertainty,
            components=components if wanted.components else None,
        )

    @property
    def error(self) -> np.ndarray:
        return self.left

    def density(self, residual: np.ndarray, band: int) -> np.ndarray:
        sigma = self.noise[band] + c.NOISE_FLOOR
        return np.exp(-((residual / sigma) ** 2) / 2) / (np.sqrt(2 * np.pi) * sigma)

    @property
    def needs_survey(self) -> bool:
        return any(stripes.axis == 0 for stripes in self.stripes)

    def survey(self, strip: Strip) -> Any:
        if not self.needs_survey:
            return 0
        rows, values = strip.values.shape[0], self.faults.repair(strip.values, strip.missing)[0]
        return ColumnSteps(rows * to_host_float64(self.stripes[0].steps(values)), rows)

    def adapted(self, statistics: Any) -> PictureModel:
        return replace(self, column_steps=statistics.total / statistics.rows) if self.needs_survey else self

    def frozen(self) -> PictureModel:
        return replace(self, column_steps=None)


def noise_level(values: Array, curve: LevelCurve) -> Array:
    """(rows, cols), from the brightness of the 5 × 5 pixels around each."""
    brightness = band_matmul(values, np.full((values.shape[2], 1), 1 / (25 * values.shape[2])))
    return curve.at(window_sums(mirrored(brightness, 2, 2), 5, 5)[..., 0])


def flat_areas(values: Array, side: int = c.FLAT_SIDE) -> Array:
    """(rows, cols, 1): the pixels in squares of one colour, such as frames, paper and blown highlights."""
    xp, framed = namespace(values), mirrored(values, side // 2, side // 2)
    corner = framed[:-1, :-1, :]
    differs = (corner != framed[1:, :-1, :]) | (corner != framed[:-1, 1:, :]) | (corner != framed[1:, 1:, :])
    rough = sum(xp.astype(differs[..., band : band + 1], xp.int8) for band in range(values.shape[2])) != 0
    smooth = xp.astype(window_sums(xp.astype(rough, xp.int8), side - 1, side - 1) == 0, xp.int8)
    return cover(smooth, side, side)[side // 2 : -(side // 2), side // 2 : -(side // 2), :] > 0
