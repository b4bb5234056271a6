"""Find fill that no header declares: a level that repeats, far from everything that was measured."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from clearcube.engine.arrays import Array, namespace, to_host, to_host_numbers
from clearcube.engine.reductions import band_any, extremes

# The customary levels need less distance to be taken for fill. The low ones need no repeats, nor does
# anything larger than `ABSURD`.
CUSTOMARY = (-999, -9999, -32767, -32768, -99999, -999999)
CUSTOMARY_HIGH = (9999, 32767, 65535)
ABSURD = 1e19
FEWEST_REPEATS = 3
# The share of a scene's values that lies beyond each end of its extent.
TAIL = 0.005
# In spans of the scene: no highlight is this bright, and no hot detector is this hot.
BRIGHTEST, HOTTEST = 8, 1000
# Fill has at most this many fainter values above the scene for each of its own.
FRINGE = 0.1
MOST_LEVELS = 4
MOST_VALUES = 50_000


@dataclass(frozen=True)
class Extent:
    """Where a scene's measurements lie, in its own units."""

    floor: float = -np.inf
    """Negative, and well below nearly all of them."""
    ceiling: float = np.inf
    span: float = np.inf
    """Their range, widened to take in 0."""

    @classmethod
    def of(cls, values: np.ndarray) -> Extent:
        """From finite values, of which any share may be fill."""
        levels, counts = np.unique(values[~_telling(values)], return_counts=True)
        if levels.size < 2:
            return cls()
        # Fill is among the outermost levels, however often it occurs.
        outer = min(MOST_LEVELS, levels.size // 2 - 1)
        inner = slice(outer, levels.size - outer)
        levels, counts = levels[inner].astype(np.float64), counts[inner]
        lowest, highest = levels[np.searchsorted(np.cumsum(counts) / counts.sum(), [TAIL, 1 - TAIL])]
        step = np.median(np.diff(levels))
        span = max(highest, 0) - min(lowest, 0) + 2 * outer * step
        floor = min(2 * lowest, lowest - span / 100, -(outer + 1) * step)
        return cls(float(floor), float(highest + span / 2), float(span))

    def fill_in(self, values: Array, mask: Array | None = None, known: Iterable[float] = ()) -> set[float]:
        """The levels of fill among the (rows, cols, bands) `values`, but for those masked or `known`."""
        low, high = to_host_numbers(*extremes(values))

        def beyond(far: Array) -> np.ndarray:
            """A bounded share of the `far` values, on the host."""
            for level in known:
                far &= values != _comparable(values, level)
            picked = values[far if mask is None else far & ~mask]
            picked = to_host(picked[:: picked.shape[0] // MOST_VALUES | 1]).astype(np.float64)
            return picked[np.isfinite(picked)]

        found: set[float] = set()
        # Written so that a NaN, which hides both extremes, has both sides searched.
        if not low >= self.floor:
            below = beyond(values < _comparable(values, self.floor))
            found |= {level for level, count in _lone_levels(below, 2) if self._is_low_fill(level, count)}
        if not high <= self.ceiling:
            above = beyond(values > _comparable(values, self.ceiling))
            lone = _lone_levels(above, 1.25)
            found |= {level for level, count in lone if self._is_high_fill(level, count, above, values)}
        return found

    def _is_low_fill(self, level: float, count: int) -> bool:
        telling = level in CUSTOMARY or level < -max(ABSURD, HOTTEST * self.span)
        return telling or (count >= FEWEST_REPEATS and level < 3 * self.floor)

    def _is_high_fill(self, level: float, count: int, above: np.ndarray, values: Array) -> bool:
        """Hot values and highlights lie above a scene too, and are measurements."""
        if level > ABSURD and level > HOTTEST * self.span:
            return True
        if count < FEWEST_REPEATS or level <= 255:
            return False
        if level > HOTTEST * self.span and not np.log2(level + 1).is_integer():
            return True
        # A highlight that is only somewhat brighter shows itself by its fringe, or by its colour.
        modest = level < BRIGHTEST * self.span
        if modest and (level not in CUSTOMARY_HIGH or np.count_nonzero(above < level) > FRINGE * count):
            return False
        there = to_host(values == _comparable(values, level))
        if modest:
            whole = there.all(axis=2, keepdims=True) & (there.shape[2] > 3)
            return 2 * whole.sum() * there.shape[2] > there.sum() and _in_areas(whole)
        return _in_areas(there)


def customary_fill(values: np.ndarray) -> tuple[float, ...]:
    """The fill that some rows show without a look at the rest of their scene: levels such as -9999."""
    unknown_scene = Extent(floor=max(CUSTOMARY) / 2, ceiling=ABSURD, span=1)
    levels = [level for level in unknown_scene.fill_in(values) if _telling(level)]
    if any(abs(level) > ABSURD for level in levels):
        # Some units make every value that large.
        largest = float(np.abs(values).max(initial=0, where=np.isfinite(values) & ~np.isin(values, levels)))
        levels = [level for level in levels if level in CUSTOMARY or abs(level) > HOTTEST * largest]
    return tuple(levels)


def _telling(values: np.ndarray | float) -> np.ndarray:
    with np.errstate(over="ignore"):
        return np.isin(values, CUSTOMARY) | (np.abs(np.asarray(values, np.float64)) > ABSURD)


def _comparable(values: Array, level: float) -> float:
    """`level` as a number of the type of `values`, which is all that the array API compares them with."""
    xp = namespace(values)
    floating = xp.isdtype(values.dtype, "real floating")
    limits, number = (xp.finfo(values.dtype), float) if floating else (xp.iinfo(values.dtype), int)
    return number(min(max(level, number(limits.min)), number(limits.max)))


def _lone_levels(far: np.ndarray, reach: float) -> list[tuple[float, int]]:
    """Levels, with their counts, that outnumber all else within a factor of `reach`. No tail's levels do."""
    levels, counts = np.unique(far, return_counts=True)
    lone = []
    for index in np.argsort(-counts, kind="stable")[: MOST_LEVELS + _telling(levels).sum().clip(0, 8)]:
        ratios = levels / levels[index]
        if 2 * counts[index] > counts[(1 / reach <= ratios) & (ratios <= reach)].sum() or (
            counts[index] >= FEWEST_REPEATS and _telling(levels[index]) and 10 * counts[index] > far.size
        ):
            lone.append((float(levels[index]), int(counts[index])))
            counts[index] = 0
    return lone


def _in_areas(there: np.ndarray) -> bool:
    """Whether most of the marked values have marked neighbours both below and beside them."""
    pixels = band_any(there)
    row, col = np.nonzero(pixels[1:, 1:] & pixels[:-1, 1:] & pixels[1:, :-1])
    inside = there[row + 1, col + 1] & there[row, col + 1] & there[row + 1, col]
    return bool(2 * np.count_nonzero(inside) > np.count_nonzero(there[pixels]))
