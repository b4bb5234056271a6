"""An array or an opened file, read strip by strip, for the metrics and the simulator."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from array_api_compat import is_dask_array

from clearcube.engine.arrays import Array, to_host, union_masks
from clearcube.engine.fill import customary_fill
from clearcube.engine.layout import SHORTEST_STRIP, STRIP_VALUES
from clearcube.engine.missing import MissingRule
from clearcube.engine.threads import blocks, parallel_map
from clearcube.execution.scene import InputStrip, Scene
from clearcube.inputs.describe import describe


@dataclass(frozen=True)
class Ranges:
    """The lowest and highest value of each band; infinite where a band has none."""

    low: np.ndarray
    high: np.ndarray

    @property
    def scene(self) -> np.ndarray:
        """True for the bands that vary; in a flat cube, for all that hold a value."""
        varying = self.low < self.high
        return varying if varying.any() else self.low == self.high

    @property
    def limits(self) -> tuple[float, float]:
        """The scene's full scale: its range, widened to take in 0. A flat scene takes in 1 too."""
        low, high = float(self.low[self.scene].min()), float(self.high[self.scene].max())
        return min(low, 0.0), max(high, 0.0 if low < high else 1.0)


class Source:
    """Gives (rows, cols, bands) strips in floating point, with NaN for every missing value.

    Missing is as in `MissingRule`, with bad bands too. Zeros count, or a blank estimate would score well.
    """

    def __init__(self, cube: Array, mask: Array | None = None) -> None:
        self.scene, self.frame = describe(cube, mask)
        self.shape = self.scene.shape
        if 0 in self.shape:
            raise ValueError(f"the cube is empty: its shape is {self.shape}")
        self.dtype = np.result_type(to_host(self.scene.empty), np.float32)

    def strips(self, multiple: int = 1) -> Iterator[slice]:
        """Cuts of the rows that bound the memory; each starts at a multiple of `multiple`."""
        rows, cols, bands = self.shape
        height = -(-max(SHORTEST_STRIP, STRIP_VALUES // (cols * bands)) // multiple) * multiple
        return (slice(start, min(start + height, rows)) for start in range(0, rows, height))

    def stored(self, rows: slice) -> np.ndarray:
        """Those rows as they are stored."""
        return stored_rows(self.scene, rows).stored

    def read(self, rows: slice = slice(None)) -> np.ndarray:
        """Those rows. They may be a view of the caller's array, so they are not to be written to."""
        return floats(self.scene, rows)

    @cached_property
    def ranges(self) -> Ranges:
        """Each band's range, from one pass over the cube."""
        found = []
        for rows in self.strips():
            strip = self.read(rows)
            found += parallel_map(_extremes, [strip[block] for block in blocks(strip)])
        lows, highs = np.array(found, dtype=np.float64).swapaxes(0, 1)
        ranges = Ranges(lows.min(axis=0), highs.max(axis=0))
        if not ranges.scene.any():
            raise ValueError("every value of the cube is missing")
        return ranges


def stored_rows(scene: Scene, rows: slice) -> InputStrip:
    """Rows of any scene, computed and on the host."""
    strip = scene.read(rows)
    if is_dask_array(strip.stored):
        strip = InputStrip(np.asarray(strip.stored), None if strip.mask is None else np.asarray(strip.mask))
    return strip.on("cpu")


def floats(scene: Scene, rows: slice) -> np.ndarray:
    """Rows in floating point, with NaN where a value is missing or in a bad band."""
    strip = stored_rows(scene, rows)
    values = strip.stored.astype(np.result_type(strip.stored, np.float32), copy=False)
    missing = MissingRule(scene.nodata, customary_fill(strip.stored)).find(strip.stored, strip.mask)
    if scene.bad_bands:
        missing = union_masks(missing, np.isin(np.arange(scene.shape[2]), scene.bad_bands))
    return values if missing is None else np.where(missing, np.nan, values)


def _extremes(block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return (
        np.fmin.reduce(block, axis=(0, 1), initial=np.inf),
        np.fmax.reduce(block, axis=(0, 1), initial=-np.inf),
    )


def fill_from_nearest(band: np.ndarray) -> np.ndarray:
    """`band` with each NaN replaced by the nearest value; zeros if it has none."""
    missing = np.isnan(band)
    if missing.all() or not missing.any():
        return np.nan_to_num(band)
    from scipy.ndimage import distance_transform_edt

    return band[tuple(distance_transform_edt(missing, return_distances=False, return_indices=True))]
