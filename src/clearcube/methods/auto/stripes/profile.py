"""Sum each half of each line, so that impulses and bright objects have little say."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from clearcube.engine.arrays import (
    Array,
    asarray_like,
    band_matmul,
    bounded,
    masked,
    namespace,
    to_host_together,
    zeros,
)
from clearcube.engine.reductions import band_any
from clearcube.engine.scatter import take_pixels, update_rows
from clearcube.engine.threads import add, blocks, parallel_map
from clearcube.methods.auto import constants as c
from clearcube.methods.auto.gaps import filled_in
from clearcube.methods.auto.stripes.pilot import pilot_fit
from clearcube.methods.auto.subspace import Subspace


class Profile(NamedTuple):
    """Weighted sums of centred spectra, most of them (lines, 2, bands). Profiles add over strips."""

    scene: np.ndarray
    """Of the part in the subspace, over all pixels, so that gaps in a band do not shift its mean."""
    pixels: np.ndarray
    residual: np.ndarray
    """Of the rest, over the values that are there."""
    weight: np.ndarray
    jump: np.ndarray
    """Of the step to the next line, where the scene is calm."""
    calm_total: np.ndarray
    calm_weight: np.ndarray
    slope: np.ndarray
    """(lines, strongest, bands): of the spectrum times the strongest coefficients, about the line's mean."""
    lever: np.ndarray
    """(lines, strongest, strongest): of those coefficients' squares."""
    within: np.ndarray
    """(channels, channels): of all coefficients' squares about their line's mean, over all lines."""


