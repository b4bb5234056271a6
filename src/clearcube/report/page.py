"""Fill the page's template with a summary, the evidence and the scripts that draw it."""

import html
import json
import math
from dataclasses import asdict
from importlib.resources import files
from string import Template
from typing import Any

import numpy as np

from clearcube import __version__
from clearcube.report.bands import colour_bands, line_breaks
from clearcube.report.evidence import PLAIN, Cutout, Evidence, Observer
from clearcube.report.layers import joined, packed_layers
from clearcube.results.residuals import band_correlation, residual
from clearcube.results.summary import Summary
from clearcube.results.verdict import LIMITS

MOST_BYTES = 14_900_000
SCRIPTS = ("data.js", "plot.js", "pictures.js", "charts.js", "places.js", "page.js")
DENSITY_SIGMAS = np.linspace(-6, 6, 37)
CORRELATED_BANDS, CORRELATED_PIXELS = 256, 4000
LONGEST_TEXT = 4000


def render(title: str, summary: Summary, observer: Observer, evidence: Evidence) -> str:
    """The whole page. Every text is escaped, since it may come from the user's file."""
    overview, assets = joined(evidence.overview), files(__package__)
    facts = summary.facts()
    parts = {
        "title": _text(title),
        "version": __version__,
        "judgement": "sound" if summary.verdict.looks_like_noise else "doubted",
        "verdict": _text(facts.pop("verdict")),
        "facts": "".join(f"<dt>{_text(name)}</dt><dd>{_text(fact)}</dd>" for name, fact in facts.items()),
        "style": (assets / "page.css").read_text("utf-8"),
        "plotly": (files("plotly") / "package_data" / "plotly.min.js").read_text("utf-8"),
        "script": "\n".join((assets / name).read_text("utf-8") for name in SCRIPTS),
        "scene": json.dumps(_scene(summary, observer, evidence, overview), default=_listed).replace(
            "<", "\\u003c"
        ),
    }
    template = (assets / "page.html").read_text("utf-8")
    room = MOST_BYTES - sum(len(text.encode(errors="replace")) for text in (template, *parts.values()))
    noise, integers = summary.noise[observer.bands], summary.value_units == "DN"
    layers = packed_layers(observer, evidence, overview, noise, integers=integers, room=room)
    return Template(template).substitute(parts, layers=layers)


def _scene(summary: Summary, observer: Observer, evidence: Evidence, overview: Cutout) -> dict[str, Any]:
    """All but the layers. Bands count within those that the page holds, and `numbers` gives the file's."""
    held, verdict = observer.bands, summary.verdict
    numbers = np.arange(summary.shape[2])[held]
    wavelengths = None if summary.wavelengths is None else summary.wavelengths[held]
    with np.errstate(invalid="ignore"):
        replaced, saturated = 100 * evidence.flag_counts / math.prod(summary.shape[:2])
    return {
        "rows": summary.shape[0],
        "cols": summary.shape[1],
        "numbers": numbers,
        "bandStep": held.step,
        "wavelengths": wavelengths,
        "wavelengthUnits": summary.wavelength_symbol,
        "valueUnits": summary.value_units,
        "breaks": line_breaks(numbers if wavelengths is None else wavelengths),
        "colour": colour_bands(wavelengths, observer.denoised),
        "firstBand": (verdict.doubts[0].worst_band if verdict.doubts else summary.noisiest_band) // held.step,
        "denoised": observer.denoised,
        "rebuilt": np.isin(numbers, summary.rebuilt_bands),
        "noise": summary.noise[held],
        "unit": observer.unit,
        "findings": [
            {"text": text, "band": band}
            for sizes, text in zip(summary.finding_sizes.values(), summary.findings_in_words, strict=True)
            if (band := _clearest_band(sizes[held], observer, replaced)) is not None
        ],
        "doubts": [asdict(doubt) for doubt in verdict.doubts],
        "measures": {
            "excess": verdict.removed[held],
            "structure": verdict.structure[held],
            "shift": verdict.shift[held],
        },
        "limits": LIMITS,
        "replaced": replaced,
        "saturated": saturated,
        "flagged": summary.replaced_count + summary.saturated_count,
        "sigmas": DENSITY_SIGMAS,
        "densities": [
            [
                float(f"{value:.3g}")
                for value in np.nan_to_num(noise * summary.density(noise * DENSITY_SIGMAS, band))
            ]
            if noise > 0
            else []
            for band, noise in zip(numbers.tolist(), summary.noise[held], strict=True)
        ],
        **_correlation(overview, numbers),
    }


def _clearest_band(sizes: np.ndarray, observer: Observer, replaced: np.ndarray) -> int | None:
    """Where a finding is largest or, without a size, has most faults. None if no band stands out."""
    relative = np.nan_to_num(sizes) / observer.unit
    if not relative.any() and np.isnan(sizes[observer.denoised]).any():
        relative = replaced * ~np.isnan(sizes)
    return int(relative.argmax()) if relative.any() else None


def _correlation(overview: Cutout, numbers: np.ndarray) -> dict[str, Any]:
    """In hundredths, between evenly spread bands."""
    pixels = math.ceil(overview.after[..., 0].size / CORRELATED_PIXELS)
    bands = slice(None, None, math.ceil(numbers.size / CORRELATED_BANDS))
    before, after, flags = (part.reshape(1, -1, numbers.size)[:, ::pixels, bands] for part in overview[2:])
    correlation = band_correlation(np.where(flags == PLAIN, residual(before, after), 0))
    return {"correlated": numbers[bands], "correlation": np.round(100 * correlation)}


def _listed(array: np.ndarray) -> list[Any]:
    """JSON has null for what is not a number."""
    return np.where(np.isfinite(array), array.astype(object), np.array(None)).tolist()


def _text(text: str) -> str:
    return html.escape(text if len(text) <= LONGEST_TEXT else text[:LONGEST_TEXT] + "…")
