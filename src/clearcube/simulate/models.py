"""Noise models. Amplitudes are shares of the scene's full scale, so a model fits data in any units.

A model first draws what holds for the whole cube, such as which columns are striped. That gives a
function that damages any block of rows in place, so blocks can be made on all cores and streamed.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.random import Generator

# Counts of faulty columns hold as given from this width up, and shrink in proportion below it.
FULL_WIDTH = 80

Damage: TypeAlias = Callable[[np.ndarray, np.ndarray, Generator], None]
"""(noisy, clean, generator): changes `noisy`. Both are blocks of rows, in units of the full scale."""

Interval: TypeAlias = float | tuple[float, float]
"""One value for every band, or the limits between which each band draws its own."""


@dataclass(frozen=True)
class CubeTraits:
    """What a model may know of the clean cube, in units of its full scale."""

    cols: int
    bands: int
    low: float
    band_means: Callable[[], np.ndarray]
    """Gives each band's mean absolute value and mean square. It reads the cube, so few models call it."""


class Noise(ABC):
    """A noise model. `first + second` applies one and then the other."""

    @abstractmethod
    def draw(self, scene: CubeTraits, rng: Generator) -> Damage:
        """Draw this model's faults for one cube."""

    def __add__(self, other: "Noise") -> "Noise":
        return Chain((*_parts(self), *_parts(other))) if isinstance(other, Noise) else NotImplemented


@dataclass(frozen=True)
class Chain(Noise):
    """Several models, one after the other."""

    parts: tuple[Noise, ...]

    def draw(self, scene: CubeTraits, rng: Generator) -> Damage:
        steps = [part.draw(scene, rng) for part in self.parts]

        def damage(noisy: np.ndarray, clean: np.ndarray, rng: Generator) -> None:
            for step in steps:
                step(noisy, clean, rng)

        return damage


@dataclass(frozen=True)
class Mixture(Noise):
    """Each value takes its noise from one of `parts`, chosen with the probabilities `shares`."""

    parts: tuple[Noise, ...]
    shares: tuple[float, ...]

    def draw(self, scene: CubeTraits, rng: Generator) -> Damage:
        if len(self.shares) != len(self.parts) or min(self.shares) < 0 or abs(sum(self.shares) - 1) > 1e-6:
            raise ValueError(f"shares must be one for each part and add up to 1, got {self.shares}")
        steps = [part.draw(scene, rng) for part in self.parts]
        starts = np.cumsum((0, *self.shares[:-1])).tolist()

        def damage(noisy: np.ndarray, clean: np.ndarray, rng: Generator) -> None:
            before, lot = noisy.copy(), rng.random(noisy.shape, np.float32)
            for step, start in zip(steps, starts, strict=True):
                outcome = before.copy()
                step(outcome, clean, rng)
                np.copyto(noisy, outcome, where=lot >= start)

        return damage


@dataclass(frozen=True)
class Gaussian(Noise):
    """White Gaussian noise of standard deviation `sigma`."""

    sigma: Interval = 0.05

    def draw(self, scene: CubeTraits, rng: Generator) -> Damage:
        return _additive(_each_band("sigma", self.sigma, scene, rng), _white)


@dataclass(frozen=True)
class Uniform(Noise):
    """Noise spread evenly within ±`half_width`."""

    half_width: Interval = 0.05

    def draw(self, scene: CubeTraits, rng: Generator) -> Damage:
        level = _each_band("half_width", self.half_width, scene, rng)
        return _additive(level, lambda clean, rng: 2 * rng.random(clean.shape, np.float32) - 1)


@dataclass(frozen=True)
class BandGaussian(Noise):
    """White Gaussian noise that gives each band a signal-to-noise ratio of `snr_db`."""

    snr_db: Interval = (10, 20)

    def draw(self, scene: CubeTraits, rng: Generator) -> Damage:
        return _additive(self._level(scene, rng), _white)

    def _level(self, scene: CubeTraits, rng: Generator) -> np.ndarray:
        snr_db = _each_band("snr_db", self.snr_db, scene, rng, lowest=-np.inf)
        return np.sqrt(scene.band_means()[1]) * 10 ** (-snr_db / 20)


