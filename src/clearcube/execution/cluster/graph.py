"""The steps of `plan` as a Dask graph."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any, TypeAlias

import numpy as np
from dask import delayed

from clearcube import methods
from clearcube.engine.layout import StripWindow
from clearcube.engine.settings import Settings
from clearcube.engine.threads import add
from clearcube.execution.plan import (
    InputStrip,
    OutputStrip,
    Plan,
    check_and_lay_out,
    fit,
    gather,
    sample_part,
)
from clearcube.execution.scene import Detector, Scene, detectors, join

Delayed: TypeAlias = Any
Window: TypeAlias = tuple[Any, ...]
"""A function and its arguments, which together give some rows of the scene as a `Scene` in memory."""
Windows: TypeAlias = Callable[[list[slice]], list[Window]]
Fit: TypeAlias = tuple[Plan, OutputStrip | None]


class Graph:
    """The tasks that denoise one scene."""

    def __init__(self, scene: Scene, settings: Settings, windows: Windows) -> None:
        self.windows = windows
        self.detectors = detectors(scene, settings)
        self.cuts = check_and_lay_out(scene.shape, settings).cuts
        self.fits = [self._fit(detector) for detector in self.detectors]

    def plans(self) -> Delayed:
        """The plan of each detector."""
        return delayed(_plans)(self.fits)

    def strips(self, consume: Callable[[OutputStrip], Any]) -> list[Delayed]:
        """For each strip, one task that reads it, denoises it and gives only `consume` of the piece."""
        bands = [detector.bands for detector in self.detectors]
        windows = self.windows([cut.read for cut in self.cuts])
        return [
            delayed(partial(_denoise_strip, consume, bands, cut))(window, self.fits)
            for cut, window in zip(self.cuts, windows, strict=True)
        ]

    def _fit(self, detector: Detector) -> Delayed:
        layout = check_and_lay_out(detector.shape, detector.settings)
        sample = delayed(partial(_sample, detector.bands, layout.sample_cols))
        parts = [sample(window) for window in self.windows(layout.sample_rows)]
        fitted = delayed(partial(_fit, detector))(parts)
        if len(layout.cuts) == 1 or not methods.by_name(detector.settings.method).surveys:
            return fitted
        kept = [cut.kept for cut in layout.cuts]
        surveys = [
            delayed(partial(_survey, detector.bands, rows.start))(window, fitted)
            for rows, window in zip(kept, self.windows(kept), strict=True)
        ]
        # Summed in order, as on one machine, so that rounding is the same too.
        return delayed(_adapted)(fitted, reduce(delayed(add), surveys))


def _read(window: Window) -> Scene:
    return window[0](*window[1:])


def _rows(strip: Scene, bands: slice, start: int = 0) -> InputStrip:
    return InputStrip(strip.stored(slice(None), bands), strip.missing(slice(None), bands), start)


def _sample(bands: slice, cols: np.ndarray | None, window: Window) -> InputStrip:
    return sample_part(_rows(_read(window), bands), cols)


def _fit(detector: Detector, parts: list[InputStrip]) -> Fit:
    return fit(gather(parts), detector.shape, detector.settings)


def _survey(bands: slice, start: int, window: Window, fitted: Fit) -> Any:
    return fitted[0].survey(_rows(_read(window), bands, start))


def _adapted(fitted: Fit, statistics: Any) -> Fit:
    return fitted[0].adapted(statistics), None


def _plans(fits: list[Fit]) -> tuple[Plan, ...]:
    return tuple(plan for plan, _ in fits)


def _denoise_strip(
    consume: Callable[[OutputStrip], Any],
    detectors: list[slice],
    cut: StripWindow,
    window: Window,
    fits: list[Fit],
) -> Any:
    strip = _read(window)
    pieces = [
        whole or plan.apply(_rows(strip, bands, cut.read.start), cut.kept)
        for bands, (plan, whole) in zip(detectors, fits, strict=True)
    ]
    return consume(join(pieces, cut.kept))
