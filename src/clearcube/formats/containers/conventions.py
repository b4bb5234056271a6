"""Where files of named arrays keep a cube's metadata: the CF conventions, EMIT's and NEON's names."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from clearcube.formats import georeference
from clearcube.formats.checks import MAX_SIDES
from clearcube.formats.containers.variables import Variable, nearest, text_of, texts_of
from clearcube.formats.dtypes import storable
from clearcube.formats.envi.header import Header, plain
from clearcube.formats.georeference import Georeference
from clearcube.formats.metadata import Metadata, per_band, uniform
from clearcube.formats.request import PICTURE_PARTS, WriteRequest

CUBE, HISTORY, DIMS = "cube", "clearcube_provenance", ("y", "x", "band")
WAVELENGTHS = r"(cent(er|re|ral)_?)?wave_?lengths?(_?(nm|um))?|wvls?|wls?|waves?|lambda|band_?cent(er|re)s?"
NODATA = r"_FillValue|missing_value|data_ignore_value|no_?data(_?value)?"
# The variable that we write for a field, and the names that we read it from.
LISTS = {
    "wavelengths": ("wavelength", WAVELENGTHS),
    "fwhm": ("fwhm", "fwhms?"),
    "good_bands": ("good_wavelengths", "good_wavelengths|bbl"),
    "scales": ("band_scale", "band_scale"),
    "offsets": ("band_offset", "band_offset"),
}
CF_SCALING = {"scales": "scale_factor", "offsets": "add_offset"}


class Surroundings:
    """A cube's attributes, its file's, and the small variables beside it, searched by name."""

    def __init__(self, cube: Variable, variables: Sequence[Variable], attrs: Mapping[str, Any]) -> None:
        self.cube, self._attrs = cube, attrs
        small = [v for v in variables if v.rank <= 1 and math.prod(v.shape) <= MAX_SIDES["rows"]]
        self._variables = nearest(small, cube)
        # The variables that went into `Metadata` or `Georeference`.
        self.used: set[str] = set()

    def band_counts(self) -> set[int]:
        return {math.prod(found.shape) for found in self._find(WAVELENGTHS)}

    def metadata(self, bands: int, band_dim: str | None) -> Metadata:
        found = {name: self._list(pattern, bands) for name, (_, pattern) in LISTS.items()}
        if found["wavelengths"] is None and band_dim:
            axis = self._list(re.escape(band_dim), bands)
            found["wavelengths"] = axis if axis and _is_measured(axis) else None
        lists = {name: per_band(variable.read(), bands) for name, variable in found.items() if variable}
        for name, key in CF_SCALING.items():
            if (value := per_band(self.cube.attrs.get(key), 1)) is not None:
                lists[name] = np.full(bands, value[0])
        # NEON's is a divisor.
        if (divisor := per_band(self.cube.attrs.get("Scale_Factor"), 1, unless=0)) is not None:
            lists["scales"] = np.full(bands, 1 / divisor[0])
        names = next((texts_of(variable.read()) for variable in self._find("band_names?")), [])
        units = _units(found["wavelengths"]) if found["wavelengths"] else None
        return Metadata(
            **lists,
            wavelength_units=units or self._text("wavelength_units?"),
            band_names=tuple(name.rstrip() for name in names) if len(names) == bands else None,
            nodata=self._nodata(),
            history=self._text(HISTORY),
        )

    def georeference(self, dims: Sequence[str | None]) -> Georeference | None:
        """`dims` names the rows' and the columns' dimension."""
        if map_info := self._text("Map_Info"):
            header = Header()
            header.update({"map info": "{" + plain(map_info) + "}"})
            place, code = georeference.from_envi(header), self._text("EPSG Code")
            return place and Georeference(f"EPSG:{code}" if code else place.crs, place.transform)
        mappings = (text_of(self.cube.attrs.get("grid_mapping")), "spatial_ref", "crs")
        # Not the file's own attributes: EMIT's `geotransform` describes another grid than its cube's.
        attrs = next((v.attrs for v in self._variables if v.leaf in mappings), {})
        self.used.update(filter(None, mappings))
        crs = text_of(attrs.get("crs_wkt", attrs.get("spatial_ref"))) or self._text("crs_wkt")
        y, x = (self._regular(dim) for dim in dims)
        if x and y and crs:
            return Georeference(crs, (x[0], x[1], 0, y[0], 0, y[1]))
        stated = text_of(attrs.get("GeoTransform")) or self._text("gdal_transform") or ""
        transform = per_band(stated.split(), 6)
        return None if transform is None else Georeference(crs, tuple(transform))

    def _find(self, pattern: str) -> Iterator[Variable]:
        def matching(attrs: Mapping[str, Any]) -> list[Variable]:
            keys = [key for key in attrs if re.fullmatch(pattern, key, re.IGNORECASE)]
            return [Variable(key, np.asarray(attrs[key])) for key in keys]

        variables = [v for v in self._variables if re.fullmatch(pattern, v.leaf, re.IGNORECASE)]
        for variable in (*matching(self.cube.attrs), *variables, *matching(self._attrs)):
            self.used.add(variable.name)
            yield variable

    def _list(self, pattern: str, length: int) -> Variable | None:
        return next((found for found in self._find(pattern) if math.prod(found.shape) == length), None)

    def _text(self, pattern: str) -> str | None:
        return next((found.text() for found in self._find(pattern)), None)

    def _nodata(self) -> float | None:
        for found in self._find(NODATA):
            value = found.read().ravel()
            if value.size and found.is_numeric:
                return value[0].item()
            if (number := per_band(found.text(), 1)) is not None:
                return float(number[0])
        return None

    def _regular(self, dim: str | None) -> tuple[float, float] | None:
        """The first edge and the step of evenly spaced pixel centres."""
        axis = next((v for v in self._find(re.escape(dim)) if v.is_numeric), None) if dim else None
        if axis is None or (centres := axis.read().ravel().astype(float)).size < 2:
            return None
        step = (centres[-1] - centres[0]) / (centres.size - 1)
        return (centres[0] - step / 2, step) if np.allclose(np.diff(centres), step, rtol=0.05) else None


def _is_measured(axis: Variable) -> bool:
    """Whether a band coordinate holds wavelengths, and not just the bands' numbers."""
    return bool(_units(axis)) or (axis.array.dtype.kind == "f" and bool((axis.read() % 1).any()))


