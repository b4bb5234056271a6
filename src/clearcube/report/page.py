"""Fill the page's template with a summary and with the evidence, packed for its script."""

import base64
import html
import json
from importlib.resources import files
from string import Template
from typing import Any

import numpy as np

from clearcube import __version__
from clearcube.report.evidence import UNTOUCHED, Evidence, Grid, Observer, Values, spread
from clearcube.results.fitted import Fitted
from clearcube.results.residuals import band_correlation, residual

LEVELS = 2**14 - 1
HISTOGRAM_BINS = 61
HISTOGRAM_SIGMAS = 6
CORRELATED_BANDS = 300
LONGEST_TEXT = 4000


def render(
    title: str,
    fitted: Fitted,
    observer: Observer,
    evidence: Evidence,
    wavelengths: np.ndarray | None,
    wavelength_units: str | None,
) -> str:
    """The whole page. Every text is escaped, since it may come from the user's file."""
    pictures, spectra = (
        Values(*map(np.concatenate, zip(*parts, strict=True)))
        for parts in (evidence.pictures, evidence.spectra)
    )
    shown, charted = observer.pictures.bands, observer.spectra.bands
    correlated = spread(charted.size, CORRELATED_BANDS)
    with np.errstate(invalid="ignore"):
        removed, replaced, saturated = (evidence.band_sums[1:] / evidence.band_sums[0])[:, charted]
        profiles = evidence.column_sums[1:] / evidence.column_sums[0]
    data = {
        "pictures": _packed(observer.pictures, pictures, fitted.noise[shown], wavelengths),
        "spectra": _packed(observer.spectra, spectra, fitted.noise[charted], wavelengths),
        "units": (wavelength_units or "")[:40],
        "firstPicture": shown.tolist().index(fitted.noisiest_band),
        "rebuilt": np.intersect1d(fitted.rebuilt_bands, np.union1d(shown, charted)),
        "shift": -removed,
        "replaced": replaced,
        "saturated": saturated,
        "columns": observer.columns,
        "profiles": profiles.transpose(2, 0, 1),
        "histograms": _histograms(fitted, shown, pictures),
        "correlation": np.float32(band_correlation(residual(*spectra[:2])[..., correlated])),
    }
    assets = files(__package__)
    return Template((assets / "page.html").read_text("utf-8")).substitute(
        title=_text(title),
        version=__version__,
        facts="".join(
            f"<dt>{_text(name)}</dt><dd>{_text(fact)}</dd>" for name, fact in fitted.facts().items()
        ),
        style=(assets / "page.css").read_text("utf-8"),
        data=json.dumps(data, default=_typed_array).replace("<", "\\u003c"),
        script="\n".join((assets / name).read_text("utf-8") for name in ("chart.js", "page.js")),
    )


def _text(text: str) -> str:
    return html.escape(text if len(text) <= LONGEST_TEXT else text[:LONGEST_TEXT] + "…")


def _typed_array(array: np.ndarray) -> dict[str, str]:
    """An array in a form that the script turns into a typed array."""
    kind = array.dtype.str[1:] if array.dtype in (np.int8, np.uint16, np.float32) else "f8"
    return {"type": kind, "base64": base64.b64encode(array.astype(f"<{kind}").tobytes()).decode()}


def _packed(grid: Grid, values: Values, noise: np.ndarray, wavelengths: np.ndarray | None) -> dict[str, Any]:
    """Three bytes a value, band after band.

    The result takes 14 bits across its band's range, beside 2 of flags. The residual takes 8 on an asinh
    scale, which is fine near zero and still reaches the largest impulse.
    """
    present = values.flags != UNTOUCHED
    after = np.where(present, values.after, np.nan)
    low = np.nan_to_num(np.fmin.reduce(after, axis=(0, 1))).astype(np.float64)
    step = np.nan_to_num(np.fmax.reduce(after, axis=(0, 1)) / LEVELS - low / LEVELS)
    levels = np.nan_to_num((after - low) / np.where(step > 0, step, 1)).clip(0, LEVELS).round()
    unit = np.where(noise > 0, noise, 1)
    removed = np.arcsinh(residual(values.before, values.after) / unit)
    reach = np.abs(removed).max(axis=(0, 1), initial=1) / 127
    return {
        "rows": grid.rows,
        "cols": grid.cols,
        "bands": grid.bands,
        "wavelengths": None if wavelengths is None else wavelengths[grid.bands],
        "noise": noise,
        "low": low,
        "step": step,
        "reach": reach,
        "after": (levels.astype(np.uint16) << 2 | values.flags).transpose(2, 0, 1),
        "removed": (removed / reach).round().astype(np.int8).transpose(2, 0, 1),
    }


def _histograms(fitted: Fitted, bands: np.ndarray, pictures: Values) -> np.ndarray:
    """(bands, 3, bins): the bins' centres, the density of the residual and the density that was fitted."""
    histograms = np.full((bands.size, 3, HISTOGRAM_BINS), np.nan)
    for index, (band, noise) in enumerate(zip(bands.tolist(), fitted.noise[bands], strict=True)):
        before, after, flags = (array[..., index] for array in pictures)
        removed = residual(before, after)[flags != UNTOUCHED]
        if noise > 0 and removed.size:
            edges = np.linspace(-1, 1, HISTOGRAM_BINS + 1) * HISTOGRAM_SIGMAS * noise
            centres = (edges[1:] + edges[:-1]) / 2
            measured = np.histogram(removed, edges)[0] / removed.size / np.diff(edges)
            histograms[index] = centres, measured, fitted.density(centres, band)
    return histograms
