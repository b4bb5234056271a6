"""The mean spectrum of each line and of its halves, and how sure that is."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from clearcube.engine.arrays import bounded
from clearcube.linalg.medians import median, robust_spread
from clearcube.methods.auto import constants as c
from clearcube.methods.auto.stripes.profile import Profile
from clearcube.methods.auto.stripes.scene import LineScene


@dataclass(frozen=True)
class LineMeans:
    """Arrays are (lines, bands), unless they have one value for each line."""

    halves: np.ndarray
    """(lines, 2, bands)."""
    mean: np.ndarray
    weight: np.ndarray
    seen: np.ndarray
    """Whether both halves have enough values."""

    @classmethod
    def of(cls, profile: Profile) -> LineMeans:
        halves = profile.scene, profile.pixels, profile.residual, profile.weight
        scene, pixels, residual, weight = (part.sum(axis=1) for part in halves)
        return cls(
            ratio(profile.scene, profile.pixels) + ratio(profile.residual, profile.weight),
            ratio(scene, pixels) + ratio(residual, weight),
            weight,
            profile.weight.min(axis=1) >= c.FEWEST_LINE_PIXELS / 2,
        )

    @cached_property
    def used(self) -> np.ndarray:
        return self.seen.any(axis=1)

    @cached_property
    def pixels(self) -> np.ndarray:
        return self.weight.max(axis=1)

    @cached_property
    def centred(self) -> np.ndarray:
        """What all lines have in common is no stripe."""
        return self.mean - median(self.mean[self.used], axis=0)

    @cached_property
    def apart(self) -> np.ndarray:
        return (self.halves[:, 0] - self.halves[:, 1]) / 2

    def noise(self, scene: LineScene, gain: np.ndarray | float) -> np.ndarray:
        """The variance of the means. But for the gains, the halves differ by all that is not a stripe."""
        apart, used = scene.outside(self.apart * (1 - gain)) * np.sqrt(self.weight), self.used
        chance = np.maximum(robust_spread(apart[used], axis=0), c.CALMEST_LINE)
        loudness = np.ones_like(apart[:, :1])
        loudness[used, 0] = np.maximum(robust_spread(apart[used] / chance, axis=1), 1)
        return np.where(self.seen, ratio((chance * loudness) ** 2, self.weight), 1e12)


def ratio(total: np.ndarray, weight: np.ndarray) -> np.ndarray:
    return total / bounded(weight, 1e-20)
