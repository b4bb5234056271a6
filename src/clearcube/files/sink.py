"""Write a finished strip to each output, on this machine or on a cluster's worker."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from clearcube.execution.scene import OutputStrip
from clearcube.formats.dtypes import to_stored
from clearcube.report.evidence import Observer
from clearcube.results.residuals import residual
from clearcube.results.verdict import Lattice, Sample


class Tally(NamedTuple):
    """All that is kept of a strip once it is written. Tallies add."""

    replaced: int
    saturated: int
    clipped: int
    sample: Sample
    evidence: Any
    """The report's evidence, or 0 without a report."""


class Encoded(NamedTuple):
    """A strip in the type of each output."""

    start: int
    blocks: dict[str, np.ndarray]
    tally: Tally


@dataclass(frozen=True)
class Sink:
    """Any thread may `encode` a piece; one at a time may `write` it."""

    writers: dict[str, Any]
    """By what they hold: "values", and any of "residual", "mask", "uncertainty" and "factors"."""
    nodata: float | None
    lattice: Lattice
    observer: Observer | None

    def encode(self, piece: OutputStrip) -> Encoded:
        dtype = self.writers["values"].dtype
        written, clipped = to_stored(
            piece.cube,
            dtype,
            nodata=self.nodata,
            valid=self.writers["values"].valid,
            stored=piece.stored,
            untouched=piece.untouched,
        )
        blocks: dict[str, Any] = {
            "values": written,
            "uncertainty": piece.uncertainty,
            "factors": piece.components,
        }
        if "residual" in self.writers:
            blocks["residual"] = residual(piece.stored, written.astype(piece.cube.dtype, copy=False))
        if "mask" in self.writers:
            blocks["mask"] = np.zeros(written.shape, np.uint8) if piece.replaced is None else piece.replaced
        blocks = {
            holds: blocks[holds].astype(writer.dtype, copy=False) for holds, writer in self.writers.items()
        }
        evidence: Any = 0
        if self.observer:
            evidence = self.observer(replace(piece, cube=written.astype(piece.cube.dtype, copy=False)))
        ignored = (piece.untouched, piece.replaced, piece.saturated)
        sample = self.lattice.sample(piece.start, piece.stored, written, ignored)
        tally = Tally(_count(piece.replaced), _count(piece.saturated), clipped, sample, evidence)
        return Encoded(piece.start, blocks, tally)

    def write(self, encoded: Encoded) -> Tally:
        for holds, block in encoded.blocks.items():
            self.writers[holds].write(encoded.start, block)
        return encoded.tally


def _count(mask: np.ndarray | None) -> int:
    return 0 if mask is None else int(np.count_nonzero(mask))
