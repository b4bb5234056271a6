"""Say what of a profile is scene: which spectral directions, and which whole lines.

Stripes put directions of their own into the subspace, and there they would pass for scene.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, ndimage

from clearcube.linalg.medians import median, robust_spread
from clearcube.methods.auto import constants as c
from clearcube.methods.auto.stripes.lines import LineFamily, stand_out
from clearcube.methods.auto.subspace import Subspace


@dataclass(frozen=True)
class LineScene:
    """The span of the scene in the lines' means."""

    sigma: np.ndarray
    basis: np.ndarray
    """(bands, directions): orthonormal, in units of the noise."""

    @classmethod
    def of(cls, subspace: Subspace, channels: np.ndarray) -> LineScene:
        """From (channels, directions) mixtures of the subspace's channels."""
        sigma = subspace.noise.sigma.astype(np.float32)
        return cls(
            sigma, np.linalg.qr(subspace.synthesis.T @ channels / sigma[:, None])[0].astype(np.float32)
        )

    def outside(self, spectra: np.ndarray) -> np.ndarray:
        """What (..., bands) spectra have outside the span, in units of the noise."""
        white = (spectra / self.sigma).reshape(-1, self.sigma.size)
        return (white - white @ self.basis @ self.basis.T).reshape(spectra.shape)

    @property
    def visible(self) -> np.ndarray:
        """The share of each band that lies outside the span."""
        return 1 - np.vecdot(self.basis, self.basis)


def find_scene(
    subspace: Subspace,
    within: np.ndarray,
    mean: np.ndarray,
    apart: np.ndarray,
    weight: np.ndarray,
    used: np.ndarray,
    lines: LineFamily,
) -> LineScene:
    """From the coefficients' covariance `within` lines, each line's mean, and half its halves' difference."""
    coefficients = np.stack([mean, apart]) @ subspace.plain_analysis
    if not lines.oblique:
        within = within + _continued_covariance(coefficients[0], used, lines)
    along, vectors = np.linalg.eigh(within.astype(np.float64))
    along, coefficients = np.maximum(along - 1, c.FAINTEST_ALONG), coefficients @ vectors
    scene = LineScene.of(subspace, vectors @ _smooth_directions(along, coefficients, weight + 1e-9, lines))
    if lines.oblique or not scene.basis.size or (used[1:] & used[:-1]).sum() < c.FEWEST_LINES:
        return scene
    varied = (vectors * np.sqrt(along * (along > c.FAINTEST_ALONG))).T @ subspace.synthesis
    return _above_stripes(scene, varied, mean, used)


def _continued_covariance(coefficients: np.ndarray, used: np.ndarray, lines: LineFamily) -> np.ndarray:
    """What lines share that are further apart than a stripe is wide: a field that fills them is scene too."""
    lag, weight = c.WIDEST_STRIPE, used / used.sum()
    weighted = (coefficients - weight @ coefficients) * np.sqrt(weight)[:, None]
    grouped = weighted.reshape(lines.groups, lines.count, -1)
    shared = np.tensordot(grouped[:, lag:], grouped[:, :-lag], ((0, 1), (0, 1)))
    spread = weighted.T @ weighted + np.eye(len(shared))
    correlations, filters = linalg.eigh((shared + shared.T) / 2, spread, check_finite=False)
    spectra = spread @ filters
    chance = np.sqrt(len(shared) / len(weighted))
    return spectra * np.maximum(correlations - chance, 0) @ spectra.T


def _above_stripes(scene: LineScene, varied: np.ndarray, mean: np.ndarray, used: np.ndarray) -> LineScene:
    """Among many directions of dense stripes, some are smooth across the lines by chance.

    A direction stays if it varies along the lines, as the spectra `varied` do, by more than its stripes, or
    across them beyond the stripes' Marchenko-Pastur edge.
    """
    basis, steps = scene.basis.astype(np.float64), np.diff(scene.outside(mean), axis=0)[used[1:] & used[:-1]]
    dense = robust_spread(steps, axis=0) ** 2 / 2 / np.maximum(scene.visible, c.LEAST_WITNESSED)
    stripes = basis.T * (dense + 1e-6) @ basis
    along, across = (part / scene.sigma @ basis for part in (varied, mean[used] - mean[used].mean(axis=0)))
    edge = c.STRIPE_EDGE * (1 + (len(basis) / len(across)) ** 0.5) ** 2
    ratios, filters = linalg.eigh(along.T @ along + across.T @ across / (len(across) * edge), stripes)
    if (ratios > 1).all():
        return scene
    kept = np.linalg.qr(basis @ stripes @ filters[:, ratios > 1][:, ::-1])[0]
    return LineScene(scene.sigma, kept.astype(np.float32))


