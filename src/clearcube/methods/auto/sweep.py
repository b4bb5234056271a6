"""One sweep of the fit: stripes, faults, the noise across the image, then the subspace."""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from clearcube.engine.arrays import any_of
from clearcube.methods.auto import constants as c
from clearcube.methods.auto.faults import FaultMixture, fault_rate, learn_mixture, wild
from clearcube.methods.auto.gaps import impute
from clearcube.methods.auto.pardon import pardon
from clearcube.methods.auto.pixel_noise import (
    PixelNoise,
    autocorrelation,
    learn_pixel_noise,
    noise_images,
    roughness,
)
from clearcube.methods.auto.repair import Projection, project
from clearcube.methods.auto.sample import TileSample
from clearcube.methods.auto.start import fit_subspace, start_subspace, without_strays
from clearcube.methods.auto.stripes.estimate import LineResponse
from clearcube.methods.auto.stripes.lines import COLUMNS, Direction
from clearcube.methods.auto.stripes.remove import destripe, remove_stripes
from clearcube.methods.auto.stripes.search import striped_directions
from clearcube.methods.auto.subspace import Subspace


@dataclass(frozen=True)
class NoiseFit:
    """What a sweep learns from the residual."""

    mixture: FaultMixture
    projection: Projection
    pixels: PixelNoise
    scale: np.ndarray
    autocorrelation: np.ndarray
    pardoned: bool


@dataclass(frozen=True)
class Sweep:
    subspace: Subspace
    stripes: dict[Direction, LineResponse] = field(default_factory=dict)
    noise: NoiseFit | None = None
    number: int = 0
    change: float = 0.0


