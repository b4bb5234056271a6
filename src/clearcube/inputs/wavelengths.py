"""Wavelengths in nm or µm: compare them, pick bands by them, and resample onto them."""

import re

import numpy as np

from clearcube.execution.scene import Scene

WAVELENGTH_NAME = re.compile(r"\W*(wave(?!.?num).*|wv?l|lambda|λ|nm|[uμ]m)(\W.*|_.*)?", re.I)
# Wavelengths agree when they differ by less than this share of the usual step between bands.
TOLERANCE = 0.25
# A list may be in nm where the other is in µm, or the reverse.
FACTORS = (1, 1e3, 1e-3)
SYMBOLS = {r"nm|nanomet\w*": "nm", r"[uµμ]m|micro(met|n)\w*": "µm"}
NANOMETRES = {"nm": 1, "µm": 1e3}
# Without a unit, a list that stays below this is in µm.
LONGEST_IN_MICROMETRES = 100
NUMBER = r"\d+(?:\.\d*)?"
RANGE = re.compile(rf"({NUMBER})(?:\s*(?:nm|[uµμ]m)?\s*[-–]\s*({NUMBER}))?\s*(nm|[uµμ]m)?", re.I)
# With fewer samples than this within a band's width, a spectrum is as coarse as the band already.
FEWEST_SAMPLES = 3


def unit_symbol(units: str | None) -> str:
    """A file's unit of wavelength, in short. Empty if it has none, for which ENVI writes "Unknown"."""
    units = (units or "").strip()[:40]
    symbols = (symbol for pattern, symbol in SYMBOLS.items() if re.fullmatch(pattern, units, re.I))
    return next(symbols, "" if units.lower() == "unknown" else units)


def tolerance(wavelengths: np.ndarray) -> float:
    """How far another list may be from `wavelengths` and still name the same bands."""
    return TOLERANCE * float(np.median(np.abs(np.diff(wavelengths)))) if wavelengths.size > 1 else 0.0


def require_same_bands(scene: Scene, bands: int, wavelengths: np.ndarray | None, other: str) -> None:
    """Refuse a scene whose bands are not those of `other`, such as "the model"."""
    if scene.shape[2] != bands:
        raise ValueError(f"{other} has {bands} bands, but the cube has {scene.shape[2]}")
    if wavelengths is None or scene.wavelengths is None:
        return
    theirs = min(
        (wavelengths * factor for factor in FACTORS), key=lambda w: np.abs(w - scene.wavelengths).sum()
    )
    apart = np.abs(theirs - scene.wavelengths)
    band = int(apart.argmax())
    if apart[band] > max(tolerance(scene.wavelengths), 1e-6 * theirs[band]):
        raise ValueError(
            f"{other} has other wavelengths: band {band} is at {theirs[band]:g}, "
            f"but at {scene.wavelengths[band]:g} in the cube"
        )


def bands_named(text: str, scene: Scene) -> list[int]:
    """The bands in a list such as "0-3, 107, 1350-1450nm, 1.8-1.95um". Ranges include both ends."""
    bands: list[int] = []
    for item in filter(None, map(str.strip, re.split("[,;]", text))):
        match = RANGE.fullmatch(item)
        if not match or not (match[3] or re.fullmatch(r"[\d\s–-]+", item)):
            raise ValueError(
                f"bad_bands must be indices or wavelengths, as in '0-3,1350-1450nm'; got {item!r}"
            )
        low, high = sorted((float(match[1]), float(match[2] or match[1])))
        if match[3]:
            bands += _within(scene, low * _nanometres(match[3]), high * _nanometres(match[3]), item)
        elif high < scene.shape[2]:
            bands += range(int(low), int(high) + 1)
        else:
            last = scene.shape[2] - 1
            raise ValueError(
                f"bad_bands must lie between 0 and {last}, got {item}: wavelengths need nm or um"
            )
    return bands


def _within(scene: Scene, low: float, high: float, item: str) -> list[int]:
    if scene.wavelengths is None:
        raise ValueError(f"bad_bands names {item}, but the cube has no wavelengths: give band indices")
    units = unit_symbol(scene.wavelength_units)
    units = units or ("µm" if scene.wavelengths.max() < LONGEST_IN_MICROMETRES else "nm")
    centres = scene.wavelengths * _nanometres(units)
    # One wavelength names the band that it falls in.
    slack = 2 * tolerance(centres) if low == high else 1e-6 * high
    found = np.flatnonzero((low - slack <= centres) & (centres <= high + slack))
    if not found.size and not centres.min() < low <= high < centres.max():
        raise ValueError(f"no band lies at {item}: the cube spans {centres.min():g} to {centres.max():g} nm")
    return found.tolist()


def _nanometres(units: str) -> float:
    if (symbol := unit_symbol(units)) not in NANOMETRES:
        raise ValueError(f"the cube's bands are in {symbol!r}, not nm or um: give band indices")
    return NANOMETRES[symbol]


def resample(
    axis: np.ndarray, values: np.ndarray, centres: np.ndarray, widths: np.ndarray | None
) -> np.ndarray:
    """(series, bands): `values` along `axis`, at the band `centres`; NaN for bands beyond its ends.

    Where the axis is finer than a band's full width at half maximum, the band sees a Gaussian mean.
    """
    reach = 2 * tolerance(centres)
    axis = max((axis * factor for factor in FACTORS), key=lambda one: _covered(one, centres, reach).sum())
    order = np.argsort(axis, kind="stable")
    axis, values = axis[order], values[:, order]
    resampled = np.array([np.interp(centres, axis, series) for series in values])
    cells = np.gradient(axis)
    for band, (centre, width) in enumerate(zip(centres, () if widths is None else widths, strict=False)):
        first, inner, outer, last = np.searchsorted(axis, centre + width * np.array([-2, -0.5, 0.5, 2]))
        if outer - inner >= FEWEST_SAMPLES:
            response = cells[first:last] * 0.5 ** ((2 * (axis[first:last] - centre) / width) ** 2)
            resampled[:, band] = values[:, first:last] @ response / response.sum()
    return np.where(_covered(axis, centres, reach), resampled, np.nan)


def _covered(axis: np.ndarray, centres: np.ndarray, reach: float) -> np.ndarray:
    return (axis.min() - reach <= centres) & (centres <= axis.max() + reach)
