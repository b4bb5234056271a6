"""Sum each half of each line, so that impulses and bright objects have little say."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from clearcube.engine.arrays import Array, asarray_like, band_matmul, bounded, namespace, to_host
from clearcube.engine.threads import add, blocks, parallel_map
from clearcube.methods.auto import constants as c
from clearcube.methods.auto.faults import impute
from clearcube.methods.auto.scatter import take_pixels, update_rows
from clearcube.methods.auto.subspace import Subspace


class Profile(NamedTuple):
    """Weighted sums of centred spectra, each (lines, 2, bands). Profiles add over strips."""

    scene: np.ndarray
    """Of the part in the subspace, over all pixels, so that gaps in a band do not shift its mean."""
    pixels: np.ndarray
    residual: np.ndarray
    """Of the rest, over the values that are there."""
    weight: np.ndarray
    slope: np.ndarray
    """Of the spectrum times its brightness less the line's."""
    lever: np.ndarray
    jump: np.ndarray
    """Of the step to the next line, where the scene is calm."""
    calm_total: np.ndarray
    calm_weight: np.ndarray
    within: np.ndarray
    """(channels, channels): of the coefficients' squares about their line's mean."""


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
    white_synthesis, per_sigma = synthesis / subspace.noise.sigma.astype(np.float32), 1 / sigma
    brightening = asarray_like(values, subspace.synthesis.mean(axis=1))
    # An imputed value follows the others, so the pixel's fit takes up part of a stripe only where it is seen.
    absorbed = asarray_like(values, np.maximum(subspace.unpredictable / subspace.noise.sigma, 1) ** 2 - 1)

    def filled(spectra: Array, unknown: Array) -> tuple[Array]:
        return impute(subspace, xp.where(unknown, 0.0, spectra), unknown, c.GAP_STEPS)[:1]

    def of_lines(part: slice) -> tuple[Array, Array]:
        # One line more, for the step from the last.
        own, part = part.stop - part.start, slice(part.start, min(part.stop + steps, len(places)))
        shape, spectra = (*places[part].shape, bands), take_pixels(values, places[part].ravel())
        spectra = bounded(spectra, -c.WILDEST_STRIPE, c.WILDEST_STRIPE)
        if centre is not None:
            spectra -= asarray_like(values, centre)
        weight, present = asarray_like(values, counted[part].astype(np.float32))[..., None], None
        unknown = None if gaps is None else take_pixels(gaps, places[part].ravel())
        if unknown is not None and (xp is not np or unknown.any()):
            (spectra,) = update_rows(xp.any(unknown, axis=1), filled, (spectra,), unknown)
            present = xp.astype(xp.reshape(~unknown, shape), values.dtype)
            weight = weight * xp.reshape(xp.astype(~xp.all(unknown, axis=1), values.dtype), weight.shape)
        spectra = xp.reshape(spectra, shape)
        coefficients = subspace.project(spectra)
        residual = spectra * per_sigma
        residual -= band_matmul(coefficients, white_synthesis)

        # Weights that fall with the square find the cluster nearest zero, however far off that is.
        few = np.s_[:, :, :: max(1, shape[2] // c.PILOT_PIXELS), :]
        say = weight[few] / (c.PILOT_REACH**2 + residual[few] ** 2)
        say = say if present is None else say * present[few]
        pilot = _total(say * residual[few]) / (_total(say) + 1e-30)
        residual -= pilot
        if present is not None:
            residual *= present
        # A loud pixel counts for less, and a stray value for no more than the clip.
        weight = weight / xp.sqrt(xp.maximum(xp.vecdot(residual, residual)[..., None] / (2 * bands), 1.0))
        residual *= weight
        residual = bounded(residual, -c.LINE_CLIP, c.LINE_CLIP)

        mean = _mean(coefficients, weight**2)
        varied = coefficients - mean
        varied *= weight
        levers = xp.stack([weight[..., 0], xp.vecdot(varied, brightening)], axis=2)
        whole = xp.sum(levers**2, axis=3, keepdims=True)
        count = whole if present is None else levers**2 @ present
        share = count / (whole + 1e-30)
        unit = sigma * (1 + (1 - share) * absorbed)
        sums, scene = (levers @ residual) * unit, band_matmul(levers @ varied, synthesis)
        scene[:, :, :1, :] += band_matmul(mean, synthesis) * whole[:, :, :1, :]
        sums[:, :, :1, :] += pilot * (unit * count)[:, :, :1, :]
        whole, count = xp.broadcast_to(whole, sums.shape), xp.broadcast_to(count, sums.shape)
        found = [part[:, :, 0, :] for part in (scene, whole, sums, count)]
        found += [part[:, :, 1, :] for part in (sums + scene * share, count)]
        found += _steps(spectra, coefficients, weight, present) if steps else [0 * found[0]] * 3
        varied = xp.reshape(varied[:own, ...], (-1, varied.shape[3]))
        return xp.stack(found)[:, :own, ...], varied.T @ varied

    cuts = blocks(xp.empty(len(places), device=values.device), values_each=places[0].size * bands)
    sums, squares = zip(*parallel_map(of_lines, cuts), strict=True)
    packed = to_host(
        xp.concat([xp.reshape(part, (-1,)) for part in (xp.concat(sums, axis=1), reduce(add, squares))])
    )
    within = packed[-squares[0].size :].reshape(squares[0].shape)
    return Profile._make([*packed[: -within.size].reshape(-1, len(places), 2, bands), within])


def _total(values: Array) -> Array:
    """(lines, 1, 1, channels). A product is quicker than a sum along a middle axis."""
    xp, (lines, halves, pixels, channels) = namespace(values), values.shape
    table = xp.reshape(values, (lines, 1, halves * pixels, channels))
    return xp.ones((1, halves * pixels), dtype=table.dtype, device=table.device) @ table


def _mean(values: Array, weight: Array) -> Array:
    """(lines, 1, 1, channels): over both halves of each line."""
    return _total(namespace(values).matrix_transpose(weight) @ values) / (_total(weight) + 1e-30)


def _steps(spectra: Array, coefficients: Array, weight: Array, present: Array | None) -> list[Array]:
    """A detector's gain shows best where the scene does not change from its line to the next."""
    xp, strongest = namespace(spectra), min(c.CALM_CHANNELS, coefficients.shape[3])
    sideways = coefficients[1:, :, :, :strongest] - coefficients[:-1, :, :, :strongest]
    both = weight[1:, ...] * weight[:-1, ...]
    calm = both
    for _ in range(c.CALM_ROUNDS):
        change = sideways - _mean(sideways, calm)
        calm = both / (1 + xp.vecdot(change, change)[..., None] / (2 * change.shape[3])) ** 2
    calm = xp.matrix_transpose(calm)
    if present is None:
        here, there = calm @ spectra[:-1, ...], calm @ spectra[1:, ...]
        count = xp.broadcast_to(xp.sum(calm, axis=3, keepdims=True), here.shape)
    else:
        both = present[1:, ...] * present[:-1, ...]
        here, there, count = calm @ (spectra[:-1, ...] * both), calm @ (spectra[1:, ...] * both), calm @ both
    last = xp.zeros_like(spectra[:1, :, 0, :])
    return [xp.concat([part[:, :, 0, :], last]) for part in (there - here, here, count)]
