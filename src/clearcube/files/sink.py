"""Write a finished strip to each output, on this machine or on a cluster's worker."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from clearcube.execution.plan import OutputStrip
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


@dataclass(frozen=True)
class Sink:
    """A function from a piece to its tally."""

    writers: dict[str, Any]
    """By what they hold: "values", and perhaps "residual" and "mask"."""
    nodata: float | None
    lattice: Lattice
    observer: Observer | None

    def __call__(self, piece: OutputStrip) -> Tally:
        def write(holds: str, block: np.ndarray) -> None:
            self.writers[holds].write(piece.start, block.astype(self.writers[holds].dtype, copy=False))

        dtype = self.writers["values"].dtype
        written, clipped = to_stored(
            piece.cube, dtype, nodata=self.nodata, stored=piece.stored, untouched=piece.untouched
        )
        write("values", written)
        if "residual" in self.writers:
            write("residual", residual(piece.stored, written.astype(piece.cube.dtype, copy=False)))
        if "mask" in self.writers:
            write("mask", np.zeros(written.shape, bool) if piece.replaced is None else piece.replaced)
        evidence: Any = 0
        if self.observer:
            evidence = self.observer(replace(piece, cube=written.astype(piece.cube.dtype, copy=False)))
        ignored = (piece.untouched, piece.replaced, piece.saturated)
        sample = self.lattice.sample(piece.start, piece.stored, written, ignored)
        return Tally(_count(piece.replaced), _count(piece.saturated), clipped, sample, evidence)


def _count(mask: np.ndarray | None) -> int:
    return 0 if mask is None else int(np.count_nonzero(mask))
