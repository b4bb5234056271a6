"""Find impulses and dead lines in a picture, and fill them and its gaps from the values around."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from clearcube.engine.arrays import Array, asarray_like, band_matmul, namespace
from clearcube.engine.reductions import band_count
from clearcube.methods.auto.pictures import constants as c
from clearcube.methods.auto.prior.patches import mirrored, window_sums


@dataclass(frozen=True)
class Faults:
    """What a picture has shown evidence of, and how its bands predict each other."""

    detail: np.ndarray
    """Each band's share in the fine detail that all bands have."""
    own: np.ndarray
    """The variance of each band's own fine detail."""
    mean: np.ndarray
    precision: np.ndarray | None
    """Of the spectra that have no gap."""
    impulses: bool = False
    stuck: np.ndarray | None = None
    """(2, bands): the two values that the impulses have, if they are salt and pepper."""
    dead: np.ndarray | None = None
    """Each band's value on a dead line; NaN if it has none."""

    @classmethod
    def learn(cls, values: np.ndarray, missing: np.ndarray, tile_rows: int) -> Faults:
        """From (rows, cols, bands), a stack of tiles."""
        low, high = _neighbour_range(values)
        usual = np.median((high - low)[::3, ::3], axis=(0, 1))
        reach = c.FAR_SPECK * (high - low) + usual + c.LEAST_SPECK
        # Beside a gap, a line's own neighbours may be the ones that are missing.
        seen = ~ndimage.maximum_filter(missing, (3, 3, 1))
        far = [side & seen for side in (values < low - reach, values > high + reach)]
        least = max(c.FEWEST_SPECKS, c.SPECK_SHARE * np.sum(seen))
        impulses = all(side.sum() >= least and side.any(axis=2).sum() >= c.FEWEST_SPECKS for side in far)
        ends = np.array(
            [[_commonest(values[..., b][side[..., b]]) for b in range(usual.size)] for side in far]
        )
        stuck = all(
            np.sum(side & (values == end)) > c.STUCK_SHARE * side.sum()
            for side, end in zip(far, ends, strict=True)
        )

        lowest = np.min(values, axis=(0, 1), where=~missing, initial=np.inf)
        tiles = values.reshape(-1, tile_rows, *values.shape[1:])
        dead = np.full_like(lowest, np.nan)
        for level in (_constant_level(np.where(missing, np.nan, values).reshape(tiles.shape)), lowest):
            if np.isfinite(level).any():
                found = np.any([_dead_lines(tile, level).any(axis=(0, 1)) for tile in tiles], axis=0)
                dead[found] = level[found]

        detail = (np.clip(values, low, high) - (low + high) / 2)[~missing.any(axis=2)][::3]
        covariance = detail.T @ detail / max(len(detail), 1)
        strength, directions = np.linalg.eigh(covariance)
        shared = directions[:, -1] * np.sqrt(max(strength[-1] - strength[-min(2, usual.size)], 0))
        own = np.maximum(np.diag(covariance) - shared**2, 0.01 * shared**2) + c.NOISE_FLOOR**2
        whole = values[~missing.any(axis=2)]
        return cls(
            shared,
            own,
            whole.sum(axis=0, dtype=np.float64) / max(len(whole), 1),
            _precision(whole),
            bool(impulses),
            ends if impulses and stuck else None,
            dead if np.isfinite(dead).any() else None,
        )

    @property
    def halo(self) -> int:
        return 3 * c.REPAIR_ROUNDS + 1 if self.impulses else c.REPAIR_ROUNDS + 1

    def repair(self, values: Array, missing: Array | None) -> tuple[Array, Array | None]:
        """The values with faults and gaps filled, and where the faults were; None if there can be none."""
        xp, faulty = namespace(values), self.impulses or self.dead is not None
        if missing is None and not faulty:
            return values, None
        known = xp.zeros_like(values, dtype=xp.bool) if missing is None else missing
        if self.dead is not None:
            known = known | _dead_lines(values, self.dead)
        bad = known | self._specks(values, values) if self.impulses else known
        filled = xp.where(bad, _local_mean(values, ~bad, 1), values)
        for _ in range(c.REPAIR_ROUNDS):
            error = self._prediction_error(values, filled, bad)
            if self.stuck is not None:
                bad = bad | self._specks(values, filled)
            elif self.impulses:
                bad = known | (
                    xp.abs(error) > c.IMPULSE_SIGMAS * _local_mean(xp.abs(error), ~bad, 2) + c.NOISE_FLOOR
                )
                bad = known | (bad & ~_objects(bad & ~known))
            filled = xp.where(bad, values - error, values)
        return self._reconciled(filled, bad), bad if faulty else None

    def _reconciled(self, filled: Array, bad: Array) -> Array:
        """Draw filled values toward what the pixel's other bands predict, by conjugate gradients.

        A fill that breaks the bands' relations by more than the noise does would be measured as noise.
        """
        if self.precision is None:
            return filled
        xp, free = namespace(filled), namespace(filled).astype(bad, filled.dtype)
        system = self.precision + np.diag(1 / (self.own + self.detail**2))
        step = slope = -free * band_matmul(filled - asarray_like(filled, self.mean), self.precision)
        power = xp.vecdot(slope, slope)[..., None] + c.NOISE_FLOOR**2
        for _ in range(c.FILL_STEPS):
            bent = free * band_matmul(step, system)
            length = power / (xp.vecdot(step, bent)[..., None] + power * c.NOISE_FLOOR)
            filled, slope = filled + length * step, slope - length * bent
            before, power = power, xp.vecdot(slope, slope)[..., None] + c.NOISE_FLOOR**2
            step = slope + power / before * step
        return filled

    def _specks(self, values: Array, filled: Array) -> Array:
        low, high = _neighbour_range(filled)
        if self.stuck is None:
            return (values < 2 * low - high) | (values > 2 * high - low)
        pepper, salt = (asarray_like(values, end) for end in self.stuck)
        return ((values == pepper) & (values < low)) | ((values == salt) & (values > high))

    def _prediction_error(self, values: Array, filled: Array, bad: Array) -> Array:
        """Of the four neighbours' mean, corrected by the detail that the pixel's other bands show."""
        xp, framed = namespace(values), mirrored(filled, 1, 1)
        error = (
            values
            - (framed[:-2, 1:-1, :] + framed[2:, 1:-1, :] + framed[1:-1, :-2, :] + framed[1:-1, 2:, :]) / 4
        )
        others, good = 1 - np.eye(self.own.size), xp.astype(~bad, values.dtype)
        evidence = band_matmul(good * error, others * np.outer(self.detail / self.own, self.detail))
        return error - evidence / (1 + band_matmul(good, others * (self.detail**2 / self.own)[:, None]))