@dataclass(frozen=True)
class Photon(BandGaussian):
    """As `BandGaussian`, but the variance grows with the signal, except for the share `dark` of it."""

    dark: float = 0.1

    def draw(self, scene: CubeTraits, rng: Generator) -> Damage:
        dark = _each_band("dark", self.dark, scene, rng, highest=1).astype(np.float32)
        mean = scene.band_means()[0]
        slope = ((1 - dark) / np.where(mean > 0, mean, 1)).astype(np.float32)
        return _additive(
            self._level(scene, rng),
            lambda clean, rng: _white(clean, rng) * np.sqrt(dark + slope * np.abs(clean)),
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

        def smoothed(clean: np.ndarray, rng: Generator) -> np.ndarray:
            return rng.standard_normal((*clean.shape[:2], len(blur)), np.float32) @ blur

        return _additive(self._level(scene, rng), smoothed)


@dataclass(frozen=True)
class Stripes(Noise):
    """In the share `bands` of the bands, `count` columns get an offset within ±`amplitude`."""

    count: Interval = (20, 40)
    amplitude: Interval = 0.25
    bands: float = 0.5

    def draw(self, scene: CubeTraits, rng: Generator) -> Damage:
        hit = _some_columns(self.count, self.bands, scene, rng)
        offsets = hit * _each_band("amplitude", self.amplitude, scene, rng) * rng.uniform(-1, 1, hit.shape)
        return _additive(offsets, lambda clean, rng: np.ones((), np.float32))


@dataclass(frozen=True)
class DeadLines(Noise):
    """In the share `bands` of the bands, `count` columns read zero."""

    count: Interval = (5, 15)
    bands: float = 0.5

    def draw(self, scene: CubeTraits, rng: Generator) -> Damage:
        hit = _some_columns(self.count, self.bands, scene, rng)
        return lambda noisy, clean, rng: np.copyto(noisy, 0, where=hit)


@dataclass(frozen=True)
class Impulses(Noise):
    """In the share `bands` of the bands, `share` of the values jump to an end of the full scale.

    With `any_value`, they land anywhere in it.
    """

    share: Interval = (0.005, 0.007)
    bands: float = 0.5
    any_value: bool = False

    def draw(self, scene: CubeTraits, rng: Generator) -> Damage:
        share = _each_band("share", self.share, scene, rng, highest=1) * _some_bands(self.bands, scene, rng)

        def damage(noisy: np.ndarray, clean: np.ndarray, rng: Generator) -> None:
            hit = np.flatnonzero(rng.random(noisy.shape, np.float32) < share.astype(np.float32))
            heights = rng.random(hit.size)
            np.put(noisy, hit, scene.low + (heights if self.any_value else heights.round()))

        return damage


def _parts(noise: Noise) -> tuple[Noise, ...]:
    return noise.parts if isinstance(noise, Chain) else (noise,)


def _white(clean: np.ndarray, rng: Generator) -> np.ndarray:
    return rng.standard_normal(clean.shape, np.float32)


def _additive(level: np.ndarray, unit_noise: Callable[[np.ndarray, Generator], np.ndarray]) -> Damage:
    level = level.astype(np.float32)

    def damage(noisy: np.ndarray, clean: np.ndarray, rng: Generator) -> None:
        noisy += level * unit_noise(clean, rng)

    return damage


def _each_band(
    name: str,
    interval: Interval,
    scene: CubeTraits,
    rng: Generator,
    lowest: float = 0,
    highest: float = np.inf,
) -> np.ndarray:
    low, high = np.broadcast_to(interval, 2)
    if not (lowest <= low <= high <= highest and np.isfinite([low, high]).all()):
        raise ValueError(
            f"{name} must be a number, or a rising pair, in [{lowest}, {highest}]; got {interval}"
        )
    return rng.uniform(low, high, scene.bands)


def _some_bands(share: float, scene: CubeTraits, rng: Generator) -> np.ndarray:
    """True for that share of the bands, and for one at least."""
    if not 0 < share <= 1:
        raise ValueError(f"bands must be a share above 0 and up to 1, got {share}")
    return rng.permutation(scene.bands) < max(1, int(share * scene.bands + 1e-9))


def _some_columns(count: Interval, bands: float, scene: CubeTraits, rng: Generator) -> np.ndarray:
    """(cols, bands): true for `count` columns in each of some bands."""
    counts = np.ceil(_each_band("count", count, scene, rng).round() * min(1, scene.cols / FULL_WIDTH))
    order = rng.random((scene.cols, scene.bands)).argsort(axis=0)
    return (order < counts) & _some_bands(bands, scene, rng)
