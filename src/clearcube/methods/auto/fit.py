"""Learn the subspace and the noise of a cube from a sample, by expectation-maximisation."""

from dataclasses import dataclass, replace
from operator import sub
from typing import Any

import numpy as np

from clearcube.engine.arrays import (
    Array,
    asarray_like,
    band_matmul,
    namespace,
    spectra_at,
    to_host,
    to_host_float64,
)
from clearcube.engine.contract import Request
from clearcube.engine.converge import Run, converge
from clearcube.engine.threads import combined
from clearcube.methods.auto.moments import Moments, measure_moments, quad_scatter, within_lines
from clearcube.methods.auto.noise.band_fit import fit_mixture
from clearcube.methods.auto.noise.bands import BandMixture
from clearcube.methods.auto.noise.correlation import looks_correlated, with_shared_noise
from clearcube.methods.auto.screen import Screened
from clearcube.methods.auto.settle import Settled, destriped, observed, projected, reweighed, tamed
from clearcube.methods.auto.subspace import LARGEST_RANK, Subspace, fit_subspace, principal

MAX_ITER = 20
# The change in a sweep, in sigmas, at which the fit has converged, and that which disturbs the stripes.
TOLERANCE = 0.25
UNSETTLED = 0.5
# Gaps that are first filled with the band mean leave patterns, which must not become components.
FIRST_RANK_WITH_GAPS = 8
# Stripes and shared noise are sought in this many sweeps; after that the fit is only refined.
SEARCHING_SWEEPS = 3
MIXTURE_VALUES = 1 << 18


@dataclass(frozen=True)
class Fit:
    """The state between sweeps."""

    screened: Screened
    subspace: Subspace
    pixels: Settled
    moments: Moments
    mixture: BandMixture
    sweeps: int = 0
    unsettled: bool = False
    """Whether the last sweep changed so much that the stripes need estimating again."""


def fit_cube(screened: Screened, request: Request) -> Run[Fit]:
    """Sweep from a robust start until the noise levels and the subspace settle."""
    max_iter = request.max_iter or MAX_ITER
    return converge(
        _sweep, _start(screened), tolerance=TOLERANCE, max_iter=max_iter, progress=request.progress
    )


def _start(screened: Screened) -> Fit:
    """Factor analysis of the plain values. Impulses only make a band look noisy, so it is robust enough."""
    xp, present = namespace(screened.values), screened.present
    values, weight = tamed(screened.values), screened.even_weight()
    counted = screened.weighted(values, weight)
    table = xp.reshape(counted if present is None else counted * present, (-1, values.shape[2]))
    mean = to_host_float64(xp.ones_like(table[:, 0]) @ table) / screened.pixels
    centred = combined(sub, values, asarray_like(values, mean))
    seen = screened.weighted(centred, weight)
    moments = measure_moments(seen, present)
    # Stripes would pass for scene in the means of columns and rows, so those are left out for now.
    covariance = within_lines(seen, present, moments.pixels)
    most = LARGEST_RANK if screened.valid is None else FIRST_RANK_WITH_GAPS
    subspace = _factors(mean, covariance, seen, screened, moments, most=most, search=True)

    pixels = Settled(centred, projected(seen, subspace), subspace.basis, weight)
    pixels = destriped(pixels, centred, subspace, search=True)
    if any(stripes.marked for stripes in pixels.stripes):
        pixels = replace(pixels, coefficients=projected(screened.weighted(pixels.centred, weight), subspace))
    if values is not screened.values:
        pixels = replace(pixels, centred=pixels.centred + (screened.values - values))
    return Fit(screened, subspace, pixels, moments, BandMixture.gaussian(subspace.sigma))


