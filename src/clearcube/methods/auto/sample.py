"""The sample that a cube's model is fitted to: a stack of tiles, and what its values show by themselves."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from clearcube.engine.arrays import union_masks
from clearcube.engine.contract import Strip
from clearcube.engine.reductions import band_count, pixel_count
from clearcube.engine.scatter import take_pixels
from clearcube.methods.auto import constants as c
from clearcube.methods.auto.sensor import (
    at_levels,
    find_dead_lines,
    find_flat_pixels,
    find_highlights,
    spread_places,
)


@dataclass(frozen=True)
class TileSample:
    """Masks have the shape of `values`, or are None if they would be all false."""

    values: np.ndarray
    tile_rows: int
    stuck: np.ndarray
    dead: np.ndarray | None
    gaps: np.ndarray | None
    """Values that are missing, dead, stuck or saturated."""
    valid: np.ndarray
    """(rows, cols): pixels that hold noise, and enough values to learn from."""

    @classmethod
    def of(cls, strip: Strip, tile_rows: int, stuck: np.ndarray, ceiling: np.ndarray) -> TileSample:
        values, missing, dead = strip.values, strip.missing, None
        for tile in (slice(top, top + tile_rows) for top in range(0, len(values), tile_rows)):
            if (
                lines := find_dead_lines(values[tile], None if missing is None else missing[tile])
            ) is not None:
                dead = np.zeros(values.shape, bool) if dead is None else dead
                dead[tile] = lines
        highlights = find_highlights(values == ceiling) if np.isfinite(ceiling).any() else None
        if dead is not None and highlights is not None:
            dead &= ~highlights
        gaps, valid = (
            union_masks(missing, dead, highlights, at_levels(values, stuck)),
            ~find_flat_pixels(values),
        )
        if gaps is not None:
            known = values.shape[2] - band_count(gaps)
            valid &= known >= max(known.max() / 3, c.FEWEST_KNOWN)
        return cls(values, tile_rows, stuck, dead, gaps, valid)

    @cached_property
    def places(self) -> np.ndarray:
        """The flat places of a few valid pixels, for statistics that need no more."""
        places = np.flatnonzero(self.valid)
        return places[spread_places(places.size, c.PROBE_PIXELS)]

    @cached_property
    def present(self) -> np.ndarray:
        """How many values of each band the valid pixels hold."""
        gaps = np.zeros(self.values.shape[2]) if self.gaps is None else pixel_count(self.gaps[self.valid])
        return self.valid.sum() - gaps

    def probe(self, cube: np.ndarray | None) -> np.ndarray:
        """(places, channels) of an image or of a mask."""
        if cube is None:
            return np.zeros((self.places.size, self.values.shape[2]), bool)
        return take_pixels(cube, self.places)

    def tiled(self, image: np.ndarray) -> np.ndarray:
        """With the tiles on a first axis."""
        return image.reshape(-1, self.tile_rows, *image.shape[1:])
