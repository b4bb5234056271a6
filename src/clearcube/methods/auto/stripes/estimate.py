"""Tell stripes from scene in a profile. Stripes need evidence from both halves of their lines.

mean[line] = a[line] @ scene + stripe[line] + noise / √pixels
stripe[line, band] ~ N(0, dense[band] · loudness[line]), or for a few, any size
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from clearcube.engine.arrays import Array, asarray_like, bounded
from clearcube.engine.scatter import take_pixels
from clearcube.linalg.conjugate import conjugate_gradient
from clearcube.linalg.medians import median, robust_spread
from clearcube.methods.auto import constants as c
from clearcube.methods.auto.sensor import spread_places
from clearcube.methods.auto.stripes.gains import fit_gains
from clearcube.methods.auto.stripes.hidden import (
    hidden_stripes,
    loud_stripes,
    power_across,
    steadiest_directions,
)
from clearcube.methods.auto.stripes.lines import LineFamily
from clearcube.methods.auto.stripes.oblique import place, placing_filters, shared_stripes
from clearcube.methods.auto.stripes.profile import Profile
from clearcube.methods.auto.subspace import Subspace


@dataclass(frozen=True)
class LineResponse:
    """measured = (1 + gain) · scene + offset, on centred values. Each is (lines, bands)."""

    offset: np.ndarray
    gain: np.ndarray
    placing: np.ndarray | None = None
    """See `placing_filters`."""

    def remove(self, centred: Array, lines: np.ndarray, gaps: Array | None) -> None:
        """In place, given each pixel's line; `lines` may have one row or column that stands for all."""
        first, last = int(lines.min()), int(lines.max())

        def at_pixels(table: np.ndarray) -> Array:
            return take_pixels(asarray_like(centred, table[None, first : last + 1]), lines - first)

        centred -= at_pixels(self.offset)
        if self.response is not None:
            centred *= at_pixels(self.response)
        if self.placing is not None:
            place(centred, gaps, lines, self.offset, self.placing)

    def power(self, subspace: Subspace) -> float:
        """The mean square of the offsets, in units of the noise's."""
        return float(np.mean(np.mean(self.offset**2, axis=0) / subspace.noise.sigma**2))

    @cached_property
    def response(self) -> np.ndarray | None:
        """What undoes the gains, if there are any."""
        return 1 / (1 + self.gain) if self.gain.any() else None


def estimate_stripes(
    subspace: Subspace, profile: Profile, lines: LineFamily, contrast: np.ndarray
) -> LineResponse | None:
    """The stripes of a profile, or None if there is no evidence of any."""
    weight, seen = profile.weight.sum(axis=1), profile.weight.min(axis=1) >= c.FEWEST_LINE_PIXELS / 2
    used = seen.any(axis=1)
    if used.sum() < c.FEWEST_LINES:
        return None
    halves = _ratio(profile.scene, profile.pixels) + _ratio(profile.residual, profile.weight)
    mean = _ratio(profile.scene.sum(axis=1), profile.pixels.sum(axis=1)) + _ratio(
        profile.residual.sum(axis=1), weight
    )
    shared = shared_stripes(subspace, halves, weight.max(axis=1) * used, lines) if lines.oblique else 0 * mean
    mean, halves = mean - shared, halves - shared[:, None]
    # In units of the noise from here on.
    sigma = subspace.noise.sigma.astype(np.float32)
    along, vectors = np.linalg.eigh(profile.within.astype(np.float64) / weight.max(axis=1).sum())
    roads, ordinary = np.zeros_like(used), np.ones_like(used)

    def orthonormal(channels: np.ndarray) -> np.ndarray:
        return np.linalg.qr(subspace.synthesis.T @ channels / sigma[:, None])[0].astype(np.float32)

    def outside(spectra: np.ndarray, scene: np.ndarray) -> np.ndarray:
        white = spectra / sigma
        return white - white @ scene @ scene.T

    if not lines.oblique:
        roads = _roads(outside(mean, orthonormal(vectors[:, along - 1 >= c.FAINT_ALONG])), used)
        ordinary = ~roads & ~_landmarks(mean, used)
    along = np.maximum(along - 1, c.FAINTEST_ALONG)
    coefficients = np.stack([mean, (halves[:, 0] - halves[:, 1]) / 2]) @ (subspace.plain_analysis @ vectors)
    basis = vectors @ _scene_directions(along, coefficients, weight.max(axis=1) * ordinary + 1e-9, lines)
    analysis = orthonormal(basis)
    synthesis = analysis.T

    # The halves of a line differ by all that is not a stripe.
    apart = (outside(halves[:, 0] - halves[:, 1], analysis) * np.sqrt(weight) / 2)[used]
    chance, loudness = np.maximum(robust_spread(apart, axis=0), c.CALMEST_LINE), np.ones_like(mean[:, :1])
    loudness[used, 0] = np.maximum(robust_spread(apart / chance, axis=1), 1)
    pixel_variance = (chance * loudness) ** 2
    noise = np.where(seen, _ratio(pixel_variance, weight), 1e12)
    proud = outside(mean, analysis)
    if roads.any():
        material = ndimage.median_filter(proud[roads], (1, 5), mode="nearest")
        proud[roads] -= material
        noise[roads] += c.ROAD_DOUBT**2 * np.mean(material**2, axis=1, keepdims=True)
    own, dense = _own_stripes(proud, noise, synthesis, used, lines)
    long = lines.length >= c.LONG_LINE and profile.calm_weight.any()
    if not (own.any() or long or shared.any()):
        return None

    # How far an oblique stripe follows the brightness is lost in where its pixels lie.
    if lines.oblique:
        follows = contrast = 0 * contrast
    else:
        lever = profile.lever.sum(axis=1)
        slopes = _ratio(profile.slope.sum(axis=1), lever)
        pull, visible = own * median(slopes[used], axis=0), 1 - np.sum(analysis**2, axis=1)
        contrast, follows = fit_gains(
            pull, outside(slopes, analysis), lever * seen / pixel_variance, visible, contrast
        )
    contrast, follows = contrast.astype(np.float32), follows.astype(np.float32)
    gain = np.clip(own * sigma * follows, -c.WIDEST_GAIN, c.WIDEST_GAIN)
    offset = own * sigma * (1 + gain) - mean * gain

    if lines.count >= c.FEWEST_LINES and (own.any() or long):
        steps = _remaining_steps(profile, halves, LineResponse(offset, gain), contrast) / sigma @ analysis
        steps *= (used & ~roads & np.roll(used & ~roads, -1))[:, None]
        if long:
            turn = steadiest_directions(steps)
            steps, analysis, synthesis = steps @ turn, analysis @ turn, np.linalg.solve(turn, synthesis)
        most = np.inf if long else c.SHARED_MULTIPLE * dense.sum() * profile.calm_weight.any()
        hidden = hidden_stripes(steps, lines, dense @ analysis**2, power_across(own, lines), most)
        if not lines.oblique:
            hidden += loud_stripes(steps[2], hidden, np.maximum(own**2 - dense, 0).mean(axis=1), lines)
        hidden = (hidden @ synthesis).astype(np.float32) * sigma * used[:, None]
        offset, gain = offset + hidden, np.clip(gain + hidden * contrast, -c.WIDEST_GAIN, c.WIDEST_GAIN)
    if not lines.oblique:
        share = _borne_out(offset, mean, used)
        offset, gain = offset * share, gain * share
    offset = offset + shared
    if not offset.any():
        return None
    placing = placing_filters(subspace, offset) if lines.oblique else None
    return LineResponse(offset.astype(np.float32), gain.astype(np.float32), placing)


