"""Read spectra from a CSV file, and match them to a cube's bands."""

import csv
import re
from pathlib import Path

import numpy as np

from clearcube.inputs.table import Series, read_series

AXIS_NAME = re.compile(r"\W*(wave.*|wv?l|lambda|λ|(band|channel).*|index|nm|[uμ]m)(\W.*|_.*)?", re.I)
WIDTH_NAME = re.compile(r"\W*fwhm.*", re.I)
# Wavelengths agree when they differ by less than this share of the usual step between bands.
WAVELENGTH_TOLERANCE = 0.25


def read_spectra(path: str | Path, bands: int, wavelengths: np.ndarray | None = None) -> np.ndarray:
    """(spectra, bands) from a table with one spectrum in each column, or in each row.

    Band numbers or wavelengths may come first; they must be the cube's, and set the order.
    """
    # Only the numbers matter, so a name in another encoding does no harm.
    text = Path(path).read_text(encoding="utf-8-sig", errors="replace")
    if "\0" in text:
        raise ValueError(f"{path} is not UTF-8 text: save it as CSV")
    try:
        return _spectra(read_series(text, bands), wavelengths)
    except (ValueError, csv.Error) as error:
        raise ValueError(f"{path}: {error}") from None


def _spectra(series: list[Series], wavelengths: np.ndarray | None) -> np.ndarray:
    """The series that are spectra, in the order of the cube's bands."""
    order = np.arange(series[0].values.size)
    spectra: list[np.ndarray] = []
    for one in series:
        # A name alone is not enough: "banded iron" and "wavellite" are spectra.
        named = AXIS_NAME.fullmatch(one.name) and abs(np.sign(np.diff(one.values)).sum()) >= 0.8 * (
            order.size - 1
        )
        may_be_axis = named or (not spectra and len(series) > 1)
        if may_be_axis and (matched := _band_order(one.values, wavelengths)) is not None:
            order = matched
        elif named and wavelengths is not None:
            raise ValueError(f"{one.name!r} does not match the cube's bands: resample the spectra to them")
        elif named or WIDTH_NAME.fullmatch(one.name):
            continue
        elif one is series[0] and may_be_axis and order.size > 4 and (np.diff(one.values) > 0).all():
            raise ValueError(
                "the first series only rises: name it 'wavelength' if it is that, or put band numbers first"
            )
        else:
            spectra.append(one.values)
    if not spectra:
        raise ValueError("found wavelengths, but no spectrum")
    return np.array(spectra)[:, order]


def _band_order(values: np.ndarray, wavelengths: np.ndarray | None) -> np.ndarray | None:
    """Each band's place in `values`, if these are band numbers or the wavelengths, in nm or in µm."""
    axes = [np.arange(values.size), np.arange(1, values.size + 1)]
    tolerances = [0.0, 0.0]
    if wavelengths is not None and values.size > 1:
        step = np.median(np.abs(np.diff(wavelengths)))
        axes += [wavelengths * factor for factor in (1, 1e3, 1e-3)]
        tolerances += [WAVELENGTH_TOLERANCE * step * factor for factor in (1, 1e3, 1e-3)]
    for axis, tolerance in zip(axes, tolerances, strict=True):
        # As given first: where detectors overlap, rounded wavelengths may sort differently.
        for order in (np.arange(values.size), np.argsort(values)[np.argsort(np.argsort(axis))]):
            if (np.abs(values[order] - axis) <= tolerance).all():
                return order
    return None
