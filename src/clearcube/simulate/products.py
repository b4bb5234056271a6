"""The noise of real detectors, and of products that were resampled onto a map."""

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


@dataclass(frozen=True)
class Poisson(Noise):
    """Whole photons, of which a value at full scale expects `counts`. A negative value stays as it is."""

    counts: Interval = 2

    def draw(self, scene: CubeTraits, rng: Generator) -> Damage:
        counts = each_band("counts", self.counts, scene, rng, lowest=1e-6, highest=1e15)

        def damage(noisy: np.ndarray, block: CleanBlock) -> None:
            np.copyto(noisy, block.rng.poisson(np.fmax(noisy, 0) * counts) / counts, where=noisy > 0)

        return damage


@dataclass(frozen=True)
class UnevenDetectors(Noise):
    """White Gaussian noise of `sigma` times a log-normal factor, of width `spread`, for each column."""

    sigma: Interval = 0.02
    spread: float = 0.7

    def draw(self, scene: CubeTraits, rng: Generator) -> Damage:
        factors = np.exp(each_band("spread", self.spread, scene, rng) * rng.standard_normal((scene.cols, 1)))
        return additive(factors * each_band("sigma", self.sigma, scene, rng), white)


@dataclass(frozen=True)
class Panels(Noise):
    """White Gaussian noise from detector panels side by side, one for each of `sigmas`."""

    sigmas: tuple[Interval, ...] = (0.006, 0.04)

    def draw(self, scene: CubeTraits, rng: Generator) -> Damage:
        if not (isinstance(self.sigmas, tuple | list) and self.sigmas):
            raise ValueError(f"sigmas must hold one level for each panel, got {self.sigmas}")
        levels = np.array([each_band("sigmas", sigma, scene, rng) for sigma in self.sigmas])
        return additive(levels[np.arange(scene.cols) * len(levels) // scene.cols], white)


@dataclass(frozen=True)
class DetectorGains(Noise):
    """A gain error of deviation `sigma` in each column and band; the share `shared` of its variance is the
    same in all bands. It acts on the value plus `pedestal`, the signal that was subtracted from the product.
    """

    sigma: Interval = 0.02
    shared: float = 0.5
    pedestal: Interval = 0.0

    def draw(self, scene: CubeTraits, rng: Generator) -> Damage:
        shared = each_band("shared", self.shared, scene, rng, highest=1)
        errors = np.sqrt(shared) * rng.standard_normal((scene.cols, 1))
        errors += np.sqrt(1 - shared) * rng.standard_normal(errors.shape)
        pedestal = each_band("pedestal", self.pedestal, scene, rng).astype(np.float32)
        return additive(
            errors * each_band("sigma", self.sigma, scene, rng), lambda block: block.values + pedestal
        )


@dataclass(frozen=True)
class ObliqueStripes(Noise):
    """An offset of deviation `sigma` for each detector and band, on lines `degrees` off the columns."""

    sigma: Interval = 0.02
    degrees: float = 12.0

    def draw(self, scene: CubeTraits, rng: Generator) -> Damage:
        grid = SensorGrid.of(scene, self.degrees, zoom=1)
        offsets = rng.standard_normal((grid.side, scene.bands), np.float32)

        def stripes(block: CleanBlock) -> np.ndarray:
            fraction, detector = np.modf(grid.places(block)[1])
            left, right = offsets[detector.astype(np.intp)], offsets[detector.astype(np.intp) + 1]
            return left + fraction[..., None].astype(np.float32) * (right - left)

        return additive(each_band("sigma", self.sigma, scene, rng), stripes)


@dataclass(frozen=True)
class Resampled(Noise):
    """White Gaussian noise of deviation `sigma` in a sensor's pixels, resampled onto the cube's.

    The sensor's grid is turned by `degrees`, and its pixels are `zoom` times as wide.
    """

    sigma: Interval = 0.02
    zoom: float = 1.3
    degrees: float = 12.0
    interpolation: str = "bilinear"

    def draw(self, scene: CubeTraits, rng: Generator) -> Damage:
        from scipy import sparse

        if self.interpolation not in ("nearest", "bilinear"):
            raise ValueError(f"interpolation must be 'nearest' or 'bilinear', got {self.interpolation!r}")
        grid, key = SensorGrid.of(scene, self.degrees, self.zoom), rng.integers(1 << 63, dtype=np.uint64)
        corners = np.array([[0, 0, 1, 1], [0, 1, 0, 1]])[:, None, :]

        def resampled(block: CleanBlock) -> np.ndarray:
            places = grid.places(block).reshape(2, -1, 1)
            if self.interpolation == "nearest":
                places = places.round()
            near = places.astype(np.int64) + corners
            weights = np.prod(1 - np.abs(places - near), axis=0, dtype=np.float32)
            pixels, corner = np.nonzero(weights)
            cells, index = np.unique((near[0] * grid.side + near[1])[pixels, corner], return_inverse=True)
            mixing = sparse.csr_array((weights[pixels, corner], (pixels, index)))
            return (mixing @ _normals_at(cells, scene.bands, key)).reshape(block.values.shape)

        return additive(each_band("sigma", self.sigma, scene, rng), resampled)


@dataclass(frozen=True)
class SensorGrid:
    """A square of `side` sensor pixels that covers the cube."""

    transform: np.ndarray
    side: int

    @classmethod
    def of(cls, scene: CubeTraits, degrees: float, zoom: float) -> SensorGrid:
        if not (np.isfinite(degrees) and 0.01 <= zoom < np.inf):
            raise ValueError(f"degrees must be finite and zoom 0.01 or more, got {degrees} and {zoom}")
        cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
        return cls(np.array([[cos, -sin], [sin, cos]]) / zoom, 2 * int((scene.rows + scene.cols) / zoom + 2))

    def places(self, block: CleanBlock) -> np.ndarray:
        """(2, rows, cols): the sensor's line and detector under each pixel."""
        rows, cols, _ = block.values.shape
        return (
            np.tensordot(self.transform, np.mgrid[block.start : block.start + rows, :cols], 1)
            + self.side // 2
        )


def _normals_at(cells: np.ndarray, bands: int, key: np.uint64) -> np.ndarray:
    """(cells, bands) normal values that depend on the cell alone, so that blocks agree where they meet.

    A generator cannot be read at scattered places. This is SplitMix64's hash, then the Box-Muller transform.
    """
    bits = cells.astype(np.uint64)[:, None] * np.uint64(bands) + np.arange(bands, dtype=np.uint64)
    bits = bits * np.uint64(0x9E3779B97F4A7C15) + key
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(factor)
    radius, angle = (
        (half.astype(np.uint32).astype(np.float32) + 1) / 2**32 for half in (bits, bits >> np.uint64(32))
    )
    return np.sqrt(-2 * np.log(radius)) * np.cos(2 * np.pi * angle)
