"""Learn a scene's units from its sample: first what is no measurement, then the rest's spread."""

from dataclasses import replace
from typing import Any

import numpy as np

from clearcube.engine.fill import Extent
from clearcube.engine.labels import bands_of_few_levels
from clearcube.engine.missing import MissingRule, informative, zeros_are_counts
from clearcube.engine.units import Units

QUANTILE_PIXELS, EXTENT_VALUES = 1024, 30_000
# A band that is nearly all missing, with fewer values than this, cannot be fitted and passes through.
FEWEST_VALUES = 300
# The spread is taken from the deciles, but from no further out than this many times the quartiles.
WIDEST_TAILS = 20
GOLDEN = (5**0.5 - 1) / 2


def measure_units(
    sample: np.ndarray,
    mask: np.ndarray | None,
    *,
    nodata: float | None,
    bad_bands: tuple[int, ...] = (),
    common_scale: bool = False,
) -> Units:
    """The units of a (rows, cols, bands) sample, which neither fill nor outliers can move."""
    bands = np.arange(sample.shape[2])
    missing = MissingRule(nodata).find(sample, mask)
    among = informative(sample, missing)
    ordered = _ordered(sample, missing, among)
    labels, blank_bands = bands_of_few_levels(sample, missing, ordered)
    bad_bands = (*bad_bands, *blank_bands)
    varied = np.setdiff1d(bands[np.fmax.reduce(ordered, axis=1) > ordered[:, 0]], [*labels, *bad_bands])
    varied = varied if varied.size else np.setdiff1d(bands, bad_bands)
    units = Units(varied, np.zeros(varied.size), np.ones(varied.size), MissingRule(nodata))
    if not varied.size:
        return units

    step = ordered[varied].size // EXTENT_VALUES + 1
    quantiles = ordered[varied, min(step, ordered.shape[1]) // 2 :: step]
    extent = Extent.of(quantiles[~np.isnan(quantiles)])
    measured = units.usable(sample)
    units = replace(units, extent=extent).with_fill_of(sample, mask)
    if units.missing.fill:
        missing = units.missing.find(sample, mask)
    rule = replace(units.missing, zero_border=not zeros_are_counts(measured, units.usable_mask(missing)))
    # Bands that pass through need not be zero in a border.
    if (blank := rule.find(measured, units.usable_mask(mask))) is not None:
        blank = blank.all(axis=2, keepdims=True)
        missing = np.broadcast_to(blank, sample.shape) if missing is None else missing | blank
    if missing is not None and missing.all():
        raise ValueError("every value is missing (masked, NaN, no-data or zero): there is nothing to denoise")

    if missing is not None or not among.all():
        present: Any = np.ones(among.shape, bool) if missing is None else ~np.all(missing, axis=2)
        ordered = _ordered(sample, missing, present)
    centre, scale = _centre_and_spread(sample, missing, ordered)
    varies = np.setdiff1d(bands[scale > 0], bad_bands)
    usable = np.setdiff1d(varies, labels)
    scale = scale[usable]
    if common_scale and usable.size:
        scale = np.full_like(scale, np.median(scale))
    return Units(usable, centre[usable], scale, rule, extent, tuple(np.intersect1d(labels, varies).tolist()))


def _centre_and_spread(
    sample: np.ndarray, missing: np.ndarray | None, ordered: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each band; the spread is 0 where one is constant or nearly all missing."""
    last = np.maximum((~np.isnan(ordered)).sum(axis=1) - 1, 0)
    ranks = np.rint(np.outer(last, [0.1, 0.25, 0.5, 0.75, 0.9])).astype(np.intp)
    low, lower, centre, upper, high = np.take_along_axis(ordered, ranks, axis=1).T / 2
    centre, scale = (
        2 * centre,
        np.minimum(high - low, np.where(upper > lower, WIDEST_TAILS * (upper - lower), np.inf)),
    )

    # Bands that are mostly one value are measured on all that differs from it.
    for band in np.flatnonzero(~(scale > 0)):
        values = sample[:, :, band].ravel() if missing is None else sample[:, :, band][~missing[:, :, band]]
        centre[band] = np.nan_to_num(centre[band], nan=values[0] if values.size else 0)
        others = values[values != centre[band]].astype(np.float64)
        scale[band] = np.median(np.abs(others - centre[band])) if others.size else 0
    if missing is not None:
        there = missing[..., 0].size - np.count_nonzero(missing, axis=(0, 1))
        scale[there < min(FEWEST_VALUES, there.max() / 10)] = 0
    return centre, scale


def _ordered(sample: np.ndarray, missing: np.ndarray | None, among: np.ndarray) -> np.ndarray:
    """(bands, pixels): each band's sorted values at some of the pixels `among`, with NaN last for missing."""
    places = np.flatnonzero(among) if among.any() else np.zeros(1, np.intp)
    if places.size > QUANTILE_PIXELS:
        # Unlike a stride, this falls in with no period of the scene.
        places = places[np.sort(np.arange(QUANTILE_PIXELS) * GOLDEN % 1 * places.size).astype(np.intp)]
    pixels = np.unravel_index(places, among.shape)
    by_band = np.array(sample[pixels].T, dtype=np.result_type(sample, np.float32), order="C")
    if missing is not None:
        by_band[missing[pixels].T] = np.nan
    by_band.sort(axis=1)
    return by_band.astype(np.float64)
