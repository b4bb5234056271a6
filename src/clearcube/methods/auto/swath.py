"""Work only on the columns of a strip that hold data. Much of a map-projected flight line is empty."""

from dataclasses import replace
from typing import Any

import numpy as np

from clearcube.engine.contract import Restored, Strip
from clearcube.engine.reductions import band_any
from clearcube.methods.auto import constants as c


def swath_of(strip: Strip) -> slice | None:
    """Those columns with a margin, or None if that would save little. A device is not made to wait for it."""
    if not isinstance(strip.missing, np.ndarray):
        return None
    cols, held = strip.missing.shape[1], np.flatnonzero(band_any(~strip.missing).any(axis=0))
    first, last = held[[0, -1]].tolist() if held.size else (0, 0)
    swath = slice(max(first - c.HALO, 0), min(last + 1 + c.HALO, cols))
    return swath if swath.stop - swath.start < c.WIDEST_SWATH * cols else None


def narrowed(strip: Strip, swath: slice) -> Strip:
    """A copy of these columns."""
    assert strip.missing is not None
    return replace(strip, values=strip.values[:, swath].copy(), missing=strip.missing[:, swath].copy())


def widened(restored: Restored, swath: slice, cols: int) -> Restored:
    """Back in its place among so many columns, with zeros beside it."""
    wide: dict[str, Any] = {}
    for name, part in vars(restored).items():
        if isinstance(part, np.ndarray):
            wide[name] = np.zeros((len(part), cols, part.shape[2]), part.dtype)
            wide[name][:, swath] = part
    return replace(restored, **wide)