def _smooth_directions(
    along: np.ndarray, coefficients: np.ndarray, weight: np.ndarray, lines: LineFamily
) -> np.ndarray:
    """A basis without the directions in which the lines are jagged, for each channel's variance `along` them.

    `coefficients` is (2, lines, channels): each line's mean, and half the difference between its halves.
    """
    lag, weights = 2 * lines.pitch, weight.reshape(lines.groups, lines.count, 1)
    say = np.minimum(np.minimum(weights[:, 2 * lag :], weights[:, : -2 * lag]), weights[:, lag:-lag])
    grouped = coefficients.reshape(2, lines.groups, lines.count, -1) / np.sqrt(along)
    steps = grouped[:, :, lag:] - grouped[:, :, :-lag]
    up, down = (
        (part * np.sqrt(say / (2 * say.sum() + 1e-30))).reshape(2, -1, along.size)
        for part in (steps[:, :, :-lag], -steps[:, :, lag:])
    )
    if lines.oblique:
        between, chance = up.mT @ up
        limit = min(c.OBLIQUE_MARGIN * np.linalg.eigvalsh(chance)[-1], 1)
    else:
        # A stripe differs from the lines on both sides of it; at an edge of the scene, one of the steps is 0.
        between, limit = up[0].T @ down[0] + down[0].T @ up[0], 1
        # Of the directions that hardly vary along the lines, no more is asked than that the lines are jagged.
        faint, bends = np.ix_(along < c.FAINT_ALONG, along < c.FAINT_ALONG), up[0] + down[0]
        between[faint] = (bends.T @ bends)[faint] / 3
    ratios, filters = np.linalg.eigh(between)
    return np.linalg.qr(np.sqrt(along)[:, None] * filters[:, ratios < limit])[0]


def strong_scene(subspace: Subspace, within: np.ndarray) -> LineScene:
    """A first guess: the directions that vary clearly `within` lines."""
    along, vectors = np.linalg.eigh(within.astype(np.float64))
    return LineScene.of(subspace, vectors[:, along - 1 >= c.FAINT_ALONG])


def find_roads(strong: LineScene, mean: np.ndarray, used: np.ndarray) -> np.ndarray:
    """The lines that stand out smoothly along the bands, as the others do not: another material."""
    residual = strong.outside(mean)
    residual -= median(residual[used], axis=0)
    agree = _agreement(residual)
    usual = median(agree[used])
    limit = usual + (1 - usual) * min(c.STRIPE_SIGMAS / np.sqrt(residual.shape[1]), c.ROAD_AGREEMENT)
    roads = agree > limit
    if not roads.any():
        return roads
    # Strong stripes in a few bands leak smoothly into the others, and so look like a road.
    spikes = residual[roads] - smooth_part(residual[roads])
    spikes *= abs(spikes) > c.STRIPE_SIGMAS * robust_spread(np.diff(residual[roads]), axis=1)[:, None]
    leak = strong.outside(spikes * strong.sigma / np.maximum(strong.visible, c.LEAST_WITNESSED))
    roads[roads] = _agreement(residual[roads] - leak) > limit
    # A wide road's own stripes may hide one of its lanes.
    residual /= np.linalg.norm(residual, axis=1, keepdims=True) + 1e-30
    lanes = (roads[1:] | roads[:-1]) & (np.vecdot(residual[1:], residual[:-1]) > c.SMOOTH_SPECTRUM)
    return roads | np.r_[lanes, False] | np.r_[False, lanes]


def smooth_part(spectra: np.ndarray) -> np.ndarray:
    """Of (lines, bands) spectra: what a material may have, without stripes of one or two bands."""
    return ndimage.median_filter(spectra, (1, 2 * c.WIDEST_IMPULSE + 1), mode="nearest")


def _agreement(spectra: np.ndarray) -> np.ndarray:
    """By how much adjacent bands more often share their sign than not."""
    return np.mean(np.sign(spectra[:, 1:] * spectra[:, :-1]), axis=1)


def find_landmarks(mean: np.ndarray, used: np.ndarray) -> np.ndarray:
    """The few lines that stand far out with a smooth spectrum, which may be a material that the scene has."""
    proud = stand_out(mean, 2)
    size = np.vecdot(proud, proud)
    usual = median(np.sum((mean - np.roll(mean, 2, axis=0)) ** 2, axis=1)[used])
    return (size > c.LANDMARK * usual) & (np.vecdot(proud[:, 1:], proud[:, :-1]) > c.SMOOTH_SPECTRUM * size)
