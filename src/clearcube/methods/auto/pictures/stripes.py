"""Stripes in a picture: an offset for each column or row, independent of its neighbours'."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from clearcube.engine.arrays import Array, asarray_like, bounded, namespace
from clearcube.methods.auto.pictures import constants as c
from clearcube.methods.auto.prior.patches import mirrored


@dataclass(frozen=True)
class LineOffsets:
    """The stripes that run along one axis."""

    axis: int
    size: np.ndarray
    """The offsets' standard deviation in each band; 0 in a band without stripes."""
    reach: int
    """How many lines on each side an offset is measured against."""

    @classmethod
    def learn(cls, tiles: np.ndarray, axis: int) -> "LineOffsets | None":
        """From (tiles, rows, cols, bands). Both halves of the lines must show the same jagged steps."""
        tiles = tiles.swapaxes(1, 1 + axis)
        if min(tiles.shape[1:3]) < c.SHORTEST_LINE:
            return None
        halves = np.array([[typical_steps(half) for half in np.array_split(tile, 2)] for tile in tiles])[
            :, :, 0
        ]
        halves -= np.median(halves, axis=2, keepdims=True)
        # Clipped, so that a few drawn lines or edges are no evidence.
        spread = stats.median_abs_deviation(halves, axis=(0, 1, 2), scale="normal") + c.NOISE_FLOOR
        first, second = np.moveaxis(np.clip(halves / spread, -2.5, 2.5), 1, 0)
        jagged = -np.mean(first[:, 1:] * second[:, :-1] + first[:, :-1] * second[:, 1:], axis=(0, 1)) / 2
        striped = jagged > max(c.STRIPE_CORRELATION, 4 / np.sqrt(2 * first[..., 0].size))
        if not striped.any():
            return None
        size = spread * np.sqrt(np.abs(jagged))
        across = np.abs(np.diff(tiles, axis=2) - halves.mean(axis=1, keepdims=True)).mean(axis=(0, 1, 2))
        along = np.abs(np.diff(tiles, axis=1)).mean(axis=(0, 1, 2))
        isotropic = np.maximum(across, along) <= c.STRIPE_ISOTROPY * np.minimum(across, along)
        striped &= isotropic & (size > c.FAINTEST_STRIPES * along)
        if not striped.any():
            return None
        # The reach at which the stripes left in a local mean equal the error that summed steps gather.
        error = np.mean((first - second) ** 2, axis=(0, 1)) / 4
        reach = np.sqrt(3 * jagged[striped].mean() / (error[striped].mean() + c.NOISE_FLOOR))
        return cls(axis, striped * size, int(np.clip(round(reach), 1, c.STRIPE_REACH)))

    def steps(self, values: Array) -> Array:
        """(1, lines - 1, bands): the typical step from each line to the next."""
        return typical_steps(self._upright(values))

    def offsets(self, steps: Array) -> Array:
        """Each line's level less the local mean of levels, in a shape that broadcasts to the picture."""
        xp, size = namespace(steps), asarray_like(steps, self.size)
        # A step far beyond the stripes' is an edge of the scene.
        steps = steps * bounded(2 - xp.abs(steps) / (4 * size + c.NOISE_FLOOR), 0, 1) * xp.sign(size)
        levels = xp.cumulative_sum(steps, axis=1, include_initial=True)
        framed, lines = mirrored(levels, 0, self.reach), levels.shape[1]
        local = sum(framed[:, i : i + lines, :] for i in range(2 * self.reach + 1)) / (2 * self.reach + 1)
        return self._upright(levels - local)

    def _upright(self, values: Array) -> Array:
        return namespace(values).permute_dims(values, (self.axis, 1 - self.axis, 2))


def typical_steps(values: Array) -> Array:
    """The interquartile mean, down the rows, of the steps between columns. A median would be rounded."""
    xp, rows = namespace(values), values.shape[0]
    ordered = xp.sort(xp.diff(values, axis=1), axis=0, stable=False)
    return xp.mean(ordered[rows // 4 : rows - rows // 4, ...], axis=0, keepdims=True)