def sweep(
    sample: TileSample, step: np.ndarray, contrast: np.ndarray, known: np.ndarray | None, state: Sweep
) -> tuple[Sweep, float]:
    subspace, valid = state.subspace, sample.valid
    centred = sample.values - subspace.mean.astype(np.float32)
    stripes = _destripe(sample, contrast, state, centred)
    learn_faults = partial(_learn_faults, sample, step, state.noise)
    faults = sample.probe(state.noise.projection.faults if state.noise else None)
    mixture = learn_faults(subspace, centred, faults)
    dense = bool(mixture.rate.max() > c.MISLEADING_FAULTS)
    if not state.number and (
        dense or (stripes and sample.gaps is not None and sample.gaps.mean() > c.DENSE_FAULTS / 10)
    ):
        # A subspace that has taken in faults or stripes predicts them, and would keep them alive.
        cleaned = (
            np.where(mixture.rate > c.DENSE_FAULTS, without_strays(centred, sample), centred)
            if dense
            else centred
        )
        subspace = start_subspace(sample, cleaned, known)
        # Left in, the strays would leak into every band's discrepancy, and widen its core.
        reach = np.float32(c.CORE_REACH * subspace.unpredictable)
        faults = abs(sample.probe(cleaned) - sample.probe(centred)) > reach
        centred -= subspace.mean.astype(np.float32)
        subspace = replace(subspace, mean=subspace.mean + state.subspace.mean)
        mixture = learn_faults(subspace, centred, faults)

    noise = _learn_noise(sample, subspace, mixture, centred)
    mixture, seen = noise.mixture, noise.projection
    imputed = 1 - (sample.present - seen.count_faults(valid)) / valid.sum()
    # A pixel that is far rougher than its noise explains counts as one that is as loud.
    excess = noise.pixels.variance(seen.roughness) / (c.ROUGHEST_PIXEL * noise.scale**2)
    # Much that was removed may have hidden which kind of noise there is between bands.
    if state.number:
        afresh = state.change > c.FRESH_CHANGE and (
            imputed.mean() > c.DENSE_FAULTS / 10 or seen.fault_power(subspace) > c.LOUD_FLAWS
        )
    else:
        stripe_power = sum(found.power(state.subspace) for found in stripes.values())
        afresh = dense or stripe_power + seen.fault_power(subspace) > c.LOUD_FLAWS
    # Only the differences between neighbouring pixels can tell a band's own signal from its noise.
    own_signal = not subspace.noise.lags.size and subspace.leverage.max() > c.OWN_SIGNAL
    refitted = fit_subspace(
        seen.spectra,
        subspace.mean,
        (valid / np.maximum(excess, 1)).astype(np.float32),
        noise.scale,
        imputed * (mixture.core * subspace.unpredictable) ** 2,
        float(np.sum(noise.autocorrelation**2)),
        subspace.noise,
        known,
        afresh=afresh or own_signal,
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
    moved = np.log(state.subspace.unpredictable / refitted.unpredictable)
    change = float(max(np.sqrt(np.mean(moved**2)), abs(np.log(freedom)) / 3))
    # After a small change the stripes stay as they are, so only faults would give another sweep work to do.
    idle = change < min(c.FRESH_CHANGE, c.FAST_SETTLING * state.change) and imputed.mean() < c.FEW_FAULTS
    left = np.inf if noise.pardoned else 0.0 if idle else change
    return Sweep(refitted, stripes, noise, state.number + 1, change), left


def _destripe(
    sample: TileSample, contrast: np.ndarray, state: Sweep, centred: np.ndarray
) -> dict[Direction, LineResponse]:
    """In place. Stripes stay as they were found if a new estimate would not change the fit."""
    settled, stripes = state.number > bool(state.stripes) and state.change < c.FRESH_CHANGE, {}
    # Where bands share their noise, an impulse swamps its pixel's coefficients, and clipping it is no cure.
    shared = state.subspace.noise.lags.size
    gaps = any_of(sample.gaps, state.noise.projection.faults if shared and state.noise else None)
    # The second sweep looks again for new directions, now that the noise is better known.
    for direction in state.stripes if settled or state.number > 1 else _candidates(sample, state, centred):
        found = state.stripes.get(direction)
        # Those along columns outlive the fit, and are worth a second estimate however faint.
        faint = found and direction != COLUMNS and found.power(state.subspace) < c.LOUD_FLAWS
        if found and (settled or faint):
            rows, cols = sample.valid.shape
            remove_stripes(found, direction.lines(rows, cols, sample.tile_rows), centred, sample.gaps)
        else:
            least = c.LEAST_IN_PARTS * (direction.length == c.SEGMENT_LENGTH and not found)
            found = destripe(state.subspace, centred, gaps, direction, contrast, sample.tile_rows, least)
        if found:
            stripes[direction] = found
    return stripes


def _learn_faults(
    sample: TileSample,
    step: np.ndarray,
    earlier: NoiseFit | None,
    subspace: Subspace,
    centred: np.ndarray,
    faults: np.ndarray,
) -> FaultMixture:
    """`faults` are those that are known so far among the probe's values."""
    measured, gaps, unit = sample.probe(centred), sample.probe(sample.gaps), subspace.unpredictable
    unknown, unit = gaps | faults | wild(measured), unit.astype(np.float32)
    filled, discrepancy = impute(subspace, measured, unknown, c.ROUGH_STEPS)
    discrepancy *= unit
    prediction = filled - discrepancy
    measured -= prediction
    measured /= unit
    discrepancy = measured.clip(-1e6, 1e6)
    return learn_mixture(
        discrepancy, prediction, ~gaps, step / unit + 1e-3, earlier.mixture.rate if earlier else None
    )


def _learn_noise(
    sample: TileSample, subspace: Subspace, mixture: FaultMixture, centred: np.ndarray
) -> NoiseFit:
    """The faults, the pixels' scales and their correlation. `centred` is repaired in place."""
    valid = sample.valid
    seen = project(subspace, mixture, centred, sample.gaps)
    pardoned = pardon(seen, valid)
    mixture = replace(mixture, rate=fault_rate(seen.count_faults(valid), sample.present, mixture))
    rough = np.where(valid, seen.roughness, np.nan)
    halves = np.array_split(subspace.discrepancy(sample.probe(seen.spectra)), 2, axis=1)
    pixels = learn_pixel_noise(rough, np.stack([roughness(half) for half in halves], axis=1), sample.places)
    scale = pixels.scales(rough)[0]
    noise = noise_images(subspace, seen.spectra, subspace.rank, c.CORRELATION_CHANNELS) / scale[..., None]
    noise /= sample.probe(noise).std(axis=0) + 1e-30
    return NoiseFit(
        mixture, seen, pixels, scale, autocorrelation(sample.tiled(noise), sample.tiled(valid)), pardoned
    )


def _candidates(sample: TileSample, state: Sweep, centred: np.ndarray) -> list[Direction]:
    """Where to look for stripes."""
    if state.noise is None:
        return striped_directions(sample, state.subspace, centred, sample.gaps, (), obliquely=True)
    # Many faults may have hidden oblique stripes from the first look.
    hidden, repaired = state.noise.mixture.rate.mean() > c.DENSE_FAULTS / 10, state.noise.projection.spectra
    return striped_directions(sample, state.subspace, repaired, None, state.stripes, obliquely=hidden)
