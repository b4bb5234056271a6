"""Stripes in a picture: independent offsets on every column or row, or large ones on a lone few."""

from dataclasses import dataclass

import numpy as np

from clearcube.engine.arrays import Array, asarray_like, bounded, namespace
from clearcube.linalg.medians import robust_spread
from clearcube.methods.auto.pictures import constants as c
from clearcube.methods.auto.prior.patches import mirrored


@dataclass(frozen=True)
class LineOffsets:
    """The stripes that run along one axis."""

    axis: int
    size: np.ndarray
    """The standard deviation of the offsets that every line has; 0 in a band without them."""
    reach: int
    """How many lines on each side such an offset is measured against."""
    lone: np.ndarray
    """The offset from which a line is a lone stripe; infinite in a band without any."""

    @classmethod
    def learn(cls, tiles: np.ndarray, axis: int) -> LineOffsets | None:
        """From (tiles, rows, cols, bands). All parts of the lines must show the same jagged steps."""
        tiles = tiles.swapaxes(1, 1 + axis)
        if min(tiles.shape[1:3]) < c.SHORTEST_LINE:
            return None
        quarters = np.array([[typical_steps(part)[0] for part in np.array_split(tile, 4)] for tile in tiles])
        steps = quarters.mean(axis=1)
        across = np.abs(np.diff(tiles, axis=2) - steps[:, None]).mean(axis=(0, 1, 2))
        along = np.abs(np.diff(tiles, axis=1)).mean(axis=(0, 1, 2))
        isotropic = np.maximum(across, along) <= c.STRIPE_ISOTROPY * np.minimum(across, along)
        faintest = np.where(isotropic, c.FAINTEST_STRIPES * along, np.inf)

        lone = _lone_limit(quarters, faintest)
        quarters -= np.diff(_lone_offsets(steps, lone), axis=1)[:, None]
        halves = (quarters[:, ::2] + quarters[:, 1::2]) / 2
        halves -= np.median(halves, axis=2, keepdims=True)
        # Clipped, so that a few drawn lines or edges are no evidence.
        spread = _deviation(halves) + c.NOISE_FLOOR
        first, second = np.moveaxis(np.clip(halves / spread, -2.5, 2.5), 1, 0)
        jagged = -np.mean(first[:, 1:] * second[:, :-1] + first[:, :-1] * second[:, 1:], axis=(0, 1)) / 2
        size = spread * np.sqrt(np.abs(jagged))
        chance = c.STRIPE_SIGMAS / np.sqrt(2 * steps[..., 0].size)
        alone, together = np.maximum(chance / np.sqrt([1, size.size]), c.STRIPE_CORRELATION)
        striped = (jagged > (alone / 2 if jagged.mean() > together else alone)) & (size > faintest)
        if not striped.any():
            return cls(axis, 0 * size, 0, lone) if np.isfinite(lone).any() else None
        # The scene's own lines are in both halves too, but their steps are not jagged.
        scene = np.mean(first * second, axis=(0, 1)) - 2 * jagged - chance
        error = np.mean((first - second) ** 2, axis=(0, 1)) / 4 + scene.clip(0)
        # The reach at which the stripes left in a local mean equal the error that summed steps gather.
        reach = np.sqrt(3 * jagged[striped].mean() / (error[striped].mean() + c.NOISE_FLOOR))
        return cls(axis, striped * size, int(np.clip(round(reach), 1, c.STRIPE_REACH)), lone)

    def steps(self, values: Array) -> Array:
        """(1, lines - 1, bands): the typical step from each line to the next."""
        return typical_steps(self._upright(values))

    def offsets(self, steps: Array) -> Array:
        """Each line's level less that of the lines around, in a shape that broadcasts to the picture."""
        xp, size, lone = namespace(steps), asarray_like(steps, self.size), _lone_offsets(steps, self.lone)
        steps = steps - xp.diff(lone, axis=1)
        # A step far beyond the stripes' is an edge of the scene.
        steps = steps * bounded(2 - xp.abs(steps) / (4 * size + c.NOISE_FLOOR), 0, 1) * xp.sign(size)
        levels = _nearby_levels(steps, self.reach)
        return self._upright(lone + levels[self.reach, ...] - xp.mean(levels, axis=0))

    def _upright(self, values: Array) -> Array:
        return namespace(values).permute_dims(values, (self.axis, 1 - self.axis, 2))


def typical_steps(values: Array) -> Array:
    """The interquartile mean, down the rows, of the steps between columns. A median would be rounded."""
    xp, rows = namespace(values), values.shape[0]
    ordered = xp.sort(xp.diff(values, axis=1), axis=0, stable=False)
    return xp.mean(ordered[rows // 4 : rows - rows // 4, ...], axis=0, keepdims=True)


def _nearby_levels(steps: Array, reach: int) -> Array:
    """(2 reach + 1, tiles, lines, bands): the summed steps of the lines around each."""
    xp = namespace(steps)
    framed = mirrored(xp.cumulative_sum(steps, axis=1, include_initial=True), 0, reach)
    return xp.stack([framed[:, i : i + steps.shape[1] + 1, :] for i in range(2 * reach + 1)])


def _lone_offsets(steps: Array, limit: np.ndarray) -> Array:
    """Each line's level less the median level around it, where that is beyond the limit."""
    xp, levels = namespace(steps), _nearby_levels(steps, c.LONE_REACH)
    offsets = levels[c.LONE_REACH, ...] - xp.sort(levels, axis=0)[c.LONE_REACH, ...]
    return xp.where(xp.abs(offsets) > asarray_like(steps, limit), offsets, 0.0)


def _lone_limit(quarters: np.ndarray, faintest: np.ndarray) -> np.ndarray:
    """From the (tiles, 4, lines - 1, bands) steps in the quarters of the lines."""
    steps = quarters.mean(axis=1)
    usual = _deviation(steps)
    # Most steps of a drawing are zero.
    limit = np.where(usual > c.NOISE_FLOOR, np.maximum(c.LONE_SIGMAS * usual, faintest), np.inf)
    whole = _lone_offsets(steps, limit)
    parts = np.array([_lone_offsets(quarters[:, i], 0 * usual) for i in range(4)])
    signs = np.sign(whole) * np.all(parts * whole > c.LONE_AGREEMENT * whole**2, axis=0)
    levels = _nearby_levels(steps, c.LONE_REACH)
    signs *= np.abs(levels - np.median(levels, axis=0)).sum(axis=0) < (1 + c.LONE_SPILL) * np.abs(whole)
    counts = [np.any(signs == sign, axis=2).sum() for sign in (-1, 1)]
    evident = min(counts) > 0 and sum(counts) >= max(c.FEWEST_LONE, c.LONE_SHARE * signs[..., 0].size)
    return np.where(evident & signs.any(axis=(0, 1)), limit, np.inf)


def _deviation(values: np.ndarray) -> np.ndarray:
    """Each band's robust standard deviation."""
    table = values.reshape(-1, values.shape[-1])
    return robust_spread(table - np.median(table, axis=0), axis=0)