def _precision(spectra: np.ndarray) -> np.ndarray | None:
    """The inverse covariance of (spectra, bands); None if there are too few of either."""
    count, bands = spectra.shape
    if bands < c.FEWEST_FILLING_BANDS or count < c.SPECTRA_PER_BAND * bands:
        return None
    return np.linalg.inv(np.cov(spectra.T, ddof=bands) + c.NOISE_FLOOR**2 * np.eye(bands))


def _objects(strays: Array) -> Array:
    """(rows, cols, 1): pixels that stray in more bands than a colour has, which are another material."""
    return band_count(strays)[..., None] > 3


def _neighbour_range(values: Array) -> tuple[Array, Array]:
    """The second lowest and second highest of the eight neighbours, which a line's own pixels reach."""
    xp, (rows, cols, _), framed = namespace(values), values.shape, mirrored(values, 1, 1)
    first, second, *others = (
        framed[i : i + rows, j : j + cols, :] for i in range(3) for j in range(3) if i * j != 1
    )
    lowest = high = xp.minimum(first, second)
    highest = low = xp.maximum(first, second)
    for other in others:
        lowest, low = xp.minimum(lowest, other), xp.minimum(low, xp.maximum(lowest, other))
        highest, high = xp.maximum(highest, other), xp.maximum(high, xp.minimum(highest, other))
    return low, high


def _local_mean(values: Array, good: Array, reach: int) -> Array:
    """Of the good values around each one, without itself; zero where there is none."""
    weight = namespace(values).astype(good, values.dtype)
    total, count = (
        window_sums(mirrored(part, reach, reach), 2 * reach + 1, 2 * reach + 1) - part
        for part in (values * weight, weight)
    )
    return total / (count + c.NOISE_FLOOR)


def _dead_lines(values: Array, dead: np.ndarray) -> Array:
    """Whole rows and columns at the dead value, between noisy ones: not a frame, and not a drawing."""
    xp, hit = namespace(values), values == asarray_like(values, dead)
    lines = xp.zeros_like(hit)
    for axis in (0, 1):
        if values.shape[axis] >= c.SHORTEST_LINE and values.shape[1 - axis] > 4:
            whole = xp.all(hit, axis=axis, keepdims=True)
            steps = xp.astype(xp.diff(values, axis=axis) != 0, values.dtype)
            noisy = xp.astype(xp.mean(steps, axis=axis, keepdims=True) > 0.5, values.dtype)
            reach = (0, 2) if axis == 0 else (2, 0)
            lines = lines | (
                whole & (window_sums(mirrored(noisy, *reach), *(2 * r + 1 for r in reach)) > 2.5)
            )
    return lines


def _constant_level(tiles: np.ndarray) -> np.ndarray:
    """Each band's usual value on lines that are constant in it, but not in all bands as a drawn line is.

    Noise can reach below the zero of a dead detector, which is then not the band's lowest value.
    """
    levels = []
    for axis in (1, 2):
        first = tiles.take([0], axis)
        constant = (tiles == first).all(axis=axis, keepdims=True)
        constant &= ~constant.all(axis=3, keepdims=True)
        levels.append(np.where(constant, first, np.nan).reshape(-1, tiles.shape[3]))
    return np.array([_commonest(band[~np.isnan(band)]) for band in np.vstack(levels).T], tiles.dtype)


def _commonest(values: np.ndarray) -> float:
    distinct, counts = np.unique(values, return_counts=True)
    return distinct[counts.argmax()] if distinct.size else np.nan