def _units(variable: Variable) -> str | None:
    return text_of(variable.attrs.get("units", variable.attrs.get("Units")))


def describe(request: WriteRequest, dtype: np.dtype) -> tuple[dict[str, Any], list[Variable]]:
    """For a new file: the cube's attributes, and the variables to write beside it."""
    request.carry_all_but(*PICTURE_PARTS)
    metadata, variables = request.metadata, []
    attrs: dict[str, Any] = {}
    if (fill := storable(metadata.nodata, dtype)) is not None:
        attrs["_FillValue"] = fill
    # Half of the scaling as CF's, which readers apply by themselves, would be worse than none.
    scaling = {name: getattr(metadata, name) for name in CF_SCALING if getattr(metadata, name) is not None}
    if all(uniform(values) is not None for values in scaling.values()):
        attrs |= {CF_SCALING[name]: uniform(values) for name, values in scaling.items()}
    for name, (key, _) in LISTS.items():
        if (values := getattr(metadata, name)) is not None and CF_SCALING.get(name) not in attrs:
            units = name in ("wavelengths", "fwhm") and metadata.wavelength_units
            variables.append(Variable(key, values, DIMS[2:], {"units": units} if units else {}))
    if metadata.band_names:
        variables.append(Variable("band_names", np.array(metadata.band_names), DIMS[2:]))
    if variables:
        attrs["coordinates"] = " ".join(variable.name for variable in variables)
    if place := request.like.georeference():
        attrs["grid_mapping"] = "spatial_ref"
        variables += _grid(place, request.shape)
    return attrs, variables


def _grid(place: Georeference, shape: Sequence[int]) -> list[Variable]:
    attrs = {"GeoTransform": " ".join(str(float(number)) for number in place.transform)}
    if place.crs:
        attrs["crs_wkt"] = georeference.as_wkt(place.crs)
    variables = [Variable("spatial_ref", np.zeros((), np.int32), attrs=attrs)]
    left, width, row_turn, top, col_turn, height = place.transform
    if row_turn == col_turn == 0:
        variables.append(Variable("y", top + height * (np.arange(shape[0]) + 0.5), ("y",)))
        variables.append(Variable("x", left + width * (np.arange(shape[1]) + 0.5), ("x",)))
    return variables
