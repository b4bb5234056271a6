"""Fit the model of a cube to a sample. Each sweep updates every term, given the others."""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from clearcube.engine.arrays import band_matmul
from clearcube.engine.contract import Request, Strip
from clearcube.engine.converge import converge
from clearcube.engine.threads import by_blocks
from clearcube.linalg.rank import descending_eigen
from clearcube.methods.auto import constants as c
from clearcube.methods.auto.band_noise import BandNoise, learn_band_noise
from clearcube.methods.auto.check import learn_check
from clearcube.methods.auto.cube import CubeModel
from clearcube.methods.auto.faults import FaultMixture, fault_rate, impute, learn_mixture, median_present
from clearcube.methods.auto.findings import noise_findings, stripe_findings
from clearcube.methods.auto.moments import sample_moments
from clearcube.methods.auto.pixel_noise import PixelNoise, autocorrelation, learn_pixel_noise, roughness
from clearcube.methods.auto.prior import learn_prior
from clearcube.methods.auto.repair import Projection, project
from clearcube.methods.auto.sample import Sample, true_counts
from clearcube.methods.auto.sensor import any_of, find_ceiling, read_levels
from clearcube.methods.auto.stripes.estimate import Stripes
from clearcube.methods.auto.stripes.lines import COLUMNS, ROWS, Direction, find_oblique
from clearcube.methods.auto.stripes.remove import destripe
from clearcube.methods.auto.subspace import Subspace, find_subspace


@dataclass(frozen=True)
class NoiseFit:
    """What a sweep learns from the residual."""

    mixture: FaultMixture
    projection: Projection
    pixels: PixelNoise
    scale: np.ndarray
    autocorrelation: np.ndarray


@dataclass(frozen=True)
class Sweep:
    subspace: Subspace
    stripes: dict[Direction, Stripes] = field(default_factory=dict)
    noise: NoiseFit | None = None
    number: int = 0
    change: float = 0.0


