"""Tell stripes from scene in a profile. Stripes need evidence from both halves of their lines.

mean[line] = a[line] @ scene + stripe[line] + noise / √pixels
stripe[line, band] ~ N(0, dense[band] · loudness[line]), or for a few, any size
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from clearcube.engine.arrays import Array, asarray_like, bounded
from clearcube.engine.scatter import take_pixels
from clearcube.linalg.medians import median
from clearcube.methods.auto import constants as c
from clearcube.methods.auto.stripes.gains import (
    Slopes,
    fit_gains,
    vote_on_gains,
    within_by_gains,
)
from clearcube.methods.auto.stripes.hidden import stripes_in_span
from clearcube.methods.auto.stripes.lines import LineFamily
from clearcube.methods.auto.stripes.means import LineMeans, ratio
from clearcube.methods.auto.stripes.oblique import place, placing_filters, shared_stripes
from clearcube.methods.auto.stripes.own import own_stripes
from clearcube.methods.auto.stripes.profile import Profile
from clearcube.methods.auto.stripes.scene import (
    find_landmarks,
    find_roads,
    find_scene,
    smooth_part,
    strong_scene,
)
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

    def negligible(self, subspace: Subspace) -> bool:
        """Whether the filter would take out nearly all of them, with the noise."""
        largest = np.max(abs(self.offset) / subspace.noise.sigma)
        return self.power(subspace) < c.NEGLIGIBLE_STRIPES and largest < c.CORE_REACH

    @cached_property
    def response(self) -> np.ndarray | None:
        """What undoes the gains, if there are any."""
        return 1 / (1 + self.gain) if self.gain.any() else None


def estimate_stripes(
    subspace: Subspace, profile: Profile, lines: LineFamily, contrast: np.ndarray
) -> LineResponse | None:
    """The stripes of a profile, or None if there is no evidence of any."""
    means = LineMeans.of(profile)
    if means.used.sum() < c.FEWEST_LINES:
        return None
    shared, within = 0 * means.mean, profile.within / means.pixels.sum()
    # No road runs at the angle of an oblique stripe, whose gain is lost in where its pixels lie.
    used = ordinary = means.used
    roads, vote = np.zeros_like(used), None
    if lines.oblique:
        shared = shared_stripes(subspace, means.halves, means.pixels * used, lines)
        means = replace(means, halves=means.halves - shared[:, None], mean=means.mean - shared)
    else:
        roads = find_roads(strong_scene(subspace, within), means.mean, used)
        ordinary = used & ~roads & ~find_landmarks(means.mean, used)
        within = within - within_by_gains(profile, subspace, ordinary) / means.pixels.sum()
    scene = find_scene(subspace, within, means.mean, means.apart, means.pixels * ordinary, used, lines)
    sigma, proud, pixels = scene.sigma, scene.outside(means.centred), profile.pixels.sum(axis=1)
    if not lines.oblique:
        trust = means.seen * ratio(means.weight, pixels) * ordinary[:, None]
        slopes = Slopes.of(profile, scene)
        vote = vote_on_gains(slopes, proud * sigma, trust, contrast)

    noise = means.noise(scene, vote.expected(proud * sigma) if vote else 0.0)
    own, dense = own_stripes(*_without_roads(proud, noise, roads, used), scene.basis.T, used, lines)
    gain = 0 * own
    if vote and own.any():
        # Weak scene that the means can do without would bend the slopes.
        slopes = Slopes(slopes.measured, strong_scene(subspace, within))
        gain = fit_gains(vote, slopes, own * sigma, dense * sigma**2, means.seen / (noise * pixels + 1e-30))
    offset = own * sigma * (1 + gain) - means.mean * gain

    long = lines.length >= c.LONG_LINE and profile.calm_weight.any()
    if lines.count >= c.FEWEST_LINES and (own.any() or long):
        common = vote.common if vote else 0 * sigma
        steps = (
            _remaining_steps(profile, means.halves, LineResponse(offset, gain), common) / sigma @ scene.basis
        )
        steps *= (used & ~roads & np.roll(used & ~roads, -1))[:, None]
        most = np.inf if long else c.SHARED_MULTIPLE * dense.sum() * profile.calm_weight.any()
        hidden = stripes_in_span(steps, scene.basis, own, dense, median(noise[used], axis=0), lines, most)
        hidden = hidden.astype(np.float32) * sigma * used[:, None]
        offset, gain = offset + hidden, np.clip(gain + hidden * common, -c.WIDEST_GAIN, c.WIDEST_GAIN)
    if offset.any() and not lines.oblique:
        share = _borne_out(offset, means.mean, used)
        offset, gain = offset * share, gain * share
    offset = offset + shared
    if not offset.any():
        return None
    placing = placing_filters(subspace, offset) if lines.oblique else None
    return LineResponse(offset.astype(np.float32), gain.astype(np.float32), placing)


def _without_roads(
    proud: np.ndarray, noise: np.ndarray, roads: np.ndarray, used: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The means less the roads' material, and their variance with the doubt that this leaves."""
    if not roads.any():
        return proud, noise
    proud, noise = proud - median(proud[used], axis=0), noise.copy()
    material = smooth_part(proud[roads])
    proud[roads] -= material
    noise[roads] += c.ROAD_DOUBT**2 * np.mean(material**2, axis=1, keepdims=True)
    return proud, noise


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


def _remaining_steps(
    profile: Profile, halves: np.ndarray, found: LineResponse, contrast: np.ndarray
) -> np.ndarray:
    """(3, lines, bands): the steps that `found` leaves in each half and in the whole, at the mean level."""
    level, steps, weight = halves, np.diff(halves, axis=0, append=np.float32(0)), profile.weight
    if profile.calm_weight.any():
        weight = profile.calm_weight
        level, steps = ratio(profile.calm_total, weight), ratio(profile.jump, weight)
    offset, response = found.offset[:, None], 1 + found.gain[:, None]
    here = (level - offset) / response
    there = (level + steps - np.roll(offset, -1, axis=0)) / np.roll(response, -1, axis=0)
    steps = (there - here) / bounded(1 + here * contrast, c.DARKEST_RESPONSE) * (weight > 0)
    return np.stack([steps[:, 0], steps[:, 1], ratio((steps * weight).sum(axis=1), weight.sum(axis=1))])
