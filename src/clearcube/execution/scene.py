"""A scene with its masks and detectors, denoised one detector at a time and joined again by rows."""

from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from clearcube.engine.arrays import Array, Progress, namespace, zeros
from clearcube.engine.layout import DEFAULT_MEMORY
from clearcube.engine.settings import Settings
from clearcube.execution import pipeline
from clearcube.execution.plan import OutputStrip, Plan, check_and_lay_out

ARRAYS = tuple(field.name for field in fields(OutputStrip) if field.name != "start")


@dataclass(frozen=True)
class Scene:
    """Values that can be read by `[start:stop, ...]`, and what is known about them."""

    values: Array
    """(rows, cols, bands)."""
    masks: tuple[Array, ...] = ()
    """Each is non-zero where missing: (rows, cols, 1) or (rows, cols, bands)."""
    segments: tuple[slice, ...] = (slice(None),)
    """Consecutive runs of bands that come from separate detectors."""
    nodata: float | None = None
    bad_bands: tuple[int, ...] = ()
    wavelengths: np.ndarray | None = None

    @property
    def shape(self) -> tuple[int, int, int]:
        rows, cols, bands = self.values.shape
        return rows, cols, bands

    def stored(self, rows: slice, bands: slice) -> Array:
        """Some rows of some bands; from NumPy, as contiguous numbers in native byte order."""
        block = self.values[rows, ...][:, :, bands]
        if not isinstance(block, np.ndarray):
            return block
        return np.ascontiguousarray(block, np.uint8 if block.dtype == bool else block.dtype.newbyteorder("="))

    def missing(self, rows: slice, bands: slice) -> Array | None:
        """Where any mask hides those values."""
        merged = None
        for mask in self.masks:
            block = mask[rows, ...][:, :, bands if mask.shape[2] > 1 else slice(None)]
            xp = namespace(block)
            block = xp.astype(block, xp.bool, copy=False)
            merged = block if merged is None else merged | block
        return merged


@dataclass(frozen=True)
class Detector:
    """The bands of a scene that are denoised together, with the settings as they apply to them."""

    bands: slice
    shape: tuple[int, int, int]
    settings: Settings


@dataclass(frozen=True)
class _Window:
    """One detector's values or mask, as the pipeline reads them."""

    read: Callable[[slice, slice], Array]
    bands: slice
    shape: tuple[int, int, int]

    def __getitem__(self, index: tuple[slice, Any]) -> Array:
        return self.read(index[0], self.bands)


def detectors(scene: Scene, settings: Settings) -> list[Detector]:
    """Check the settings against the scene, and share them out among its detectors."""
    check_and_lay_out(scene.shape, settings)
    if len(scene.segments) == 1:
        return [Detector(slice(None), scene.shape, settings)]
    found = []
    for bands in scene.segments:
        own = range(scene.shape[2])[bands]
        keep = None if settings.keep is None else settings.keep[settings.keep[:, bands].any(axis=1), bands]
        share = replace(
            settings,
            bad_bands=tuple(own.index(band) for band in settings.bad_bands if band in own),
            keep=keep if keep is not None and keep.size else None,
            memory=-(-(settings.memory or DEFAULT_MEMORY) * len(own) // scene.shape[2]),
        )
        found.append(Detector(bands, (*scene.shape[:2], len(own)), share))
    return found


def run(
    scene: Scene, settings: Settings, progress: Progress | None = None
) -> tuple[tuple[Plan, ...], Generator[OutputStrip, None, None]]:
    """Fit each detector now, and return the plans with a generator of finished rows of all bands."""
    parts = detectors(scene, settings)
    done = [0.0] * len(parts)

    def start(index: int, part: Detector) -> tuple[Plan, Iterator[OutputStrip]]:
        def report(share: float) -> None:
            done[index] = share * part.shape[2]
            if progress:
                progress(sum(done) / scene.shape[2])

        mask = _Window(scene.missing, part.bands, part.shape) if scene.masks else None
        values = _Window(scene.stored, part.bands, part.shape)
        return pipeline.run(values, part.settings, mask=mask, progress=report)

    plans, streams = zip(*(start(index, part) for index, part in enumerate(parts)), strict=True)
    return plans, _in_step(streams)


def rows_of(piece: OutputStrip) -> slice:
    """The scene's rows that a piece holds."""
    return slice(piece.start, piece.start + piece.cube.shape[0])


def join(pieces: Sequence[OutputStrip], rows: slice) -> OutputStrip:
    """These rows of the detectors' pieces, side by side."""
    if len(pieces) == 1 and rows_of(pieces[0]) == rows:
        return pieces[0]
    xp = namespace(pieces[0].cube)

    def joined(name: str) -> Array | None:
        arrays = [getattr(piece, name) for piece in pieces]
        if name == "coefficients" or all(array is None for array in arrays):
            return None
        parts = [
            zeros(piece.cube, piece.cube.shape, xp.bool) if array is None else array
            for array, piece in zip(arrays, pieces, strict=True)
        ]
        inner = [slice(rows.start - piece.start, rows.stop - piece.start) for piece in pieces]
        return xp.concat([part[kept, ...] for part, kept in zip(parts, inner, strict=True)], axis=2)

    return OutputStrip(start=rows.start, **{name: joined(name) for name in ARRAYS})


def _in_step(streams: Sequence[Iterator[OutputStrip]]) -> Generator[OutputStrip, None, None]:
    """Join streams whose strips may differ in height, holding one strip of each."""
    held: list[Any] = [None] * len(streams)
    start = 0
    while True:
        for index, stream in enumerate(streams):
            if held[index] is None:
                held[index] = next(stream, None)
        if held[0] is None:
            return
        stop = min(rows_of(piece).stop for piece in held)
        yield join(held, slice(start, stop))
        held = [piece if rows_of(piece).stop > stop else None for piece in held]
        start = stop
