"""Where files of named arrays keep a cube's metadata: the CF conventions, EMIT's and NEON's names."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from clearcube.formats.checks import MAX_SIDES
from clearcube.formats.containers.variables import Variable, nearest, text_of
from clearcube.formats.dtypes import storable
from clearcube.formats.envi.fields import place_of
from clearcube.formats.envi.header import Header, plain
from clearcube.formats.georeference import Georeference
from clearcube.formats.metadata import Metadata, from_band_names, per_band
from clearcube.formats.request import SCIENTIFIC, WriteRequest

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
EASTWARD = {"X", "projection_x_coordinate", "longitude", "degrees_east"}
GEOGRAPHIC = re.compile(r"degrees?_?[ne]|lat|lon", re.I)
MAP_UNITS = re.compile(r"m|met(er|re)s?|degree.*|.*f(oo|ee)?t", re.I)


class Surroundings:
    """A cube's attributes, its file's, and the small variables beside it, searched by name."""

    def __init__(self, cube: Variable, variables: Sequence[Variable], attrs: Mapping[str, Any]) -> None:
        self.cube, self._attrs = cube, attrs
        small = [v for v in variables if v.rank <= 1 and math.prod(v.shape) <= MAX_SIDES["rows"]]
        self._variables = nearest(small, cube)
        # The variables and attributes that went into `Metadata` or `Georeference`.
        self.used: set[str] = set()

    def spectral_axes(self) -> list[int]:
        counts = {math.prod(found.shape) for found in self._find(WAVELENGTHS)}
        return [axis for axis, side in enumerate(self.cube.shape) if side in counts]

    def metadata(self, bands: int, band_dim: str | None) -> Metadata:
        found = {name: self._list(pattern, bands) for name, (_, pattern) in LISTS.items()}
        if found["wavelengths"] is None and band_dim:
            axis = self._list(re.escape(band_dim), bands)
            found["wavelengths"] = axis if axis and _is_measured(axis) else None
        lists: dict[str, Any] = {name: variable.numbers() for name, variable in found.items() if variable}
        self.used.update(variable.name for variable in found.values() if variable)
        # NEON's is a divisor.
        for name, key in (*CF_SCALING.items(), ("scales", "Scale_Factor")):
            value = per_band(self.cube.attrs.get(key), 1)
            if (value := per_band(self.cube.attrs.get(key), bands) if value is None else value) is not None:
                lists[name] = np.resize(1 / value if key == "Scale_Factor" and value.all() else value, bands)
                self.used.add(key)
        units = _units(found["wavelengths"]) if found["wavelengths"] else None
        stated = Metadata(**lists, nodata=self._nodata(), history=self._text(HISTORY))
        stated = replace(stated, wavelength_units=units or self._text("wavelength_units?"))
        names = (self._text("band_names?|(mask|observation)_bands") or "").split("\n")
        return stated.completed(from_band_names([name.rstrip() for name in names], bands))

    def georeference(self, dims: Sequence[str | None]) -> Georeference | None:
        """`dims` names the rows' and the columns' dimension."""
        if map_info := self._text("Map_Info"):
            place, code = place_of(Header({"map info": "{" + plain(map_info) + "}"})), self._text("EPSG Code")
            return place and Georeference(f"EPSG:{code}" if code else place.crs, place.transform)
        mappings = (text_of(self.cube.attrs.get("grid_mapping")), "spatial_ref", "crs")
        mapping = next((v for name in mappings for v in self._variables if v.leaf == name), None)
        # Not the file's own attributes: EMIT's `geotransform` describes another grid than its cube's.
        attrs = mapping.attrs if mapping else {}
        crs = text_of(attrs.get("crs_wkt", attrs.get("spatial_ref"))) or self._text("crs_wkt")
        sides = {dim: side for dim, side in zip(self.cube.dims, self.cube.shape, strict=False) if side > 1}
        y, x = (self._list(re.escape(dim), sides[dim]) if dim in sides else None for dim in dims)
        if x and y:
            degrees = all(GEOGRAPHIC.match(_units(axis) or axis.leaf) for axis in (x, y))
            crs = crs or ("EPSG:4326" if degrees and mapping is None else None)
            transform = _regular_grid(x, y) if crs or mapping else None
            self.used.update([x.name, y.name] if transform else [])
        else:
            stated = text_of(attrs.get("GeoTransform")) or self._text("gdal_transform") or ""
            transform = None if (numbers := per_band(stated.split(), 6)) is None else tuple(numbers)
        if mapping and transform and (crs or "grid_mapping_name" not in attrs):
            self.used.add(mapping.name)
        return Georeference(crs, transform) if transform else None

    def _find(self, pattern: str) -> list[Variable]:
        def matching(attrs: Mapping[str, Any]) -> list[Variable]:
            keys = [key for key in attrs if re.fullmatch(pattern, key, re.IGNORECASE)]
            return [Variable(key, np.asarray(attrs[key])) for key in keys]

        variables = [v for v in self._variables if re.fullmatch(pattern, v.leaf, re.IGNORECASE)]
        return [*matching(self.cube.attrs), *variables, *matching(self._attrs)]

    def _list(self, pattern: str, length: int) -> Variable | None:
        fitting = (found for found in self._find(pattern) if math.prod(found.shape) == length)
        return next((found for found in fitting if per_band(found.read(), length) is not None), None)

    def _text(self, pattern: str) -> str | None:
        found = self._find(pattern)[:1]
        self.used.update(variable.name for variable in found)
        return found[0].text() if found else None

    def _nodata(self) -> float | None:
        for found in self._find(NODATA):
            self.used.add(found.name)
            value = found.read().ravel()
            if value.size and found.is_numeric:
                return value[0].item()
            if (number := per_band(found.text(), 1)) is not None:
                return float(number[0])
        return None


def _regular_grid(x: Variable, y: Variable) -> tuple[float, ...] | None:
    """The transform for evenly spaced pixel centres in the map's own units. `x` runs along the columns."""
    lines = []
    for axis in (x, y):
        centres = axis.numbers()
        even, step = np.linspace(centres[0], centres[-1], centres.size, retstep=True)
        # A hundredth of a pixel, beside what float32 loses.
        slack = abs(step) / 100 + (axis.array.dtype.itemsize < 8) * np.spacing(np.float32(max(abs(centres))))
        if not (step and MAP_UNITS.fullmatch(_units(axis) or "m") and max(abs(centres - even)) <= slack):
            return None
        lines.append((float(centres[0] - step / 2), float(step)))
    (left, width), (top, height) = lines
    rows_run_east = EASTWARD.intersection(map(text_of, y.attrs.values()))
    return (top, 0, height, left, width, 0) if rows_run_east else (left, width, 0, top, 0, height)