def _sweep(fit: Fit) -> tuple[Fit, float]:
    old, screened, searching = fit.subspace, fit.screened, fit.sweeps < SEARCHING_SWEEPS
    mixture = _learn_mixture(fit, screened)
    pixels = reweighed(fit.pixels, screened.valid, old, mixture, rounds=2)
    # Faults may have hidden faint stripes from the start.
    hidden = fit.sweeps == 0 and (mixture.has_outliers or screened.valid is not None)
    # Steps along a line and the weights of its values depend on each other, so both are estimated again.
    partial = fit.sweeps < 2 and any(stripes.kind == "partial" for stripes in pixels.stripes)
    if searching and (hidden or partial or fit.unsettled):
        pixels = destriped(pixels, screened.centred(old.mean), old, search=hidden)

    seen = observed(pixels, mixture.boost)
    moments = measure_moments(seen, screened.present)
    shift, covariance = moments.pixels.mean, moments.pixels.covariance
    if old.correlation is not None and not (hidden or fit.unsettled):
        # It came from differences between pixels, which stripes do not disturb.
        new = principal(replace(old, mean=old.mean + shift), covariance, moments.pixels.number)
    else:
        search = searching or old.correlation is not None
        new = _factors(
            old.mean + shift, covariance, seen, screened, moments, most=LARGEST_RANK, search=search
        )
    coefficients = projected(seen, new) - projected(asarray_like(seen, shift[None, None, :]), new)
    centred = combined(sub, pixels.centred, asarray_like(seen, shift))
    pixels = replace(pixels, centred=centred, coefficients=coefficients, basis=new.basis)
    fit = Fit(screened, new, pixels, moments, mixture, fit.sweeps + 1)

    change = _change(new, old)
    if searching and ((partial and fit.sweeps == 1) or _has_new_material(new, old)):
        change = np.inf
    # Large gaps fill in slowly, and until they have, the misfit passes for noise.
    if fit.sweeps > 1 and screened.strip.missing is not None and np.median(new.sigma / old.sigma) < 0.9:
        change = np.inf
    if searching and (innocent := _agree_with_scene(fit)).any():
        fit, change = replace(fit, screened=screened.without_stuck(innocent)), np.inf
    # Where many components are weak, bands trade them for noise without end, so the bar is lowered in time.
    return replace(fit, unsettled=change > UNSETTLED), change / max(fit.sweeps - 1, 1) ** 2


def _factors(
    mean: np.ndarray,
    covariance: np.ndarray,
    seen: Array,
    screened: Screened,
    moments: Moments,
    *,
    most: int,
    search: bool,
) -> Subspace:
    """The subspace under white noise or, with `search`, under shared noise if that spares components."""
    count = moments.pixels.number
    white = fit_subspace(mean, covariance, count, least=screened.sensor.rounding, most=most)
    if not (search and looks_correlated(white, covariance, count)):
        return white
    return with_shared_noise(white, covariance, moments, quad_scatter(seen, screened.present, sign=-1), most)


def _change(new: Subspace, old: Subspace) -> float:
    """How far, in sigmas, the new model lies from the one that the values were weighed against."""
    frame = np.linalg.qr(new.whitener @ old.basis)[0]
    moved = np.column_stack([new.directions * np.sqrt(new.strengths), new.whitener @ (new.mean - old.mean)])
    scene = np.sqrt(np.sum((moved - frame @ (frame.T @ moved)) ** 2) / len(moved))
    return float(scene + np.mean(np.abs(np.log(new.sigma / old.sigma))) / 3)


def _has_new_material(new: Subspace, old: Subspace) -> bool:
    """Whether a strong direction has appeared, whose pixels were weighed without it."""
    inside = np.sum((old.directions.T @ np.linalg.qr(old.whitener @ new.basis)[0]) ** 2, axis=0)
    return bool(((inside < 0.5) & (new.strengths > 1.5)).any())


def _learn_mixture(fit: Fit, screened: Screened) -> BandMixture:
    state = fit.pixels
    cubes = (screened.values, state.centred, state.coefficients, screened.valid)
    values, centred, coefficients, valid = _some_pixels(screened, *cubes)
    valid = np.ones_like(values) if valid is None else valid
    scene = band_matmul(coefficients, state.basis.T)
    # Values cut off at a floor, as in dark water, have lost their noise.
    noisy = valid * (values > values.min(axis=0))
    # A value that is one stored level off must not be an outlier.
    return fit_mixture(centred - scene, scene, valid, noisy, fit.subspace, 1.5 * screened.sensor.rounding)


def _agree_with_scene(fit: Fit) -> np.ndarray:
    """Which repeated values are just what the other bands predict, as in dark water cut off at zero."""
    stuck = fit.screened.sensor.stuck
    agree = np.zeros(stuck.shape, dtype=bool)
    if stuck.size:
        values, coefficients = _some_pixels(fit.screened, fit.screened.values, fit.pixels.coefficients)
        predicted = band_matmul(coefficients, fit.pixels.basis.T) + asarray_like(values, fit.subspace.mean)
        far = np.abs(values - predicted) > asarray_like(values, 3 * fit.subspace.sigma)
        for slot, levels in enumerate(stuck):
            there = values == asarray_like(values, levels)
            agree[slot] = np.count_nonzero(there & far, axis=0) < 0.05 * np.count_nonzero(there, axis=0)
    return agree


def _some_pixels(screened: Screened, *cubes: Array | None) -> list[Any]:
    """The same well-spread pixels of each cube, as tables on the host."""
    rows, cols, bands = screened.values.shape
    places = np.arange(rows * cols) if screened.present is None else np.flatnonzero(to_host(screened.present))
    # Steps of the golden ratio fall in step with no row or column.
    shares = np.arange(max(MIXTURE_VALUES // bands, 1500)) * (5**0.5 - 1) / 2 % 1
    chosen = places[np.unique((shares * places.size).astype(np.intp))]
    return [None if cube is None else spectra_at(cube, chosen) for cube in cubes]
