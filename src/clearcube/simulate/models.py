"""The noise of the two papers, and variants of it."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from clearcube.simulate.noise import (
    CleanBlock,
    CubeTraits,
    Damage,
    Interval,
    Noise,
    additive,
    each_band,
    white,
)

# Counts of faulty columns hold as given from this width up, and shrink in proportion below it.
FULL_WIDTH = 80


@dataclass(frozen=True)
class Gaussian(Noise):
    """White Gaussian noise of standard deviation `sigma`."""

    sigma: Interval = 0.05

    def draw(self, scene: CubeTraits, rng: Generator) -> Damage:
        return additive(each_band("sigma", self.sigma, scene, rng), white)


@dataclass(frozen=True)
class Uniform(Noise):
    """Noise spread evenly within ±`half_width`."""

    half_width: Interval = 0.05

    def draw(self, scene: CubeTraits, rng: Generator) -> Damage:
        level = each_band("half_width", self.half_width, scene, rng)
        return additive(level, lambda block: 2 * block.rng.random(block.values.shape, np.float32) - 1)


@dataclass(frozen=True)
class BandGaussian(Noise):
    """White Gaussian noise that gives each band a signal-to-noise ratio of `snr_db`."""

    snr_db: Interval = (10, 20)

    def draw(self, scene: CubeTraits, rng: Generator) -> Damage:
        return additive(self._level(scene, rng), white)

    def _level(self, scene: CubeTraits, rng: Generator) -> np.ndarray:
        snr_db = each_band("snr_db", self.snr_db, scene, rng, lowest=-np.inf)
        return np.sqrt(scene.band_means()[1]) * 10 ** (-snr_db / 20)


@dataclass(frozen=True)
class Photon(BandGaussian):
    """As `BandGaussian`, but the variance grows with the signal, except for the share `dark` of it."""

    dark: float = 0.1

    def draw(self, scene: CubeTraits, rng: Generator) -> Damage:
        dark = each_band("dark", self.dark, scene, rng, highest=1).astype(np.float32)
        mean = scene.band_means()[0]
        slope = ((1 - dark) / np.where(mean > 0, mean, 1)).astype(np.float32)
        return additive(
            self._level(scene, rng),
            lambda block: white(block) * np.sqrt(dark + slope * np.abs(block.values)),
        )


@dataclass(frozen=True)
class Correlated(BandGaussian):
    """As `BandGaussian`, but smoothed along the spectrum by `kernel`, so that neighbouring bands share it."""

    kernel: tuple[float, ...] = (1, 2, 1)

    def draw(self, scene: CubeTraits, rng: Generator) -> Damage:
        if not np.any(self.kernel):
            raise ValueError(f"kernel needs a weight that is not zero, got {self.kernel}")
        taps = np.array(self.kernel) / np.linalg.norm(self.kernel)
        blur = np.apply_along_axis(np.convolve, 0, np.eye(scene.bands), taps).astype(np.float32)

        def smoothed(block: CleanBlock) -> np.ndarray:
            return block.rng.standard_normal((*block.values.shape[:2], len(blur)), np.float32) @ blur

        return additive(self._level(scene, rng), smoothed)


@dataclass(frozen=True)
class Stripes(Noise):
    """In the share `bands` of the bands, `count` columns get an offset within ±`amplitude`."""

    count: Interval = (20, 40)
    amplitude: Interval = 0.25
    bands: float = 0.5

    def draw(self, scene: CubeTraits, rng: Generator) -> Damage:
        hit = _some_columns(self.count, self.bands, scene, rng)
        offsets = hit * each_band("amplitude", self.amplitude, scene, rng) * rng.uniform(-1, 1, hit.shape)
        return additive(offsets, lambda block: np.ones((), np.float32))


@dataclass(frozen=True)
class DeadLines(Noise):
    """In the share `bands` of the bands, `count` columns read zero."""

    count: Interval = (5, 15)
    bands: float = 0.5

    def draw(self, scene: CubeTraits, rng: Generator) -> Damage:
        hit = _some_columns(self.count, self.bands, scene, rng)
        return lambda noisy, block: np.copyto(noisy, 0, where=hit)


@dataclass(frozen=True)
class Impulses(Noise):
    """In the share `bands` of the bands, `share` of the values jump to an end of the full scale.

    With `any_value`, they land anywhere in it.
    """

    share: Interval = (0.005, 0.007)
    bands: float = 0.5
    any_value: bool = False

    def draw(self, scene: CubeTraits, rng: Generator) -> Damage:
        share = each_band("share", self.share, scene, rng, highest=1) * _some_bands(self.bands, scene, rng)

        def damage(noisy: np.ndarray, block: CleanBlock) -> None:
            hit = np.flatnonzero(block.rng.random(noisy.shape, np.float32) < share.astype(np.float32))
            heights = block.rng.random(hit.size)
            np.put(noisy, hit, scene.low + (heights if self.any_value else heights.round()))

        return damage


def _some_bands(share: float, scene: CubeTraits, rng: Generator) -> np.ndarray:
    """True for that share of the bands, and for one at least."""
    if not 0 < share <= 1:
        raise ValueError(f"bands must be a share above 0 and up to 1, got {share}")
    return rng.permutation(scene.bands) < max(1, int(share * scene.bands + 1e-9))


def _some_columns(count: Interval, bands: float, scene: CubeTraits, rng: Generator) -> np.ndarray:
    """(cols, bands): true for `count` columns in each of some bands."""
    counts = np.ceil(each_band("count", count, scene, rng).round() * min(1, scene.cols / FULL_WIDTH))
    order = rng.random((scene.cols, scene.bands)).argsort(axis=0)
    return (order < counts) & _some_bands(bands, scene, rng)
