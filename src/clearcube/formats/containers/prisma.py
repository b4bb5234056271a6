"""PRISMA: a cube per detector in one HDF5 file, seen as one cube, VNIR then SWIR, each in stored order."""

from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Any

import h5py
import numpy as np

from clearcube.formats.containers.conventions import HISTORY, Surroundings
from clearcube.formats.containers.hdf5 import Hdf5Image
from clearcube.formats.containers.variables import text_of
from clearcube.formats.georeference import Georeference
from clearcube.formats.metadata import Metadata, per_band
from clearcube.formats.stores import INTERLEAVES, Oriented, Stacked

DETECTORS = ("Vnir", "Swir")


def cubes_in(file: h5py.File, variable: str | None) -> dict[str, str]:
    """Each detector's cube in a PRISMA file: both co-registered ones, or the one that `variable` names."""
    for swath in ("L1_HCO", "L2B_HCO", "L2C_HCO", "L2D_HCO", "L1_HRC"):
        paths = {name: f"HDFEOS/SWATHS/PRS_{swath}/Data Fields/{name.upper()}_Cube" for name in DETECTORS}
        if variable is not None:
            paths = {key: path for key, path in paths.items() if PurePosixPath("/", path).match(variable)}
        if paths and all(path in file for path in paths.values()):
            return paths
    return {}


class PrismaImage(Hdf5Image):
    format = "PRISMA HDF5"

    def view(self, arrays: Sequence[Any]) -> Stacked:
        return Stacked([Oriented(array, INTERLEAVES["bil"]) for array in arrays])

    def georeference(self) -> Georeference | None:
        """Level 2D alone is on a map grid. Its corners are the centres of the corner pixels."""
        keys = [f"Product_{at}corner_{axis}" for at in ("UL", "LR") for axis in ("easting", "northing")]
        numbers = [self._number(key) for key in ("Epsg_Code", *keys)]
        if None in numbers or min(self.shape[:2]) < 2:
            return None
        code, left, top, right, bottom = np.array(numbers).tolist()
        # The corners are float32, which blurs the step in the fifth digit.
        width = round((right - left) / (self.shape[1] - 1), 2)
        height = round((bottom - top) / (self.shape[0] - 1), 2)
        return Georeference(f"EPSG:{int(code)}", (left - width / 2, width, 0, top - height / 2, 0, height))

    def _select(self) -> None:
        if self.source.band_axis not in (None, 1, -2):
            raise ValueError("--band-axis does not apply: PRISMA's bands are on axis 1")
        by_name, self._paths = {v.name: v for v in self.variables}, cubes_in(self.file, self.source.variable)
        self.cubes = [by_name[path] for path in self._paths.values()]
        self._surroundings = Surroundings(self.cubes[0], self.variables, self.attrs)
        if len({(len(cube.shape), cube.shape[::2], cube.array.dtype) for cube in self.cubes}) > 1:
            raise ValueError("its two detectors differ in size or type; choose one with --variable")
        store = self.view([self._array(cube) for cube in self.cubes])
        wavelengths, flags = self._joined("List_Cw_{}"), self._joined("List_Cw_{}_Flags")
        good = None if wavelengths is None else (wavelengths > 0) & (True if flags is None else flags > 0)
        scaling = [self._scaling(name) for name in self._paths]
        counts = [cube.shape[1] for cube in self.cubes]
        scales, offsets = (None, None) if None in scaling else np.repeat(np.array(scaling), counts, axis=0).T
        metadata = Metadata(
            wavelengths=wavelengths,
            fwhm=self._joined("List_Fwhm_{}"),
            wavelength_units=None if wavelengths is None else "nm",
            good_bands=None if good is None else good.astype(float),
            scales=scales,
            offsets=offsets,
            history=text_of(self.attrs.get(HISTORY)),
        )
        self._surroundings.used.add(HISTORY)
        pairs = [(cube.name, f"PIXEL_{kind}_ERR_MATRIX") for cube in self.cubes for kind in ("SAT", "L2")]
        errors = [found.array for name, end in pairs if (found := by_name.get(name.replace("Cube", end)))]
        fitting = [matrix.shape for matrix in errors] == [cube.shape for cube in self.cubes]
        self._hold(store, metadata, errors=self.view(errors) if fitting else None)
        self.segments = store.spans
        if errors and not fitting:
            self.notes += ("its error matrices do not fit its cubes, and are not used",)

    def _joined(self, template: str) -> np.ndarray | None:
        parts = []
        for name, cube in zip(self._paths, self.cubes, strict=True):
            self._surroundings.used.add(template.format(name))
            if (part := per_band(self.attrs.get(template.format(name)), cube.shape[1])) is None:
                return None
            parts.append(part)
        return np.concatenate(parts)

    def _scaling(self, detector: str) -> tuple[float, float] | None:
        low, high = self._number(f"L2Scale{detector}Min"), self._number(f"L2Scale{detector}Max")
        if low is not None and high is not None:
            return (high - low) / 65535, low
        divisor = self._number(f"ScaleFactor_{detector}")
        return (1 / divisor, -(self._number(f"Offset_{detector}") or 0.0)) if divisor else None

    def _number(self, key: str) -> float | None:
        self._surroundings.used.add(key)
        number = per_band(self.attrs.get(key), 1)
        return None if number is None else float(number[0])
