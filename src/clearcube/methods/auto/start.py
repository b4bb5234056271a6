"""The first subspace of a sample, before its faults and stripes are known."""

import numpy as np

from clearcube.engine.arrays import band_matmul
from clearcube.engine.reductions import band_any
from clearcube.engine.threads import by_blocks
from clearcube.linalg.medians import median_present, robust_spread
from clearcube.linalg.rank import descending_eigen
from clearcube.methods.auto import constants as c
from clearcube.methods.auto.band_noise import BandNoise, learn_band_noise
from clearcube.methods.auto.faults import wild
from clearcube.methods.auto.gaps import impute
from clearcube.methods.auto.moments import sample_moments
from clearcube.methods.auto.sample import TileSample
from clearcube.methods.auto.subspace import Subspace, find_subspace


def start_subspace(sample: TileSample, values: np.ndarray, known: np.ndarray | None) -> Subspace:
    """From the pixels that have no gap and no wild value, if they are most.

    Else from winsorised values. Those present are scaled up for the gaps, which adds noise but no bias.
    """
    centre, shares = np.zeros(values.shape[2], np.float32), sample.valid.astype(np.float32)
    struck = by_blocks(lambda part: (band_any(wild(part)),), values)[0]
    whole = sample.valid & ~struck & (sample.gaps is None or ~band_any(sample.gaps))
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
    return fit_subspace(values, centre, shares, np.ones_like(shares), 0.0, 1.0, None, known)


def confirmed_levels(sample: TileSample, subspace: Subspace) -> np.ndarray:
    """The stuck levels that the other bands contradict. A level that is only common is what they predict."""
    if not sample.stuck.size:
        return sample.stuck
    values, unknown = sample.probe(sample.values), sample.probe(sample.gaps)
    centred = values.clip(-c.WILD, c.WILD) - subspace.mean.astype(np.float32)
    filled, discrepancy = impute(subspace, centred, unknown, c.ROUGH_STEPS)
    usual = np.abs(discrepancy).sum(axis=0) / np.maximum((~unknown).sum(axis=0), 1) * subspace.unpredictable
    stuck = sample.stuck.copy()
    for level in stuck:
        hit = values == level
        distance = (np.abs(centred - filled) * hit).sum(axis=0) / np.maximum(hit.sum(axis=0), 1)
        level[distance < c.STUCK_DISTANCE * usual] = np.nan
    return stuck[~np.isnan(stuck).all(axis=1)]


def without_strays(centred: np.ndarray, sample: TileSample) -> np.ndarray:
    """With a few robust principal components in place of the values that stray far from them."""
    values, gaps = sample.probe(centred).clip(-c.WILD, c.WILD), sample.probe(sample.gaps)
    filled, scatter = values * ~gaps, np.ones(values.shape[1], np.float32)
    for rank in np.minimum(c.ROBUST_RANKS, max(values.shape[1] // 6, 1)):
        # Weighed by all their scatter, bands with many strays have little say and leak little into the fit.
        mean, unit = filled.mean(axis=0), scatter
        white = (filled - mean) / unit
        basis = descending_eigen(white.T @ white)[1][:, :rank]
        fit = white @ basis @ (basis.T * unit) + mean
        sizes = np.abs(values - fit) * ~gaps
        spread = np.maximum(median_present(sizes.T, ~gaps.T) * 1.4826, c.QUIETEST)
        scatter = np.maximum(np.sqrt(np.einsum("pb,pb->b", sizes, sizes) / len(sizes)), spread)
        # What is small beside a band's strays may be a material that so few components cannot fit.
        spread = np.maximum(spread, c.SMALLEST_STRAY / c.CORE_REACH * scatter)
        # A band that has a component to itself only seems to fit.
        scatter /= np.maximum(1 - np.vecdot(basis, basis), 0.01)
        filled = np.where(gaps | (sizes > c.CORE_REACH * spread), fit, values)

    def cleaned(values: np.ndarray, gaps: np.ndarray | None) -> tuple[np.ndarray]:
        values = values.clip(-c.WILD, c.WILD) - mean
        filled = values if gaps is None else values * ~gaps
        for _ in range(c.ROBUST_ROUNDS):
            fit = band_matmul(band_matmul(filled, basis / unit[:, None]), basis.T * unit)
            sizes = np.abs(values - fit) / spread
            # A rare material misses in all its bands, and the fit must still see it.
            strays = sizes > c.CORE_REACH * np.maximum(robust_spread(sizes, axis=2), 1)[..., None]
            filled = np.where(strays if gaps is None else strays | gaps, fit, values)
        return (filled + mean,)

    return by_blocks(cleaned, centred, sample.gaps)[0]


def fit_subspace(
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