def _is_measured(axis: Variable) -> bool:
    """Whether a band coordinate holds wavelengths, and not just the bands' numbers."""
    units, is_fractional = _units(axis) or "1", bool((axis.numbers() % 1).any())
    return " since " not in units and (units != "1" or "wave" in axis.leaf.lower() or is_fractional)


def _units(variable: Variable) -> str | None:
    return text_of(variable.attrs.get("units", variable.attrs.get("Units")))


def describe(request: WriteRequest, dtype: np.dtype) -> tuple[dict[str, Any], list[Variable]]:
    """For a new file: the cube's attributes, and the variables to write beside it."""
    request.carry(*SCIENTIFIC)
    metadata, variables = request.metadata, []
    attrs: dict[str, Any] = {}
    if (fill := storable(metadata.nodata, dtype)) is not None:
        attrs["_FillValue"] = fill
    # Half of the scaling as CF's, which readers apply by themselves, would be worse than none.
    scaling = {name: vars(metadata)[name] for name in CF_SCALING if vars(metadata)[name] is not None}
    if all(np.ptp(values) == 0 for values in scaling.values()):
        attrs |= {CF_SCALING[name]: float(values[0]) for name, values in scaling.items()}
    for name, (key, _) in LISTS.items():
        if (values := vars(metadata)[name]) is not None and CF_SCALING.get(name) not in attrs:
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
    if crs := place.for_rasterio()["crs"]:
        attrs["crs_wkt"] = crs.to_wkt()
    variables = [Variable("spatial_ref", np.zeros((), np.int32), attrs=attrs)]
    left, width, row_turn, top, col_turn, height = place.transform
    if row_turn == col_turn == 0:
        variables.append(Variable("y", top + height * (np.arange(shape[0]) + 0.5), ("y",), {"axis": "Y"}))
        variables.append(Variable("x", left + width * (np.arange(shape[1]) + 0.5), ("x",), {"axis": "X"}))
    return variables
