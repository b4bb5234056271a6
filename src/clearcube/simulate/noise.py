"""What a noise model is. Amplitudes are shares of the scene's full scale, so it fits any units.

A model first draws what holds for the whole cube, such as which columns are striped. That gives a
function that damages any block of rows in place, so blocks can be made on all cores and streamed.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator


class CleanBlock(NamedTuple):
    """Rows of the clean cube from row `start` on, and the generator of their noise."""

    values: np.ndarray
    start: int
    rng: Generator


type Damage = Callable[[np.ndarray, CleanBlock], None]
"""Changes a noisy copy of the block in place. Both are in units of the full scale."""

type Interval = float | tuple[float, float]
"""One value for every band, or the limits between which each band draws its own."""


@dataclass(frozen=True)
class CubeTraits:
    """What a model may know of the clean cube, in units of its full scale."""

    rows: int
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

    def __add__(self, other: Noise) -> Noise:
        return Chain((*_parts(self), *_parts(other))) if isinstance(other, Noise) else NotImplemented


@dataclass(frozen=True)
class Chain(Noise):
    """Several models, one after the other."""

    parts: tuple[Noise, ...]

    def draw(self, scene: CubeTraits, rng: Generator) -> Damage:
        steps = [part.draw(scene, rng) for part in self.parts]

        def damage(noisy: np.ndarray, block: CleanBlock) -> None:
            for step in steps:
                step(noisy, block)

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

        def damage(noisy: np.ndarray, block: CleanBlock) -> None:
            before, lot = noisy.copy(), block.rng.random(noisy.shape, np.float32)
            for step, start in zip(steps, starts, strict=True):
                outcome = before.copy()
                step(outcome, block)
                np.copyto(noisy, outcome, where=lot >= start)

        return damage


def _parts(noise: Noise) -> tuple[Noise, ...]:
    return noise.parts if isinstance(noise, Chain) else (noise,)


def white(block: CleanBlock) -> np.ndarray:
    return block.rng.standard_normal(block.values.shape, np.float32)


def additive(level: np.ndarray, unit_noise: Callable[[CleanBlock], np.ndarray]) -> Damage:
    level = level.astype(np.float32)

    def damage(noisy: np.ndarray, block: CleanBlock) -> None:
        noisy += level * unit_noise(block)

    return damage


def each_band(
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
