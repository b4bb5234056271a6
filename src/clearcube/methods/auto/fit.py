"""Fit the model of a cube to a sample. Sweeps learn the noise and the subspace; the prior follows."""

from dataclasses import replace
from functools import partial

import numpy as np

from clearcube.engine.arrays import band_matmul
from clearcube.engine.contract import Request, Strip
from clearcube.engine.converge import converge
from clearcube.engine.threads import by_blocks, together
from clearcube.methods.auto import constants as c
from clearcube.methods.auto.check import NoiseCheck, learn_check
from clearcube.methods.auto.cube import CubeModel
from clearcube.methods.auto.findings import noise_findings, stripe_findings
from clearcube.methods.auto.prior import learn_prior
from clearcube.methods.auto.repair import Projection
from clearcube.methods.auto.sample import TileSample
from clearcube.methods.auto.sensor import find_ceiling, read_levels
from clearcube.methods.auto.start import confirmed_levels, start_subspace
from clearcube.methods.auto.stripes.lines import COLUMNS, ROWS
from clearcube.methods.auto.subspace import Subspace
from clearcube.methods.auto.sweep import Sweep, sweep


def fit_cube(strip: Strip, request: Request) -> CubeModel | None:
    """The model of a sample on the host, or None if it has too few pixels that hold noise."""
    (step, candidates), ceiling = together(
        partial(read_levels, strip.values, strip.missing), partial(find_ceiling, strip.values, request.units)
    )
    if strip.values[..., 0].size < c.FEWEST_JUDGES:
        candidates = candidates[:0]
    sample = TileSample.of(strip, request.tile_rows, candidates, ceiling)
    if sample.valid.sum() < c.FEWEST_PIXELS:
        return None
    subspace = start_subspace(sample, sample.values, request.noise)
    if not np.array_equal(stuck := confirmed_levels(sample, subspace), candidates, equal_nan=True):
        present, sample = sample.present.sum(), TileSample.of(strip, request.tile_rows, stuck, ceiling)
        if sample.present.sum() > (1 + c.DENSE_FAULTS / 10) * present:
            subspace = start_subspace(sample, sample.values, request.noise)
    # A gain multiplies what lies above the sensor's zero. Where that is within the data, it is not known.
    above_zero = np.maximum(subspace.mean + request.units.offset / request.units.scale, 0)
    contrast = above_zero / (above_zero**2 + 0.5)
    run = converge(
        partial(sweep, sample, step, contrast, request.noise),
        Sweep(subspace),
        tolerance=c.SWEEP_TOLERANCE,
        max_iter=request.max_iter or c.MOST_SWEEPS,
        progress=request.progress,
    )

    subspace, stripes, noise = run.state.subspace, run.state.stripes, run.state.noise
    assert noise is not None
    if ROWS in stripes and stripes[ROWS].negligible(subspace):
        # Unlike those along columns, they would be estimated again in every strip.
        del stripes[ROWS]
    spectra = noise.projection.spectra
    seen = replace(
        noise.projection, coefficients=by_blocks(lambda part: (subspace.project(part),), spectra)[0]
    )
    images, doubt = seen.observations(subspace, noise.scale)
    images, doubt, valid = map(sample.tiled, (images, doubt, sample.valid))
    prior, check = together(
        partial(learn_prior, images, doubt, valid, noise.autocorrelation),
        partial(_learn_check, subspace, seen, noise.scale, sample.valid),
    )
    whole = sample.values.shape == request.scene_shape
    return CubeModel(
        noise=subspace.noise.sigma,
        rank=request.rank or subspace.rank,
        iterations=run.iterations,
        converged=run.converged,
        findings=(
            *noise_findings(sample, subspace.noise, noise.mixture, seen, noise.pixels, noise.autocorrelation),
            *(finding for pair in stripes.items() for finding in stripe_findings(*pair, subspace)),
        ),
        subspace=subspace,
        mixture=noise.mixture,
        pixel_noise=noise.pixels,
        prior=prior,
        check=check,
        stuck=sample.stuck,
        ceiling=ceiling,
        contrast=contrast,
        directions=tuple(stripes),
        columns=stripes.get(COLUMNS) if whole else None,
        kept_rank=request.rank,
        samples=float(sample.valid.sum() / np.sum(noise.autocorrelation**2)),
    )


def _learn_check(subspace: Subspace, seen: Projection, scale: np.ndarray, valid: np.ndarray) -> NoiseCheck:
    """Calibrated on the fullest run of rows."""
    height = min(max(c.CHECK_PIXELS // valid.shape[1], 8), len(valid))
    top = int(np.convolve(valid.sum(axis=1), np.ones(height), "valid").argmax())
    rows, synthesis = slice(top, top + height), subspace.synthesis * subspace.gain[:, None]
    residual = seen.spectra[rows] - band_matmul(seen.coefficients[rows], synthesis)
    return learn_check(subspace.noise, residual, scale[rows], valid[rows])
