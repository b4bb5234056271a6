"""Saturated values: at the sensor's ceiling because the scene was brighter, so a lower bound on it."""

from dataclasses import dataclass

import numpy as np

from clearcube.engine.arrays import Array, asarray_like, count_by_band, namespace, to_host, zeros
from clearcube.engine.missing import PICTURE_BANDS
from clearcube.engine.units import Units
from clearcube.methods.auto.spatial.windows import dilated, eroded, solid_blocks

# How unlikely a cluster at the ceiling must be, given the band's scattered hits, to be a highlight.
CHANCE = 1e-8


@dataclass(frozen=True)
class Peaks:
    """The two highest values of each band, (2, bands), and how often each occurs. Peaks add over strips."""

    levels: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, values: Array, missing: Array | None) -> "Peaks":
        xp = namespace(values)
        table = xp.reshape(values, (-1, values.shape[2]))
        if missing is not None:
            table = xp.where(xp.reshape(missing, table.shape), -xp.inf, table)
        highest = xp.max(table, axis=0)
        counts = count_by_band(table == highest)
        second, second_counts = np.full(counts.size, -np.inf), np.zeros(counts.size)
        if (repeated := np.flatnonzero(counts > 1)).size:
            index = asarray_like(table, repeated)
            some = xp.take(table, index, axis=1)
            some = xp.where(some == xp.take(highest, index), -xp.inf, some)
            second[repeated] = to_host(xp.max(some, axis=0))
            second_counts[repeated] = count_by_band(some == asarray_like(some, second[repeated]))
        return cls(
            np.stack([to_host(highest), second]), np.stack([counts, second_counts * np.isfinite(second)])
        )

    def __add__(self, other: "Peaks") -> "Peaks":
        levels, counts = np.vstack([self.levels, other.levels]), np.vstack([self.counts, other.counts])
        highest = levels.max(axis=0)
        best = np.stack([highest, np.where(levels < highest, levels, -np.inf).max(axis=0)])
        return Peaks(best, (counts * (levels == best[:, None])).sum(axis=1))

    def ceiling(self, units: Units) -> np.ndarray:
        """The level at which each band is cut off, or infinity: values pile up there, or bands share it."""
        highest = self.levels[0]
        piled = self.counts[0] >= 2 + 2 * np.maximum(self.counts[1], 1)
        stored = highest * units.scale + units.offset
        top = np.isclose(stored, stored.max(), rtol=1e-6, atol=0)
        return np.where(piled | (top & (top.sum() >= 3)), highest, np.inf)


def find_highlights(at_ceiling: Array) -> Array:
    """The values at the ceiling that cluster in space or along the bands; others may be impulses."""
    xp = namespace(at_ceiling)
    bands = at_ceiling.shape[2]
    # The rate of scattered hits, measured where no neighbour is hit, so that highlights do not add to it.
    calm = ~zeros(at_ceiling, at_ceiling.shape)
    calm[1:, 1:, :] = ~at_ceiling[:-1, :-1, :]
    calm[:-1, :-1, :] &= ~at_ceiling[1:, 1:, :]
    if bands > PICTURE_BANDS:
        calm[:, :, 1:] &= ~at_ceiling[:, :, :-1]
        calm[:, :, :-1] &= ~at_ceiling[:, :, 1:]
    rate = count_by_band(at_ceiling & calm) / np.maximum(count_by_band(calm), 1)

    highlights = zeros(at_ceiling, at_ceiling.shape)
    for side in (2, 3, 4):
        unlikely = at_ceiling & asarray_like(at_ceiling, rate ** (side * side) < CHANCE)
        if (solid := solid_blocks(unlikely, side)) is not None:
            highlights |= solid
    if bands > PICTURE_BANDS:
        for length in (length for length in (3, 5, 9) if length <= bands):
            chance = np.lib.stride_tricks.sliding_window_view(rate, length).prod(axis=1)
            if (runs := eroded(at_ceiling, 2, length)) is not None:
                highlights |= dilated(runs & asarray_like(runs, chance < CHANCE), 2, length)
        highlights |= (
            at_ceiling & xp.any(highlights, axis=2, keepdims=True) & asarray_like(at_ceiling, rate < 0.002)
        )
    return highlights