def fit_cube(strip: Strip, request: Request) -> CubeModel | None:
    """The model of a sample on the host, or None if it has too few pixels that hold noise."""
    step, candidates = read_levels(strip.values, strip.missing)
    ceiling = find_ceiling(strip.values, request.units)
    sample = Sample.of(strip, request.tile_rows, candidates, ceiling)
    if sample.valid.sum() < c.FEWEST_PIXELS:
        return None
    subspace = _start(sample, sample.values, request.noise)
    if not np.array_equal(stuck := _confirmed(sample, subspace), candidates, equal_nan=True):
        present, sample = sample.present.sum(), Sample.of(strip, request.tile_rows, stuck, ceiling)
        if sample.present.sum() > (1 + c.DENSE_FAULTS / 10) * present:
            subspace = _start(sample, sample.values, request.noise)
    # A gain multiplies what lies above the sensor's zero. Where that is within the data, it is not known.
    above_zero = np.maximum(subspace.mean + request.units.offset / request.units.scale, 0)
    contrast = above_zero / (above_zero**2 + 0.5)
    run = converge(
        partial(_sweep, sample, step, contrast, request.noise),
        Sweep(subspace),
        tolerance=c.SWEEP_TOLERANCE,
        max_iter=request.max_iter or c.MOST_SWEEPS,
        progress=request.progress,
    )

    subspace, stripes, noise = run.state.subspace, run.state.stripes, run.state.noise
    assert noise is not None
    spectra = noise.projection.spectra
    seen = replace(
        noise.projection, coefficients=by_blocks(lambda part: (subspace.project(part),), spectra)[0]
    )
    images, doubt = seen.observations(subspace, noise.scale)
    prior = learn_prior(
        sample.tiled(images), sample.tiled(doubt), sample.tiled(sample.valid), noise.autocorrelation
    )
    # The check is calibrated on the fullest run of rows.
    height = min(max(c.CHECK_PIXELS // spectra.shape[1], 8), len(spectra))
    top = int(np.convolve(sample.valid.sum(axis=1), np.ones(height), "valid").argmax())
    rows = slice(top, top + height)
    residual = spectra[rows] - seen.coefficients[rows] @ (subspace.synthesis * subspace.gain[:, None]).astype(
        np.float32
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
        halo=prior.halo + 2,
        subspace=subspace,
        mixture=noise.mixture,
        pixel_noise=noise.pixels,
        prior=prior,
        check=learn_check(subspace.noise, residual, noise.scale[rows], sample.valid[rows]),
        stuck=sample.stuck,
        ceiling=ceiling,
        contrast=contrast,
        directions=tuple(stripes),
        columns=stripes.get(COLUMNS) if whole else None,
        kept_rank=request.rank,
        samples=float(sample.valid.sum() / np.sum(noise.autocorrelation**2)),
        scene_rows=request.scene_shape[0],
    )


def _start(sample: Sample, values: np.ndarray, known: np.ndarray | None) -> Subspace:
    """From the pixels that have no gap and no wild value, if they are most.

    Else from winsorised values. Those present are scaled up for the gaps, which adds noise but no bias.
    """
    centre, shares = np.zeros(values.shape[2], np.float32), sample.valid.astype(np.float32)
    wild = by_blocks(lambda part: (true_counts(np.abs(part) > c.WILD),), values)[0]
    # A pixel that is wild in many bands is only bright.
    whole = (
        sample.valid
        & ((wild == 0) | (wild > c.LONGEST_RUN))
        & (sample.gaps is None or ~sample.gaps.any(axis=2))
    )
    if whole.sum() >= c.WHOLE_SHARE * shares.sum():
        shares = whole.astype(np.float32)
    else:
        values = values.clip(-c.WILD, c.WILD)
        if sample.gaps is not None:
            present = np.maximum(sample.present, 1).astype(np.float32)
            values *= ~sample.gaps
            centre = shares.ravel() @ values.reshape(shares.size, -1) / present
            values -= centre
            values *= ~sample.gaps
            values *= shares.sum() / present
    return _subspace_of(values, centre, shares, np.ones_like(shares), 0.0, 1.0, None, known)


def _confirmed(sample: Sample, subspace: Subspace) -> np.ndarray:
    """The stuck levels that the other bands contradict. A level that is only common is what they predict."""
    if not sample.stuck.size:
        return sample.stuck
    values, unknown = sample.probe(sample.values), sample.probe(sample.gaps)
    centred = values.clip(-c.WILD, c.WILD) - subspace.mean.astype(np.float32)
    filled, discrepancy = impute(subspace, centred * ~unknown, unknown, c.ROUGH_STEPS)
    usual = np.abs(discrepancy).sum(axis=0) / np.maximum((~unknown).sum(axis=0), 1) * subspace.unpredictable
    stuck = sample.stuck.copy()
    for level in stuck:
        hit = values == level
        distance = (np.abs(centred - filled) * hit).sum(axis=0) / np.maximum(hit.sum(axis=0), 1)
        level[distance < c.STUCK_DISTANCE * usual] = np.nan
    return stuck[~np.isnan(stuck).all(axis=1)]


def _sweep(
    sample: Sample, step: np.ndarray, contrast: np.ndarray, known: np.ndarray | None, state: Sweep
) -> tuple[Sweep, float]:
    subspace, valid = state.subspace, sample.valid
    centred, stripes = sample.values - subspace.mean.astype(np.float32), {}
    for direction in _candidates(sample, state, centred):
        if found := destripe(subspace, centred, sample.gaps, direction, contrast, sample.tile_rows):
            stripes[direction] = found
    learn_faults = partial(_learn_faults, sample, step, state.noise)
    mixture = learn_faults(subspace, centred)
    faulty = mixture.rate > c.DENSE_FAULTS
    dense = bool(mixture.rate.max() > c.MISLEADING_FAULTS)
    if not state.number and (dense or (stripes and sample.gaps is not None)):
        # A subspace that has taken in faults or stripes predicts them, and would keep them alive.
        subspace = _start(
            sample, np.where(faulty, without_strays(centred, sample), centred) if dense else centred, known
        )
        centred -= subspace.mean.astype(np.float32)
        subspace = replace(subspace, mean=subspace.mean + state.subspace.mean)
        mixture = learn_faults(subspace, centred)

    noise = _learn_noise(sample, subspace, mixture, centred)
    mixture, seen = noise.mixture, noise.projection
    imputed = 1 - (sample.present - sample.count(seen.faults)) / valid.sum()
    # A pixel that is far rougher than its noise explains counts as one that is as loud.
    excess = noise.pixels.variance(seen.roughness) / (c.ROUGHEST_PIXEL * noise.scale**2)
    refitted = _subspace_of(
        seen.spectra,
        subspace.mean,
        (valid / np.maximum(excess, 1)).astype(np.float32),
        noise.scale,
        imputed * (mixture.core * subspace.unpredictable) ** 2,
        float(np.sum(noise.autocorrelation**2)),
        subspace.noise,
        known,
        # Much that was removed may have hidden which kind of noise there is between bands.
        afresh=state.change > c.FRESH_CHANGE if state.number else bool(stripes) or dense,
    )
    seen.spectra[...] -= (refitted.mean - subspace.mean).astype(np.float32)
    # The same noise, in the units of the new subspace.
    ratio = subspace.unpredictable / refitted.unpredictable
    noise = replace(
        noise,
        mixture=replace(mixture, core=mixture.core * ratio),
        pixels=replace(noise.pixels, typical=noise.pixels.typical * float(np.mean(ratio**2))),
    )
    freedom = (refitted.gain.sum() + 2) / (subspace.gain.sum() + 2)
    change = max(np.sqrt(np.mean(np.log(ratio) ** 2)), abs(np.log(freedom)) / 3)
    return Sweep(refitted, stripes, noise, state.number + 1, float(change)), float(change)


def _candidates(sample: Sample, state: Sweep, centred: np.ndarray) -> list[Direction]:
    """Where to look for stripes. The second sweep looks again, now that the noise is better known."""
    if state.number > 1:
        return list(state.stripes)
    oblique = [direction for direction in state.stripes if direction.slope]
    if not oblique and (state.noise is None or state.noise.projection.faults is not None):
        spectra = centred if state.noise is None else state.noise.projection.spectra
        if state.noise is None and sample.gaps is not None:
            spectra = np.where(sample.gaps, 0, centred)
        noise = _noise_images(state.subspace, spectra, c.STRONGEST_COMPONENTS, c.RIDGE_CHANNELS)
        oblique = find_oblique(sample.tiled(noise * sample.valid[..., None]))
    segments = [replace(line, length=c.SEGMENT_LENGTH) for line in state.stripes if line in (COLUMNS, ROWS)]
    return [*oblique, COLUMNS, ROWS, *(each for each in segments if _steady_in_parts(sample, state, each))]


def _steady_in_parts(sample: Sample, state: Sweep, direction: Direction) -> bool:
    """Whether much of what the others cannot predict of some band is constant along segments."""
    assert state.noise is not None
    spectra = sample.tiled(state.noise.projection.spectra)
    spectra = spectra.swapaxes(1, 2) if direction.across else spectra
    count = max(spectra.shape[1] // direction.length, 1)
    means = np.stack([part.mean(axis=1) for part in np.array_split(spectra, count, axis=1)])
    shares = np.mean(state.subspace.discrepancy(means) ** 2, axis=(0, 1, 2))
    return bool(max(shares.max() / 3, shares.mean()) > c.STEADY_IN_PARTS)


def without_strays(centred: np.ndarray, sample: Sample) -> np.ndarray:
    """With a few robust principal components in place of the values that stray far from them."""
    values, gaps = sample.probe(centred).clip(-c.WILD, c.WILD), sample.probe(sample.gaps)
    filled, spread = values * ~gaps, np.ones(values.shape[1], np.float32)
    for rank in np.minimum(c.ROBUST_RANKS, max(values.shape[1] // 6, 1)):
        mean, unit = filled.mean(axis=0), spread
        white = (filled - mean) / unit
        basis = descending_eigen(white.T @ white)[1][:, :rank]
        fit = white @ basis @ (basis.T * unit) + mean
        spread = np.maximum(median_present(np.abs(values - fit) * ~gaps, ~gaps, axis=0) * 1.4826, c.QUIETEST)
        filled = np.where(gaps | (np.abs(values - fit) > c.CORE_REACH * spread), fit, values)

    def cleaned(values: np.ndarray, gaps: np.ndarray | None) -> tuple[np.ndarray]:
        values = values.clip(-c.WILD, c.WILD) - mean
        filled = values if gaps is None else values * ~gaps
        for _ in range(c.FAULT_STEPS):
            fit = band_matmul(band_matmul(filled, basis / unit[:, None]), basis.T * unit)
            filled = np.where(any_of(gaps, np.abs(values - fit) > c.CORE_REACH * spread), fit, values)
        return (filled + mean,)

    return by_blocks(cleaned, centred, sample.gaps)[0]


def _learn_faults(
    sample: Sample, step: np.ndarray, earlier: NoiseFit | None, subspace: Subspace, centred: np.ndarray
) -> FaultMixture:
    measured, gaps, unit = sample.probe(centred), sample.probe(sample.gaps), subspace.unpredictable
    faults = sample.probe(earlier.projection.faults if earlier else None)
    unknown, unit = gaps | faults | (np.abs(measured) > c.WILD), unit.astype(np.float32)
    filled, discrepancy = impute(subspace, np.where(unknown, 0, measured), unknown, c.ROUGH_STEPS)
    prediction = filled - discrepancy * unit
    discrepancy = np.clip((measured - prediction) / unit, -1e6, 1e6)
    return learn_mixture(discrepancy, prediction, ~gaps, step / unit + 1e-3, earlier and earlier.mixture.rate)


def _learn_noise(sample: Sample, subspace: Subspace, mixture: FaultMixture, centred: np.ndarray) -> NoiseFit:
    """The faults, the pixels' scales and their correlation. `centred` is repaired in place."""
    valid = sample.valid
    seen = project(subspace, mixture, centred, sample.gaps)
    mixture = replace(mixture, rate=fault_rate(sample.count(seen.faults), sample.present, mixture))
    rough = np.where(valid, seen.roughness, np.nan)
    halves = np.array_split(subspace.discrepancy(sample.probe(seen.spectra)), 2, axis=1)
    pixels = learn_pixel_noise(rough, np.stack([roughness(half) for half in halves], axis=1), sample.places)
    scale = pixels.scale(rough)
    noise = _noise_images(subspace, seen.spectra, subspace.rank, c.CORRELATION_CHANNELS) / scale[..., None]
    noise /= noise[valid].std(axis=0) + 1e-30
    return NoiseFit(mixture, seen, pixels, scale, autocorrelation(sample.tiled(noise), sample.tiled(valid)))


def _noise_images(subspace: Subspace, centred: np.ndarray, strongest: int, channels: int) -> np.ndarray:
    """Jagged mixtures of adjacent bands, less their part along the `strongest` components."""
    band, channels = np.arange(centred.shape[2])[:, None], min(channels, centred.shape[2] // 2)
    signs = 1.0 if subspace.noise.lags.size else (-1.0) ** band
    probes = (band * channels // band.size == np.arange(channels)) * signs / subspace.noise.sigma[:, None]
    probes -= subspace.analysis[:, :strongest] @ (subspace.synthesis[:strongest] @ probes)
    probes /= np.sqrt(np.sum(probes * (subspace.noise.covariance @ probes), axis=0) + 1e-30)
    images = centred.reshape(-1, band.size) @ probes.astype(np.float32)
    return images.clip(-c.NOISE_CLIP, c.NOISE_CLIP).reshape(*centred.shape[:2], channels)


def _subspace_of(
    centred: np.ndarray,
    centre: np.ndarray,
    shares: np.ndarray,
    scale: np.ndarray,
    unseen: np.ndarray | float,
    overlap: float,
    earlier: BandNoise | None,
    known: np.ndarray | None,
    *,
    afresh: bool = True,
) -> Subspace:
    """`overlap` pixels share one sample of the noise; `known` is each band's level, if the user gave it."""
    moments = sample_moments(centred, shares, scale, unseen, differenced=afresh and known is None)
    samples = max(moments.pixels / overlap, 2)
    if known is None:
        spectrum = learn_band_noise(moments.covariance, samples, moments.differences, earlier)
    else:
        spectrum = BandNoise(np.maximum(known, c.QUIETEST)).whiten(moments.covariance)
    return find_subspace(centre + moments.mean.astype(np.float64), spectrum, samples)
