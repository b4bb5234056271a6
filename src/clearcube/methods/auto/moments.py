"""Band-by-band moments of a cube, which add over blocks and strips."""

from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from clearcube.engine.arrays import Array, namespace, to_host_float64
from clearcube.engine.threads import add, even_slices, parallel_map

# A product of blocks this large runs at full speed.
BLOCK_VALUES = 1 << 18
SHORTEST_LINE = 12


class Scatter(NamedTuple):
    """The count, sum and sum of outer products of some spectra."""

    number: float
    first: np.ndarray
    second: np.ndarray

    @classmethod
    def of(cls, spectra: Array, present: Array | None, *, precise: bool = True) -> "Scatter":
        """Of (..., bands) spectra, each counted `present` times: (..., 1) of 0 or 1, or None for all."""
        xp = namespace(spectra)
        table = xp.reshape(spectra if present is None else spectra * present, (-1, spectra.shape[-1]))
        table = xp.astype(table, xp.float64) if precise else table
        number = table.shape[0] if present is None else float(xp.sum(present))
        return cls(
            number, to_host_float64(xp.ones_like(table[:, 0]) @ table), to_host_float64(table.T @ table)
        )

    @property
    def mean(self) -> np.ndarray:
        return self.first / max(self.number, 1)

    @property
    def covariance(self) -> np.ndarray:
        return self.second / max(self.number, 1) - np.outer(self.mean, self.mean)


class Moments(NamedTuple):
    """Scatter of pixels, and of sums of 2 × 2 pixels, which favour the scene over white noise."""

    pixels: Scatter
    coarse: Scatter


def measure_moments(cube: Array, present: Array | None) -> Moments:
    """The moments of the pixels of `cube` where `present`, (rows, cols, 1), is 1."""

    def of_rows(rows: slice, precise: bool) -> Moments:
        part, there = cube[rows, ...], None if present is None else present[rows, ...]
        return Moments(
            Scatter.of(part, there, precise=precise), quad_scatter(part, there, sign=1, precise=precise)
        )

    pairs = (cube.shape[0] + 1) // 2
    cuts = even_slices(pairs, min(pairs, 2 * -(-cube.size // (2 * BLOCK_VALUES))))
    rows = [slice(2 * cut.start, min(2 * cut.stop, cube.shape[0])) for cut in cuts]
    moments = reduce(add, parallel_map(partial(of_rows, precise=False), rows))
    if _resolves_noise(moments.pixels):
        return moments
    return reduce(add, parallel_map(partial(of_rows, precise=True), rows))


def _resolves_noise(scatter: Scatter) -> bool:
    """Whether every band's own part is well above the rounding of a float32 product."""
    try:
        own = np.diag(np.linalg.cholesky(scatter.second)) ** 2
    except np.linalg.LinAlgError:
        return False
    return bool((own > 2e-5 * np.diag(scatter.second)).all())


def within_lines(cube: Array, present: Array | None, pixels: Scatter) -> np.ndarray:
    """The covariance of `pixels`, the scatter of `cube`, without the means of its columns and rows."""
    xp, (rows, cols, _) = namespace(cube), cube.shape
    covariance = pixels.covariance
    if min(rows, cols) < SHORTEST_LINE or pixels.number < 4 * (rows + cols):
        return covariance
    cube = cube if present is None else cube * present

    def between(axis: int) -> np.ndarray:
        sums = to_host_float64(xp.sum(cube, axis=axis, dtype=xp.float64))
        number = (
            np.full((1, 1), cube.shape[axis])
            if present is None
            else to_host_float64(xp.sum(present, axis=axis))
        )
        deviations = (sums - number * pixels.mean) / np.sqrt(np.maximum(number, 1))
        return deviations.T @ deviations

    # With gaps, rows and columns overlap in what they explain, so they are not both taken out in full.
    overlap = 1 if present is None else 0.5
    explained = overlap * sum(parallel_map(between, (0, 1)))
    return (covariance * pixels.number - explained) / (pixels.number - overlap * (rows + cols))


def quad_scatter(cube: Array, present: Array | None, *, sign: int, precise: bool = True) -> Scatter:
    """Scatter of 2 × 2 sums, or with `sign` -1 of checkerboard differences; white noise keeps its level."""
    a, b, c, d = _corners(cube)
    whole = None if present is None else reduce(lambda left, right: left * right, _corners(present))
    return Scatter.of((a + d + (b + c) if sign > 0 else a + d - (b + c)) * 0.5, whole, precise=precise)


def _corners(image: Array) -> list[Array]:
    rows, cols = image.shape[0] // 2 * 2, image.shape[1] // 2 * 2
    image = image[:rows, :cols, :]
    return [image[min(i, rows) :: 2, min(j, cols) :: 2, :] for i in (0, 1) for j in (0, 1)]
