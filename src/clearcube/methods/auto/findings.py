"""Name for the user the kinds of noise that a fit has evidence of."""

import numpy as np

from clearcube.engine.contract import Finding
from clearcube.methods.auto import constants as c
from clearcube.methods.auto.band_noise import BandNoise
from clearcube.methods.auto.faults import FaultMixture
from clearcube.methods.auto.pixel_noise import PixelNoise
from clearcube.methods.auto.repair import Projection
from clearcube.methods.auto.sample import TileSample
from clearcube.methods.auto.stripes.estimate import LineResponse
from clearcube.methods.auto.stripes.lines import Direction
from clearcube.methods.auto.subspace import Subspace


def noise_findings(
    sample: TileSample,
    noise: BandNoise,
    mixture: FaultMixture,
    seen: Projection,
    pixels: PixelNoise,
    autocorrelation: np.ndarray,
) -> list[Finding]:
    """Faults with their bands, then the ways in which the noise is not plain."""
    impulses = seen.count_faults(sample.valid)
    in_bands = {
        "dead lines": np.zeros(0) if sample.dead is None else sample.dead.any(axis=(0, 1)),
        "stuck values": ~np.isnan(sample.stuck).all(axis=0),
        "impulses or heavy tails": impulses * (impulses.sum() >= c.FEWEST_IMPULSES),
    }
    grows = np.mean(mixture.slope > 0) > 1 / 3
    everywhere = {
        "noise that grows with the signal": grows,
        "noise that differs between pixels": pixels.uneven and not grows,
        "noise shared by neighbouring bands": noise.lags.size,
        "noise shared by neighbouring pixels": np.sum(autocorrelation**2) > 1.05,
    }
    found = [
        Finding(kind, tuple(np.flatnonzero(hit).tolist())) for kind, hit in in_bands.items() if hit.any()
    ]
    return found + [Finding(kind) for kind, holds in everywhere.items() if holds]


def stripe_findings(direction: Direction, stripes: LineResponse, subspace: Subspace) -> list[Finding]:
    """Offsets, and gains where they make a fair part of the stripes, in the bands where each shows."""
    spread = np.sqrt(subspace.signal @ subspace.synthesis**2)
    offset, gain = (np.sqrt(np.mean(part**2, axis=0)) for part in (stripes.offset, stripes.gain * spread))
    sizes = {direction.phrase("offset"): offset}
    if direction.phrase("gain") not in sizes and np.linalg.norm(gain) > c.NAMED_GAIN * np.linalg.norm(offset):
        sizes[direction.phrase("gain")] = gain
    found = []
    for kind, size in sizes.items():
        relative = size / subspace.noise.sigma
        bands = np.flatnonzero(relative >= min(c.NAMED_STRIPES, relative.max() / 2))
        found.append(Finding(kind, tuple(bands.tolist()), size[bands]))
    return found
