"""Begin the cubes that a run writes, each with a line that says how it was made."""

import math
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from clearcube import __version__, formats
from clearcube.engine.contract import STEPS
from clearcube.execution.steps import Steps
from clearcube.formats.request import Holds
from clearcube.results.fitted import band_ranges

MADE = {
    "values": "denoised by",
    "residual": "residual from",
    "mask": "values replaced by",
    "uncertainty": "standard deviation of the error left by",
    "factors": "noise-whitened components from",
}
NODATA = {"uncertainty": math.nan, "factors": math.nan}


class _Rehearsal(Exception):
    """Ends an output that was begun only to see that it can be."""


@dataclass(frozen=True)
class Outputs:
    """What all the cubes of one run share."""

    image: formats.Image
    steps: Steps
    overwrite: bool
    on_cluster: bool

    def create(
        self, holds: Holds, path: Path, bands: int | None = None
    ) -> AbstractContextManager[formats.Writer]:
        """A writer whose output appears on a clean exit."""
        if self.on_cluster and path.suffix.lower() != ".zarr":
            raise ValueError(f"a cluster's workers write Zarr only: name {path.stem}.zarr instead")
        image, nodata = self.image, self.steps.settings.nodata
        floating = np.float64 if image.dtype == np.float64 else np.float32
        dtypes: dict[str, DTypeLike] = {"values": image.dtype, "mask": np.uint8}
        return formats.create(
            path,
            like=image,
            dtype=dtypes.get(holds, floating),
            nodata=(... if nodata is image.nodata else nodata) if holds == "values" else NODATA.get(holds),
            provenance=f"{MADE[holds]} clearcube {__version__}: {self._options()}",
            overwrite=self.overwrite,
            holds=holds,
            bands=bands,
            # No two workers may share a chunk.
            chunk_rows=self.steps.layout.strips[0].stop if self.on_cluster else None,
        )

    def check_factors(self, path: Path) -> None:
        """Fail now if that output will, though only the fit can tell how many bands it has."""
        with suppress(_Rehearsal), self.create("factors", path, bands=1):
            raise _Rehearsal

    def _options(self) -> str:
        settings = self.steps.settings
        given = {
            "method": settings.method,
            "model": "saved" if self.steps.saved else None,
            "rank": settings.rank,
            "max_iter": settings.max_iter,
            "noise": None if settings.noise is None else "given",
            "steps": None if settings.steps == STEPS else " ".join(settings.steps),
            "strength": None if settings.strength == 1 else settings.strength,
            "keep": None if settings.keep is None else f"{len(settings.keep)} spectra",
            "nodata": settings.nodata,
            "bad_bands": band_ranges(settings.bad_bands) or None,
            "device": settings.device,
            "memory": settings.memory,
            **settings.options,
        }
        return "; ".join(f"{name} {value}" for name, value in given.items() if value is not None)
