"""What a file says about its cube, in terms that every format shares."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

PHRASES = {
    "wavelengths": "wavelengths",
    "fwhm": "FWHM",
    "wavelength_units": "wavelength units",
    "good_bands": "bad-band list",
    "band_names": "band names",
    "scales": "scale factors",
    "offsets": "offsets",
    "nodata": "no-data value",
    "history": "provenance",
}
SPOKEN_WAVELENGTH = re.compile(r"(\d+(?:\.\d+)?)[ _]?((?:nano|micro)meters?|[nuµμ]m)(?![a-z])", re.I)


@dataclass(frozen=True, eq=False)
class Metadata:
    """Arrays have a value per band. Physical values are `stored * scales + offsets`, never applied here."""

    wavelengths: np.ndarray | None = None
    fwhm: np.ndarray | None = None
    wavelength_units: str | None = None
    good_bands: np.ndarray | None = None
    band_names: tuple[str, ...] | None = None
    scales: np.ndarray | None = None
    offsets: np.ndarray | None = None
    nodata: float | None = None
    history: str | None = None

    def present(self) -> dict[str, str]:
        """The fields that are set, each with its name in words."""
        return {name: phrase for name, phrase in PHRASES.items() if vars(self)[name] is not None}

    def completed(self, other: Metadata) -> Metadata:
        """With what it lacks taken from `other`. Fields that only hold together come from one of the two."""
        taken = {name for name in other.present() if name not in self.present()}
        if self.wavelengths is not None and not np.array_equal(self.wavelengths, other.wavelengths):  # type: ignore[arg-type]
            taken -= {"fwhm", "wavelength_units"}
        if self.scales is not None or self.offsets is not None:
            taken -= {"scales", "offsets"}
        taken |= {"wavelength_units"} if "wavelengths" in taken else set()
        return replace(self, **{name: vars(other)[name] for name in taken})


def from_band_names(names: Sequence[str | None], bands: int) -> Metadata:
    """The names, and the wavelengths if each gives one, as in "376.44 Nanometers" or "leaf_550nm"."""
    if len(names) != bands or not any(names):
        return Metadata()
    found = [match for name in names if (match := SPOKEN_WAVELENGTH.search(name or ""))]
    units = {match[2] for match in found}
    wavelengths = per_band([match[1] for match in found], bands) if len(units) == 1 else None
    unit = None if wavelengths is None else units.pop()
    return Metadata(wavelengths, wavelength_units=unit, band_names=tuple(name or "" for name in names))


def per_band(values: Any, bands: int, *, unless: float | None = None) -> np.ndarray | None:
    """`values` as a float per band; None if they are something else, or all equal to `unless`."""
    try:
        numbers = np.asarray(values, dtype=np.float64).ravel()
    except TypeError, ValueError:
        return None
    if values is None or numbers.size != bands or (unless is not None and (numbers == unless).all()):
        return None
    return numbers


def listed(what: str, names: list[str], limit: int = 6) -> list[str]:
    """One phrase for some named things, or none if there are none."""
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return [f"{what} ({', '.join(names[:limit])}{more})"] if names else []