def _borne_out(offset: np.ndarray, mean: np.ndarray, used: np.ndarray) -> np.ndarray:
    """For each band, 1, or the share of its offsets that the lines' means show, if that is clearly less.

    The other bands predict some bands badly, and that error must not be taken out of them as stripes.
    """
    inner = used[2:] & used[1:-1] & used[:-2]
    found, seen = (np.diff(part, 2, axis=0)[inner].astype(np.float64) for part in (offset, mean))
    weights = found / (np.sum(found**2, axis=0) + 1e-30)
    share = np.sum(weights * seen, axis=0)
    scene = (seen - found * share.clip(0, 1)) ** 2
    # A lone stripe has no scatter of its own to go by. Adjacent bends overlap, which doubles the variance.
    variance = 2 * np.sum(weights**2 * np.maximum(scene, scene.sum(axis=0) / max(len(scene), 1)), axis=0)
    return np.where(share + c.STRIPE_SIGMAS * np.sqrt(variance) < 1, share.clip(0), 1)


def _ratio(total: np.ndarray, weight: np.ndarray) -> np.ndarray:
    return total / bounded(weight, 1e-20)


def _scene_directions(
    along: np.ndarray, coefficients: np.ndarray, weight: np.ndarray, lines: LineFamily
) -> np.ndarray:
    """A basis without what stripes may have put into the subspace, given each channel's variance along lines.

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


def _own_stripes(
    stripes: np.ndarray, noise: np.ndarray, scene: np.ndarray, used: np.ndarray, lines: LineFamily
) -> tuple[np.ndarray, np.ndarray]:
    """What each band has that the others do not predict, and the variance of its dense part in each band."""
    none = np.zeros_like(stripes), np.zeros(stripes.shape[1])
    proud = _proud(stripes, 2 * lines.pitch)
    if not _has_evidence(proud[used], c.PROUD_VARIANCE * noise[used]):
        return none
    few = np.flatnonzero(used)[spread_places(used.sum(), c.MEDIAN_LINES)]
    usual = median(noise[few], axis=0)
    for reach in c.STRIPE_REACHES:
        stripes = stripes - median(stripes[few], axis=0)
        dense, power = np.maximum(robust_spread(stripes[few], axis=0) ** 2 - usual, 0), stripes**2
        variance = noise + dense
        variance *= bounded(1.4826**2 * median(power / variance, axis=1)[:, None], 1.0)
        # A stray takes its own power for its variance: by a ramp, since rounding would tip a step.
        variance = np.maximum(variance, np.minimum(power, 2 * power - (2 * reach - 1) * variance))
        stripes -= _weighted_fit(stripes, 1 / variance, scene, 1 / (usual + dense))
    if not lines.oblique:
        jagged = robust_spread(stripes[few] - stripes[few - 1], axis=0) ** 2 / 2
        stripes -= _continued(stripes, jagged, used, lines)
    return (stripes * (1 - noise / variance), dense) if _has_evidence(stripes[used], noise[used]) else none


def _proud(profile: np.ndarray, lag: int) -> np.ndarray:
    """How far each line lies outside the range of the lines `lag` before and after it."""
    before, after = (np.roll(profile, side * lag, axis=0) for side in (1, -1))
    return profile - np.minimum(np.maximum(profile, np.minimum(before, after)), np.maximum(before, after))


def _has_evidence(stripes: np.ndarray, noise: np.ndarray) -> bool:
    """Whether the lines stray beyond chance, and by enough to matter: all bands, one band or one value."""
    size = stripes**2 / noise
    ratio = size.clip(0, c.STRIPE_SIGMAS**2).mean(axis=0)
    chance, excess = 3 * c.STRIPE_SIGMAS / np.sqrt(len(size)), (ratio - 1) * median(noise, axis=0)
    beyond = median(ratio) > c.STRIPED_RATIO + chance / np.sqrt(ratio.size)
    return bool(
        (beyond and excess.mean() > c.FAINTEST_STRIPES)
        or np.any((ratio > 2 + chance) & (excess > 10 * c.FAINTEST_STRIPES))
        or np.any((size > (2 * c.STRIPE_SIGMAS) ** 2) & (stripes**2 > 1))
    )


def _weighted_fit(
    values: np.ndarray, weight: np.ndarray, basis: np.ndarray, typical: np.ndarray
) -> np.ndarray:
    """The weighted least squares fit of the rows of `basis` to each row of `values`."""
    inverse = np.linalg.inv(basis * typical @ basis.T)
    coefficients = conjugate_gradient(
        lambda a: (a @ basis * weight) @ basis.T,
        lambda a: a @ inverse,
        (values * weight) @ basis.T,
        tolerance=0.1,
        max_iter=c.STRIPE_STEPS,
    )
    return coefficients @ basis


def _continued(stripes: np.ndarray, jagged: np.ndarray, used: np.ndarray, lines: LineFamily) -> np.ndarray:
    """What the lines beside it continue, which is scene."""
    grouped = (stripes * used[:, None]).reshape(lines.groups, lines.count, -1)
    width = c.WIDEST_STRIPE + 1
    mean, square = (ndimage.uniform_filter1d(part, width, axis=1) for part in (grouped, grouped**2))
    # Among dense stripes of the variance `jagged`, a few in a row agree by chance.
    steady = mean**2 > np.maximum(c.STEADY_SHARE * square, c.STRIPE_SIGMAS**2 * jagged / width)
    if steady.any():
        steady = ndimage.maximum_filter1d(steady, width, axis=1)
    return (grouped * steady).reshape(stripes.shape)


def _roads(residual: np.ndarray, used: np.ndarray) -> np.ndarray:
    """The lines that stand out smoothly along the bands, as the others do not: another material."""
    residual = residual - median(residual[used], axis=0)
    agree = np.mean(np.sign(residual[:, 1:] * residual[:, :-1]), axis=1)
    usual = median(agree[used])
    return agree > usual + (1 - usual) * min(c.STRIPE_SIGMAS / np.sqrt(residual.shape[1]), c.ROAD_AGREEMENT)


def _landmarks(mean: np.ndarray, used: np.ndarray) -> np.ndarray:
    """The few lines that stand far out with a smooth spectrum, which may be a material that the scene has."""
    proud = _proud(mean, 2)
    size = np.vecdot(proud, proud)
    usual = median(np.sum((mean - np.roll(mean, 2, axis=0)) ** 2, axis=1)[used])
    return (size > c.LANDMARK * usual) & (np.vecdot(proud[:, 1:], proud[:, :-1]) > c.SMOOTH_SPECTRUM * size)


def _remaining_steps(
    profile: Profile, halves: np.ndarray, found: LineResponse, contrast: np.ndarray
) -> np.ndarray:
    """(3, lines, bands): the steps that `found` leaves in each half and in the whole, at the mean level."""
    level, steps, weight = halves, np.diff(halves, axis=0, append=np.float32(0)), profile.weight
    if profile.calm_weight.any():
        weight = profile.calm_weight
        level, steps = _ratio(profile.calm_total, weight), _ratio(profile.jump, weight)
    offset, response = found.offset[:, None], 1 + found.gain[:, None]
    here = (level - offset) / response
    there = (level + steps - np.roll(offset, -1, axis=0)) / np.roll(response, -1, axis=0)
    steps = (there - here) / bounded(1 + here * contrast, c.DARKEST_RESPONSE) * (weight > 0)
    return np.stack([steps[:, 0], steps[:, 1], _ratio((steps * weight).sum(axis=1), weight.sum(axis=1))])