def sum_lines(
    subspace: Subspace,
    values: Array,
    gaps: Array | None,
    members: tuple[np.ndarray, np.ndarray],
    *,
    steps: bool,
    centre: np.ndarray | None = None,
) -> Profile:
    """The profile of (rows, cols, bands) values, less `centre`. With `steps`, also those between lines."""
    xp, bands, (places, counted) = namespace(values), values.shape[2], members
    sigma = asarray_like(values, subspace.noise.sigma)
    synthesis = (subspace.synthesis * subspace.gain[:, None]).astype(np.float32)
    strongest = min(c.GAIN_CHANNELS, subspace.signal.size)
    # An imputed value follows the others, so the pixel's fit takes up part of a stripe only where it is seen.
    absorbed = asarray_like(values, np.maximum(subspace.unpredictable / subspace.noise.sigma, 1) ** 2 - 1)
    # Each pixel counts in its own half of the line.
    halves = (np.eye(2, dtype=np.float32)[:, :, None] * counted[:, None]).reshape(len(places), 2, -1)
    places = places.reshape(len(places), -1)
    few = slice(None, None, -(-places.shape[1] // c.PILOT_PIXELS))
    found = zeros(values, (len(Profile._fields) - 3, len(places), 2, bands))
    slope, lever = (zeros(values, (len(places), strongest, size)) for size in (bands, strongest))

    def filled(spectra: Array, unknown: Array) -> tuple[Array]:
        return (filled_in(subspace, spectra, unknown),)

    def of_lines(lines: slice) -> Array:
        # One line more, for the step from the last.
        part = slice(lines.start, min(lines.stop + steps, len(places)))
        shape, spectra = (*places[part].shape, bands), take_pixels(values, places[part].ravel())
        spectra = bounded(spectra, -c.WILDEST_STRIPE, c.WILDEST_STRIPE)
        if centre is not None:
            spectra -= asarray_like(values, centre)
        half, present = asarray_like(values, halves[part]), None
        weight = half[:, :1, :] + half[:, 1:, :]
        unknown = None if gaps is None else take_pixels(gaps, places[part].ravel())
        if unknown is not None and (xp is not np or unknown.any()):
            (spectra,) = update_rows(band_any(unknown), filled, (spectra,), unknown)
            present = xp.reshape(~unknown, shape)
            weight *= xp.astype(band_any(present), values.dtype)[:, None, :]
            present, half = xp.astype(present, values.dtype), _halves(weight)
        spectra = xp.reshape(spectra, shape)
        coefficients = subspace.project(spectra)
        fit = band_matmul(coefficients, synthesis)
        residual = spectra - fit
        residual /= sigma

        voters = weight[:, :, few].mT * (1 if present is None else present[:, few, :])
        pilot, tilt = pilot_fit(residual[:, few, :], fit[:, few, :], voters, sigma)
        residual -= pilot
        (residual,) = update_rows(band_any(tilt != 0)[:, 0], _levelled, (residual,), tilt, fit)
        del fit
        if present is not None:
            residual *= present
        # A loud pixel counts for less, and a stray value for no more than the clip.
        weight /= xp.sqrt(bounded(xp.vecdot(residual, residual)[:, None, :] / (2 * bands), 1.0))
        residual *= weight.mT
        residual = bounded(residual, -c.LINE_CLIP, c.LINE_CLIP)

        mean = _mean(coefficients, weight**2)
        varied = coefficients - mean
        varied *= weight.mT
        # Both halves by their weights, then the whole line by its strongest coefficients.
        levers = xp.concat([half * weight, varied[..., :strongest].mT], axis=1)
        whole = xp.vecdot(levers, levers)[..., None]
        count, share, unit = whole, 1.0, sigma
        if present is not None:
            count = levers**2 @ present
            share = count / (whole + 1e-30)
            unit = sigma * (1 + (1 - share) * absorbed)
        sums, products = levers @ residual, levers @ varied
        sums[:, :2, :] += pilot * count[:, :2, :]
        products[:, :2, :] += mean * whole[:, :2, :]
        scene = band_matmul(products, synthesis)
        sums += tilt * scene * share
        sums *= unit
        parts = [part[:, :2, :] for part in (scene, whole, sums, count)]
        parts += _steps(spectra, coefficients, weight, half, present) if steps else []
        own = lines.stop - lines.start
        for index, each in enumerate(parts):
            given = min(each.shape[0], own)
            found[index, lines.start : lines.start + given, ...] = each[:given, ...]
        slope[lines, ...] = sums[:own, 2:, :] + scene[:own, 2:, :]
        lever[lines, ...] = products[:own, 2:, :strongest]
        varied = xp.reshape(varied[:own, ...], (-1, varied.shape[2]))
        return varied.T @ varied

    cuts = blocks(xp.empty(len(places), device=values.device), values_each=places.shape[1] * bands)
    within = reduce(add, parallel_map(of_lines, cuts))
    sums, *others = to_host_together(found, slope, lever, within)
    return Profile._make([*sums, *others])


def _levelled(residual: Array, tilt: Array, fit: Array) -> tuple[Array]:
    residual -= tilt * fit
    return (residual,)


def _halves(there: Array) -> Array:
    """(lines, 2, pixels): the halves of what each line holds, since a border or a cloud may hide one end."""
    xp, rank = namespace(there), namespace(there).cumulative_sum(there, axis=2)
    first = masked(there, 2 * rank <= rank[:, :, -1:])
    return xp.concat([first, there - first], axis=1)


def _mean(values: Array, weight: Array) -> Array:
    """(lines, 1, channels), from (lines, pixels, channels) values and (lines, 1, pixels) weights."""
    return weight @ values / (namespace(weight).sum(weight, axis=2, keepdims=True) + 1e-30)


def _steps(
    spectra: Array, coefficients: Array, weight: Array, half: Array, present: Array | None
) -> list[Array]:
    """A detector's gain shows best where the scene does not change from its line to the next."""
    xp, strongest = namespace(spectra), min(c.CALM_CHANNELS, coefficients.shape[2])
    sideways = coefficients[1:, :, :strongest] - coefficients[:-1, :, :strongest]
    calm = both = weight[1:, ...] * weight[:-1, ...]
    power = xp.vecdot(sideways, sideways)[:, None, :]
    for _ in range(c.CALM_ROUNDS):
        mean = _mean(sideways, calm)
        change = power - 2 * mean @ sideways.mT + xp.vecdot(mean, mean)[..., None]
        calm = both / (1 + bounded(change, 0.0) / (2 * strongest)) ** 2
    calm = calm * half[:-1, ...]
    if present is None:
        here, there = calm @ spectra[:-1, ...], calm @ spectra[1:, ...]
        return [there - here, here, xp.sum(calm, axis=2, keepdims=True)]
    both = present[1:, ...] * present[:-1, ...]
    here, there = calm @ (spectra[:-1, ...] * both), calm @ (spectra[1:, ...] * both)
    return [there - here, here, calm @ both]
