"""Noise that the user knows: a level for each band, a dark or white frame, or σ = |a √(b + L) + c|."""

import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from clearcube import formats
from clearcube.engine.arrays import to_host
from clearcube.execution.scene import Scene
from clearcube.formats.envi.names import header_of
from clearcube.inputs.describe import as_array
from clearcube.inputs.source import Source
from clearcube.inputs.spectra import is_table, read_by_band
from clearcube.inputs.table import Series
from clearcube.inputs.wavelengths import require_same_bands

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".asc")
LEVEL_NAME = re.compile(r"\W*(noise|sigma|σ|std|ne[dδ][lr])\b.*", re.I)
FRAME_VALUES = 1 << 22
FEWEST_DIFFERENCES = 30
# A frame's cosmic rays and flickering pixels count for this many deviations at most.
WINSOR = 4


def known_noise(given: Any, scene: Scene) -> np.ndarray:
    """(3, bands): a, b and c for each band, in the scene's units. A plain level is c alone."""
    if isinstance(given, str | os.PathLike) and not _names_table(Path(given)):
        with formats.open(given) as frame:
            return known_noise(frame, scene)
    if is_table(given):
        return _from_table(read_by_band(given, scene))
    if isinstance(given, formats.Image) or np.ndim(given) == 3:
        return _level(_measured(Source(given), scene))
    values, bands = to_host(as_array(given, "noise")).astype(np.float64), scene.shape[2]
    if values.ndim == 2 and values.shape != (bands, 3) and values.shape[1] in (2, 4, 5):
        return _from_table(read_by_band(values, scene))
    if values.shape not in ((), (bands,), (bands, 3)):
        raise ValueError(
            f"noise must be one level, {bands} levels, ({bands}, 3) for a, b and c, or a frame of "
            f"(rows, cols, {bands}); got shape {values.shape}"
        )
    return values.T if values.ndim == 2 else _level(np.broadcast_to(values, bands))


def _names_table(path: Path) -> bool:
    """ENVI's data files end in .dat too, and have a header."""
    suffix = path.suffix.lower()
    return suffix in TABLE_SUFFIXES or (suffix == ".dat" and header_of(path) is None)


def _level(sigma: np.ndarray) -> np.ndarray:
    if (sigma < 0).any():
        raise ValueError(f"noise must be a standard deviation, which is never negative; got {sigma.min():g}")
    return np.stack([np.zeros(sigma.size), np.zeros(sigma.size), sigma])


def _from_table(series: list[Series]) -> np.ndarray:
    by_name = {one.name.strip().lower(): one.values for one in series}
    if by_name.keys() >= {"a", "b", "c"}:
        return np.stack([by_name[name] for name in "abc"])
    levels = series if len(series) == 1 else [one for one in series if LEVEL_NAME.fullmatch(one.name)]
    if len(levels) == 1:
        return _level(levels[0].values)
    # A fourth series is the error of the fit, as instrument teams publish it.
    if len(series) in (3, 4) and not any(one.name for one in series):
        return np.stack([one.values for one in series[:3]])
    raise ValueError("a table of noise needs a column named 'noise', or three named 'a', 'b' and 'c'")


def _measured(frame: Source, scene: Scene) -> np.ndarray:
    """From the differences between rows, which leave out each detector's own level."""
    require_same_bands(scene, frame.shape[2], frame.scene.wavelengths, "the noise frame")
    rows, cols, bands = frame.shape
    values = frame.read(slice(0, min(max(FRAME_VALUES // (cols * bands), 2), rows)))
    steps = np.abs(np.diff(values, axis=0)).reshape(-1, bands) / np.sqrt(2)
    counts = np.isfinite(steps).sum(axis=0)
    if counts.max() < FEWEST_DIFFERENCES:
        raise ValueError(
            f"the noise frame has {rows} by {cols} pixels, too few to show noise between its rows: "
            "give the frame as it was recorded, not its mean"
        )
    steps = np.nan_to_num(steps)
    # The ninth decile of a Gaussian's size is 1.645 deviations. It is 0 where few counts differ.
    robust = np.quantile(steps, 0.9, axis=0) / 1.645
    steps = np.minimum(steps, np.where(robust > 0, WINSOR * robust, np.inf))
    return np.sqrt(np.square(steps, dtype=np.float64).sum(axis=0) / np.maximum(counts, 1))
