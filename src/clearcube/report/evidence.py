"""What the report shows, gathered strip by strip. Its size does not grow with the scene's."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from clearcube.execution.scene import OutputStrip
from clearcube.results.fitted import Fitted
from clearcube.results.residuals import residual

# These bound the page: 4 bytes for a value of a picture or a spectrum, 22 for a point of the profiles.
PICTURE_VALUES = 2_400_000
SPECTRUM_VALUES = 700_000
PROFILE_POINTS = 40_000
FEWEST_PICTURES, MOST_PICTURES = 24, 256
MOST_BANDS = 2048
LONGEST_SIDE = 1200
# A long flight line is squeezed to this shape, so that its width keeps some detail.
MOST_ELONGATED = 3

PLAIN, REPLACED, SATURATED, UNTOUCHED = range(4)


class Values(NamedTuple):
    """Some rows of a grid, each array (rows, cols, bands)."""

    before: np.ndarray
    after: np.ndarray
    flags: np.ndarray


class Evidence(NamedTuple):
    """Of some rows of a scene. Evidence adds: the lists join and the sums grow."""

    pictures: list[Values]
    spectra: list[Values]
    band_sums: np.ndarray
    """(4, bands): values denoised, their residual, values replaced and values saturated."""
    column_sums: np.ndarray
    """(3, columns, pictures): values denoised, their sum before and their sum after."""


@dataclass(frozen=True)
class Grid:
    """Evenly spread pixels, not averages of them, so that the noise is seen as it is."""

    rows: np.ndarray
    cols: np.ndarray
    bands: np.ndarray

    @classmethod
    def within(cls, values: int, shape: tuple[int, int, int], bands: np.ndarray) -> "Grid":
        pixels = values // bands.size
        most_rows, most_cols = min(shape[0], LONGEST_SIDE), min(shape[1], LONGEST_SIDE)
        aspect = min(max(shape[0] / shape[1], 1 / MOST_ELONGATED), MOST_ELONGATED)
        rows = min(most_rows, pixels // min(most_cols, int(math.sqrt(pixels / aspect))))
        return cls(spread(shape[0], rows), spread(shape[1], min(most_cols, pixels // rows)), bands)

    def of(self, piece: OutputStrip) -> Values:
        held = piece.rows
        rows = self.rows[(held.start <= self.rows) & (self.rows < held.stop)]
        index = np.ix_(rows - held.start, self.cols, self.bands)
        after = piece.cube[index]
        flags = np.full(after.shape, PLAIN, np.uint8)
        masks = {REPLACED: piece.replaced, SATURATED: piece.saturated, UNTOUCHED: piece.untouched}
        for flag, mask in masks.items():
            if mask is not None:
                flags[mask[index]] = flag
        return Values(piece.stored[index].astype(after.dtype), after, flags)


@dataclass(frozen=True)
class Observer:
    """Takes from each strip its share of the evidence."""

    pictures: Grid
    """Many pixels of some bands."""
    spectra: Grid
    """Some pixels of every band."""
    columns: np.ndarray

    @classmethod
    def of(cls, fitted: Fitted, shape: tuple[int, int, int]) -> "Observer":
        denoised = np.setdiff1d(np.arange(shape[2]), fitted.unchanged_bands)
        count = min(max(PICTURE_VALUES // (shape[0] * shape[1]), FEWEST_PICTURES), MOST_PICTURES)
        shown = np.union1d(denoised[spread(denoised.size, count)], [fitted.noisiest_band])
        return cls(
            Grid.within(PICTURE_VALUES, shape, shown),
            Grid.within(SPECTRUM_VALUES, shape, spread(shape[2], MOST_BANDS)),
            spread(shape[1], PROFILE_POINTS // shown.size),
        )

    def __call__(self, piece: OutputStrip) -> Evidence:
        touched = np.ones(piece.cube.shape, bool) if piece.untouched is None else ~piece.untouched
        layers = (touched, residual(piece.stored, piece.cube), piece.replaced, piece.saturated)
        band_sums = np.zeros((len(layers), piece.cube.shape[2]))
        for sums, layer in zip(band_sums, layers, strict=True):
            if layer is not None:
                layer.sum(axis=(0, 1), dtype=np.float64, out=sums)
        index = np.s_[:, self.columns[:, None], self.pictures.bands]
        column_sums = [
            layer[index].sum(axis=0, dtype=np.float64, where=touched[index])
            for layer in (touched, piece.stored, piece.cube)
        ]
        return Evidence([self.pictures.of(piece)], [self.spectra.of(piece)], band_sums, np.array(column_sums))


def spread(length: int, most: int) -> np.ndarray:
    """All indices below `length`, or `most` of them evenly spread."""
    return np.linspace(0, length - 1, min(length, most)).round().astype(np.intp)
