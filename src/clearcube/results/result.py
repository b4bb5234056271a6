"""What `denoise` returns."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from array_api_compat import is_dask_array

from clearcube.engine.arrays import Array, asarray_like, namespace, to_host
from clearcube.execution.jobs import job_for
from clearcube.execution.scene import Scene
from clearcube.execution.steps import Steps
from clearcube.inputs.frame import Frame
from clearcube.results.fitted import Fitted
from clearcube.results.residuals import band_correlation, residual
from clearcube.results.verdict import Lattice, Verdict, judge, sample_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# A correlation is measured on about this many pixels, which leaves it an error near 0.005.
CORRELATION_PIXELS = 40_000


class Factors(NamedTuple):
    """The unfolded scene over the denoised bands is `offset + left @ right.T`, in the input's units."""

    left: Array
    """(pixels, rank); for a picture, (rows, rank)."""
    right: np.ndarray
    """(bands, rank); for a picture, (cols × bands, rank)."""
    offset: np.ndarray


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Result(Fitted):
    """A denoised cube, and what was found and done on the way. Arrays have the form of the input."""

    cube: Array
    """The denoised values: floating point, in the input's shape and units, unclipped."""
    replaced: Array
    """True where a value was judged a fault (impulse, dead or stuck) and rebuilt from the rest."""
    saturated: Array
    """True where a value sat at the sensor's ceiling; `cube` is never darker there."""
    coefficients: Array | None = field(repr=False)
    scene: Scene = field(repr=False)
    frame: Frame = field(repr=False)
    work: Steps = field(repr=False)

    def __repr__(self) -> str:
        if is_dask_array(self.scene.values):
            return f"Result(shape={self.cube.shape}, lazy)"
        found = f"method={self.method!r}, rank={self.rank}, converged={self.converged}"
        return f"Result(shape={self.cube.shape}, {found}, median noise={np.median(self.noise):.3g})"

    @property
    def original(self) -> Any:
        """The input itself, not a copy."""
        return self.frame.original

    @property
    def residual(self) -> Array:
        """What was removed: the input minus `cube`, and 0 where a value is missing or passed through."""
        return self.frame.measurement(residual(self.scene.values[...], self.frame.inward(self.cube)))

    @cached_property
    def uncertainty(self) -> Array:
        """The standard deviation of each value's error, in the input's units; NaN where it was not denoised.

        It is computed from the input on first use.
        """
        return self.frame.outward(self._extra("uncertainty"))

    @cached_property
    def component_images(self) -> Array:
        """(rows, cols, rank): the denoised components in units of the noise. Computed on first use."""
        return self._extra("components")

    def _extra(self, name: str) -> Array:
        return job_for(self.scene, replace(self.work, extras=(name,))).collect(self.plans, [name])[name]

    @cached_property
    def verdict(self) -> Verdict:
        """Whether what was removed looks like noise. It is measured on first use."""
        lattice = Lattice.over(self.scene.shape)
        results = (self.frame.inward(array) for array in (self.cube, self.replaced, self.saturated))
        parts = [_at(array, lattice) for array in (self.scene.values, *results, *self.scene.masks)]
        if is_dask_array(parts[1]):
            import dask

            # Together, so that the scene is denoised once for all of them.
            parts = dask.compute(*parts)
        before, after, *masks = map(to_host, parts)
        missing = self.missing_rule.find(before.astype(after.dtype))
        return judge(
            self,
            lattice,
            sample_of(before, after, [mask.astype(bool) for mask in (*masks, missing) if mask is not None]),
        )

    def facts(self) -> dict[str, str]:
        return self.verdict.facts() | super().facts()

    @property
    def factors(self) -> Factors | None:
        """The factors, if the method's result is their product. A lazy result keeps none."""
        if self.coefficients is None or self.model.basis is None:
            return None
        basis, units = self.model.basis, self.plan.units
        scale, offset = (np.resize(per_band, len(basis)) for per_band in (units.scale, units.offset))
        left = namespace(self.coefficients).reshape(self.coefficients, (-1, basis.shape[1]))
        return Factors(left, basis * scale[:, None], offset + scale * self.model.centre)

    @property
    def noise_correlation(self) -> np.ndarray:
        """(bands, bands): the correlation of the residual between bands; NaN where one passed through."""
        rows, cols, _ = self.scene.shape
        step = math.ceil(math.sqrt(rows * cols / CORRELATION_PIXELS))
        return band_correlation(residual(*self._look(np.s_[::step, ::step, :])))

    def plot(self, band: int | None = None, pixel: tuple[int, int] | None = None) -> Figure:
        """Draw a band before and after, its residual, a pixel's spectrum, the noise and its correlation.

        By default, the band with the most noise for its contrast, and the (row, col) in the middle.
        """
        from clearcube.results import figures

        rows, cols, bands = self.scene.shape
        band = self.noisiest_band if band is None else band
        row, col = pixel or (rows // 2, cols // 2)
        if not (0 <= band < bands and 0 <= row < rows and 0 <= col < cols):
            raise ValueError(f"band {band}, pixel {row, col} lies outside a cube of {self.scene.shape}")
        return figures.overview(
            self._visible(*np.s_[:, :, band : band + 1]),
            self._visible(*np.s_[row : row + 1, col : col + 1, :]),
            self.noise,
            self.noise_correlation,
            band=band,
            pixel=(row, col),
        )

    def plot_noise_correlation(self) -> Figure:
        """Draw `noise_correlation` as a heat map."""
        from clearcube.results import figures

        return figures.heat_map(self.noise_correlation)

    def _look(self, index: tuple[slice, ...]) -> tuple[np.ndarray, np.ndarray]:
        """A part of the input and of `cube`, in (rows, cols, bands) order, on the host."""
        return _on_host(self.scene.values[index]), _on_host(self.frame.inward(self.cube)[index])

    def _visible(self, rows: slice, cols: slice, bands: slice) -> np.ndarray:
        """The two parts of `_look` stacked, with NaN where a value is missing."""
        before, after = self._look((rows, cols, bands))
        mask = self.scene.read(rows).part(cols=cols, bands=bands).mask if self.scene.masks else None
        missing = self.missing_rule.find(before.astype(after.dtype), None if mask is None else _on_host(mask))
        return np.where(False if missing is None else missing, np.nan, np.array([before, after], np.float64))


def _at(array: Any, lattice: Lattice) -> Array:
    """The lattice's pixels of an array of any library, or of an image that is read by rows."""
    if isinstance(array, np.ndarray):
        return array[np.ix_(lattice.rows, lattice.cols)]
    rows = [array[row : row + 1, ...] for row in lattice.rows.tolist()]
    xp, cols = (
        namespace(rows[0]),
        lattice.cols if is_dask_array(array) else asarray_like(rows[0], lattice.cols),
    )
    return xp.concat([xp.take(row, cols, axis=1) for row in rows])


def _on_host(array: Array) -> np.ndarray:
    return to_host(array.compute() if is_dask_array(array) else array)
