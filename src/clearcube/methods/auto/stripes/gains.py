"""How far stripes follow the brightness. The lines vote on that, and then each has a say of its own.

With no evidence a stripe is an offset: a gain that was only guessed would ruin a rare bright object.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from clearcube.engine.arrays import band_matmul
from clearcube.linalg.conjugate import conjugate_gradient
from clearcube.linalg.medians import median
from clearcube.methods.auto import constants as c
from clearcube.methods.auto.stripes.lines import stand_out
from clearcube.methods.auto.stripes.profile import Profile
from clearcube.methods.auto.stripes.scene import LineScene
from clearcube.methods.auto.subspace import Subspace


class Slopes:
    """How each line's spectrum follows its strongest coefficients. Gains bend that out of the span."""

    def __init__(self, measured: np.ndarray, scene: LineScene) -> None:
        self.measured, self.scene = measured, scene
        self.bent = scene.outside(measured)
        self.straight = measured / scene.sigma - self.bent

    @classmethod
    def of(cls, profile: Profile, scene: LineScene) -> Slopes:
        return cls(_whitener(profile.lever) @ profile.slope, scene)

    def pull(self, outside: np.ndarray) -> np.ndarray:
        """(lines, bands): the gains' score, given what they leave `outside` the scene's span."""
        return np.einsum("lkb,lkb->lb", self.straight, outside)

    @cached_property
    def power(self) -> np.ndarray:
        """(lines, bands): the scene's summed squares along each line."""
        return self.pull(self.straight)

    @cached_property
    def information(self) -> np.ndarray:
        """(lines, bands): on a gain, if the line's others are known."""
        return self.power * self.scene.visible


@dataclass(frozen=True)
class GainVote:
    """The gain for each unit of stripe, in each band."""

    common: np.ndarray
    """As all bands show it together."""
    follows: np.ndarray
    """With each band's own say."""

    def expected(self, stripes: np.ndarray) -> np.ndarray:
        return np.clip(stripes * self.follows, -c.WIDEST_GAIN, c.WIDEST_GAIN)


def vote_on_gains(
    slopes: Slopes, stripes: np.ndarray, trust: np.ndarray, contrast: np.ndarray
) -> GainVote | None:
    """From the `stripes` outside the span, and the share `trust` of each line; None if there are no gains.

    If stripes were only gains, the vote would give `contrast`.
    """
    pull = slopes.pull(slopes.bent)
    # An object outside the scene's span shows in both a line's mean and its slopes. But it bends all bands,
    # and the lines beside it too.
    misfit = 1.4826**2 * median(pull**2 / (slopes.information + 1e-20), axis=1)[:, None]
    alone = np.clip(stand_out(stripes, 1), np.minimum(stripes, 0), np.maximum(stripes, 0))
    trust = trust / np.maximum(misfit, 1) * alone.astype(np.float64)
    say, votes = trust * stripes * slopes.power, trust * pull
    total, information = votes.sum(axis=0), say.sum(axis=0) + 1e-30
    several = information**2 > c.FEWEST_GAINS * np.sum(say**2, axis=0)
    # How the lines disagree shows how sure they are, which a few bright objects can make far less.
    sure = information / np.maximum(np.sum((votes - say * total / information) ** 2, axis=0), information)
    total, information = total * sure, information * sure
    common = contrast * np.clip(_beyond_chance(total @ contrast, information @ contrast**2), 0, 1)
    follows = common + several * _beyond_chance(total - information * common, information)
    return GainVote(common.astype(np.float32), follows.astype(np.float32)) if follows.any() else None


def fit_gains(
    vote: GainVote, slopes: Slopes, stripes: np.ndarray, dense: np.ndarray, trust: np.ndarray
) -> np.ndarray:
    """(lines, bands): the likeliest gains, if they differ from what the vote expects by about as much again.

    `dense` is the variance of each band's stripes, and `trust` the precision of each line's values.
    """
    outside, gain = slopes.scene.outside, vote.expected(stripes)
    root = np.sqrt((stripes**2 + dense) * vote.follows**2 * trust, dtype=np.float32)
    spectra = slopes.straight * slopes.scene.sigma
    step = conjugate_gradient(
        lambda step: step + root * slopes.pull(outside(spectra * (root * step)[:, None])),
        lambda step: step / (1 + root**2 * slopes.information),
        root * slopes.pull(outside(slopes.measured / (1 + gain[:, None]))),
        tolerance=0.1,
        max_iter=c.GAIN_STEPS,
    )
    return np.clip((1 + gain) * (1 + root * step) - 1, -c.WIDEST_GAIN, c.WIDEST_GAIN)


def within_by_gains(profile: Profile, subspace: Subspace, among: np.ndarray) -> np.ndarray:
    """What gains may have added to `profile.within`: the slopes that each of these lines has alone."""
    lever, slope = profile.lever[among], band_matmul(profile.slope, subspace.analysis)[among]
    slope -= lever @ _regression(lever.sum(axis=0), slope.sum(axis=0))
    beside = _regression(*(np.roll(part, 1, axis=0) + np.roll(part, -1, axis=0) for part in (lever, slope)))
    own, alone = _whitener(lever) @ np.stack([slope, slope - lever @ beside])
    power, shown = (np.sum(own * part @ (1 / (1 + subspace.signal)), axis=1) for part in (own, alone))
    share = np.clip(shown / (power + 1e-30), 0, 1)
    own = (own * np.sqrt(share)[:, None, None]).reshape(-1, subspace.signal.size)
    # Noise alone gives each slope a unit of variance.
    return own.T @ own - share.sum() * lever.shape[1] * np.eye(own.shape[1])


def _regression(lever: np.ndarray, slope: np.ndarray) -> np.ndarray:
    whiten = _whitener(lever)
    return whiten.mT @ whiten @ slope


def _whitener(lever: np.ndarray) -> np.ndarray:
    """What makes the coefficients of a line orthonormal, given the (..., channels, channels) squares."""
    ridge = 1 + 1e-5 * np.linalg.trace(lever)
    root = np.linalg.cholesky(lever + ridge[..., None, None] * np.eye(lever.shape[-1]))
    return np.linalg.inv(root).astype(np.float32)


def _beyond_chance(total: np.ndarray, information: np.ndarray) -> np.ndarray:
    """The estimate total / information, shrunk to nothing within its standard errors."""
    excess = np.maximum(total**2 - c.GAIN_SIGMAS**2 * information, 0)
    return np.sign(total) * excess / (np.abs(total) * information + 1e-20)
