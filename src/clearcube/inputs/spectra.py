"""Read series of numbers by band or by wavelength from a table, and bring them onto a cube's bands."""

import csv
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from clearcube.execution.scene import Scene
from clearcube.formats.checks import reading
from clearcube.inputs.describe import wavelength_coordinate
from clearcube.inputs.frame import is_labelled
from clearcube.inputs.table import Series, read_series
from clearcube.inputs.wavelengths import FACTORS, WAVELENGTH_NAME, resample, tolerance

AXIS_NAME = re.compile(rf"{WAVELENGTH_NAME.pattern}|\W*((wave|band|channel).*|index(\W.*|_.*)?)", re.I)
WIDTH_NAME = re.compile(r"\W*fwhm.*", re.I)
# A sensor's wavelengths step back where its detectors overlap.
NEARLY_ALL = 0.95


def is_table(given: Any) -> bool:
    """Whether `given` is a path, columns by name as in a dictionary or a data frame, or labelled spectra."""
    if is_labelled(given):
        return given.ndim < 3 and wavelength_coordinate(given) is not None
    return isinstance(given, str | os.PathLike | Mapping) or hasattr(given, "columns")


def read_spectra(table: Any, scene: Scene) -> np.ndarray:
    """(spectra, bands) from a table of spectra. Beyond its wavelengths they are zero."""
    return np.nan_to_num([one.values for one in read_by_band(table, scene, as_sensed=True)])


def read_by_band(table: Any, scene: Scene, *, as_sensed: bool = False) -> list[Series]:
    """The series of a CSV file's columns or rows, or of named columns, each with a value for every band.

    Band numbers or wavelengths may come first, and set the order. Other wavelengths than the cube's are
    resampled, `as_sensed` through each band's response; bands beyond them get NaN.
    """
    if isinstance(table, np.ndarray):
        return _on_bands([Series("", column) for column in table.T], scene, as_sensed)
    if is_labelled(table) and (axis := wavelength_coordinate(table)) is not None:
        rows = np.atleast_2d(table.transpose(..., *axis.dims))
        table = {"wavelength": axis, **dict(enumerate(rows))}
    if not isinstance(table, str | os.PathLike):
        series = [Series(str(name), np.asarray(values, np.float64)) for name, values in table.items()]
        if len({one.values.shape for one in series}) != 1 or series[0].values.ndim != 1:
            raise ValueError("a table's columns must be lists of numbers of one length")
        return _on_bands(series, scene, as_sensed)
    # Only the numbers matter, so a name in another encoding does no harm.
    with reading(Path(table)):
        text = Path(table).read_text(encoding="utf-8-sig", errors="replace")
    if "\0" in text:
        raise ValueError(f"{table} is not UTF-8 text: save it as CSV")
    try:
        return _on_bands(read_series(text, scene.shape[2], any_length=True), scene, as_sensed)
    except (ValueError, csv.Error) as error:
        raise ValueError(f"{table}: {error}") from None


def _on_bands(series: list[Series], scene: Scene, as_sensed: bool) -> list[Series]:
    bands, length = scene.shape[2], series[0].values.size
    order, axis = np.arange(length) if length == bands else None, None
    found: list[Series] = []
    for one in series:
        # A name alone is not enough: "banded iron" and "wavellite" are spectra.
        rising = np.sign(np.diff(one.values))
        steady = abs(rising.sum()) >= 0.8 * (length - 1)
        named, first = AXIS_NAME.fullmatch(one.name) and steady, one is series[0] and len(series) > 1
        if (named or (not found and len(series) > 1)) and (
            matched := _band_order(one.values, bands, scene.wavelengths)
        ) is not None:
            order = matched
        elif scene.wavelengths is not None and (
            (named and WAVELENGTH_NAME.fullmatch(one.name))
            or (first and steady and not named and length != bands)
        ):
            axis = one.values
        elif named and length == bands and scene.wavelengths is not None:
            raise ValueError(f"{one.name!r} does not match the cube's bands: give wavelengths in nm or µm")
        elif named or WIDTH_NAME.fullmatch(one.name):
            continue
        elif first and length > 4 and (rising > 0).mean() >= (1 if as_sensed else NEARLY_ALL):
            raise ValueError(
                "the first series only rises: name it 'wavelength' if it is that, or put band numbers first"
            )
        else:
            found.append(one)
    if not found:
        raise ValueError("found wavelengths, but no spectrum")
    values = np.array([one.values for one in found])
    if axis is not None and scene.wavelengths is not None:
        values = resample(axis, values, scene.wavelengths, _widths(scene) if as_sensed else None)
        if np.isnan(values).all():
            spans = (f"{ends.min():g} to {ends.max():g}" for ends in (axis, scene.wavelengths))
            raise ValueError("its wavelengths, {}, lie outside the cube's, {}".format(*spans))
    elif order is None:
        remedy = "the cube has no wavelengths" if scene.wavelengths is None else "found no wavelengths"
        raise ValueError(
            f"expected a number for each of the cube's {bands} bands, got {length}, and {remedy}"
        )
    else:
        values = values[:, order]
    return [Series(one.name, row) for one, row in zip(found, values, strict=True)]


def _widths(scene: Scene) -> np.ndarray | None:
    """Where the cube states none, bands are taken to be as wide as they usually lie apart."""
    if scene.fwhm is not None or scene.wavelengths is None or scene.shape[2] < 2:
        return scene.fwhm
    return np.full(scene.shape[2], np.median(np.abs(np.diff(scene.wavelengths))))


def _band_order(values: np.ndarray, bands: int, wavelengths: np.ndarray | None) -> np.ndarray | None:
    """Each band's place in `values`, if these are band numbers or the wavelengths, in nm or in µm."""
    if values.size != bands:
        return None
    axes = [np.arange(bands), np.arange(1, bands + 1)]
    tolerances = [0.0, 0.0]
    if wavelengths is not None and bands > 1:
        axes += [wavelengths * factor for factor in FACTORS]
        tolerances += [tolerance(wavelengths) * factor for factor in FACTORS]
    for axis, within in zip(axes, tolerances, strict=True):
        # As given first: where detectors overlap, rounded wavelengths may sort differently.
        for order in (np.arange(bands), np.argsort(values)[np.argsort(np.argsort(axis))]):
            if (np.abs(values[order] - axis) <= within).all():
                return order
    return None
