"""Put floating-point results back into a file's own type."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike


@dataclass(frozen=True)
class ValidValues:
    """What a file counts as data: the values from `low` to `high`, but for its `marks` of missing values."""

    low: Any
    high: Any
    marks: tuple[Any, ...]

    def missing(self, values: np.ndarray) -> np.ndarray:
        return (values < self.low) | (values > self.high) | np.isin(values, self.marks, kind="sort")


def to_stored(
    cube: np.ndarray,
    dtype: DTypeLike,
    *,
    nodata: float | None,
    valid: ValidValues | None = None,
    stored: np.ndarray | None = None,
    untouched: np.ndarray | None = None,
) -> tuple[np.ndarray, int]:
    """Return `cube` as `dtype`, and the count of values that did not fit it or `valid`, and were saturated.

    Integers are rounded. A value that would mean missing takes the nearest other value. Where
    `untouched` (which broadcasts against `cube`) is true, `stored` is copied bit for bit and not counted.
    """
    dtype = np.dtype(dtype)
    values, saturated = (_to_floats if dtype.kind == "f" else _to_integers)(cube, dtype)
    low, high = (valid.low, valid.high) if valid else map(dtype.type, limits(dtype))
    if valid and (outside := (values < low) | (values > high)).any():
        values[outside] = np.clip(values[outside], low, high)
        saturated = outside if saturated is None else saturated | outside
    marks = [mark for mark in (storable(nodata, dtype), *(valid.marks if valid else ())) if mark is not None]
    for mark in marks:
        if (landed := values == mark).any():
            free = [value for end in (low, high) if (value := _unmarked(mark, end, marks)) not in marks]
            values[landed] = np.where(cube[landed] < mark, free[0], free[-1])
    if untouched is not None:
        if stored is None:
            raise ValueError("`untouched` needs the `stored` values to copy")
        np.copyto(values, stored, where=untouched, casting="unsafe")
        saturated = None if saturated is None else saturated & ~untouched
    return values, 0 if saturated is None else int(np.count_nonzero(saturated))


def storable(value: float | None, dtype: np.dtype) -> np.number | None:
    """`value` as a scalar of `dtype`, or None if no stored value can equal it."""
    if value is None:
        return None
    low, high = limits(dtype)
    if dtype.kind == "f":
        # A header's decimal for float32's lowest value lies just outside the type.
        return dtype.type(np.clip(value, low, high) if np.isfinite(value) else value)
    return dtype.type(int(value)) if low <= value <= high and value == int(value) else None


def limits(dtype: np.dtype) -> tuple[float, float]:
    if dtype.kind == "f":
        return float(np.finfo(dtype).min), float(np.finfo(dtype).max)
    return np.iinfo(dtype).min, np.iinfo(dtype).max


def _to_floats(cube: np.ndarray, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray | None]:
    with np.errstate(over="ignore"):
        values = cube.astype(dtype)
    if np.can_cast(cube.dtype, dtype) or not (infinite := np.isinf(values)).any():
        return values, None
    saturated = infinite & np.isfinite(cube)
    values[saturated] = np.copysign(np.finfo(dtype).max, values[saturated])
    return values, saturated


def _to_integers(cube: np.ndarray, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray | None]:
    low, high = limits(dtype)
    values = np.empty(cube.shape, dtype)
    with np.errstate(invalid="ignore"):
        np.rint(cube, out=values, casting="unsafe")
    if cube.size == 0 or low <= float(cube.min()) <= float(cube.max()) <= high:
        return values, None
    # `high + 1` is a power of two, so every float type holds it exactly, unlike `high`.
    rounded = np.rint(cube, dtype=np.promote_types(cube.dtype, np.float32))
    above, below = rounded >= float(high + 1), ~(rounded >= float(low))
    values[above], values[below] = high, low
    return values, above | below


def _unmarked(value: Any, end: Any, marks: list[Any]) -> Any:
    """The first value on the way to `end` that is no mark, or else `end`."""
    while value in marks and value != end:
        value = step_towards(value, end)
    return value


def step_towards(value: Any, end: Any) -> Any:
    """The next value of the same type."""
    if value.dtype.kind == "f":
        return np.nextafter(value, end)
    return value + int(value < end) - int(value > end)
