"""The sample of a large scene: equal tiles, evenly spread, and traded for others where they hold no data."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from clearcube.engine.arrays import namespace, to_host
from clearcube.engine.layout import Layout
from clearcube.engine.measure import GOLDEN
from clearcube.engine.missing import MissingRule, informative
from clearcube.execution.scene import InputStrip

# A tile is full if this share of its pixels is informative; the scene is scanned unless enough tiles are.
FULL, ENOUGH = 0.5, 0.75


class Tile(NamedTuple):
    """Tiles sort from the most wanted to the least."""

    lack: float
    """How far it falls short of being full."""
    turn: float
    place: tuple[int, int]
    values: InputStrip


@dataclass(frozen=True)
class Sampler:
    """Draws tiles from shelves: runs of rows that are one tile high."""

    shape: tuple[int, int, int]
    layout: Layout
    nodata: float | None

    @property
    def shelves(self) -> list[slice]:
        """All of them, from the top."""
        return _cells(self.shape[0], self.layout.tile[0])

    @property
    def first_shelves(self) -> list[slice]:
        """As many as space the tiles alike down and across, since each costs the reading of whole rows."""
        shelves, across, tiles = self.shelves, self.shape[1] // self.layout.tile[1], self.layout.tiles
        count = max(math.ceil(math.sqrt(tiles * len(shelves) / across)), math.ceil(tiles / across))
        count = min(count, tiles, len(shelves))
        return [shelves[(2 * index + 1) * len(shelves) // (2 * count)] for index in range(count)]

    def draw(self, shelf: InputStrip, rows: slice, _: None) -> list[Tile]:
        """The share of the sample that one of the first shelves owes."""
        if self.layout.whole:
            return [Tile(0, 0, (0, 0), shelf)]
        shelves = self.first_shelves
        quota = math.ceil(self.layout.tiles / len(shelves))
        return self._best(shelf, quota, shelves.index(rows) * quota)

    def to_scan(self, rows: slice, drawn: list[Tile]) -> slice | None:
        """The rows, if the tiles that were drawn first will not do."""
        return None if sum(tile.lack == 0 for tile in drawn) >= ENOUGH * self.layout.tiles else rows

    def scan(self, shelf: InputStrip, rows: slice, _: list[Tile]) -> list[Tile]:
        """All that a shelf could give, since it may be the only one with data."""
        return self._best(shelf, self.layout.tiles, rows.start // self.layout.tile[0])

    def merge(self, first: list[Tile] | None, second: list[Tile] | None) -> list[Tile]:
        """The most wanted of both."""
        return sorted([*(first or ()), *(second or ())], key=lambda tile: tile[:3])[: self.layout.tiles]

    def _best(self, shelf: InputStrip, count: int, first: int) -> list[Tile]:
        """Steps of the golden ratio put the tiles of all shelves in different columns."""
        cells = _cells(self.shape[1], self.layout.tile[1])
        steps = ((first + np.arange(3 * len(cells))) * GOLDEN + 0.5) % 1
        tiles: list[Tile] = []
        for cell in dict.fromkeys([*(steps * len(cells)).astype(int).tolist(), *range(len(cells))]):
            part = shelf.part(cols=cells[cell]).on()
            cover = to_host(informative(part.stored, MissingRule(self.nodata).find(part.stored, part.mask)))
            turn = sum(tile.lack == 0 for tile in tiles) + (first * GOLDEN) % 1
            tiles.append(
                Tile(max(FULL - cover.ravel()[1:].sum() / cover.size, 0), turn, (shelf.start, cell), part)
            )
            if turn >= count - 1 and tiles[-1].lack == 0:
                break
        return [tile._replace(values=_copied(tile.values)) for tile in self.merge(tiles, None)[:count]]


def stacked(drawn: list[Tile], scanned: list[Tile] | None = None) -> InputStrip:
    """The sample, in the scene's order and without the tiles that are empty."""
    tiles = scanned or drawn
    tiles = [tile for tile in tiles if tile.lack < FULL] or tiles
    return InputStrip.stack([tile.values for tile in sorted(tiles, key=lambda tile: tile.place)])


def _cells(length: int, side: int) -> list[slice]:
    """As many cuts of one size as fit, evenly spread."""
    count = length // side
    starts = (
        [(length - side) * index // (count - 1) for index in range(count)]
        if count > 1
        else [(length - side) // 2]
    )
    return [slice(start, start + side) for start in starts]


def _copied(tile: InputStrip) -> InputStrip:
    """A view would keep its whole shelf in memory."""
    xp = namespace(tile.stored)
    mask = None if tile.mask is None else xp.asarray(tile.mask, copy=True)
    return InputStrip(xp.asarray(tile.stored, copy=True), mask)
