"""Learn a picture's noise from its calmest blocks: its spectrum, its colour, and its growth with brightness.

coefficient[frequency, block] ~ N(0, level(brightness)² · spectrum[ring] + the block's texture)
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, linalg

from clearcube.engine.arrays import Array, asarray_like, bounded, namespace
from clearcube.methods.auto.pictures import constants as c
from clearcube.methods.auto.prior.patches import window_sums

DOWN, ACROSS = np.indices((c.BLOCK, c.BLOCK)).reshape(2, -1)
RADIUS = np.hypot(DOWN, ACROSS)
RING = np.minimum(np.rint(RADIUS), c.BLOCK).astype(int)
LOW, MIDDLE, HIGH, FINE = slice(2, 4), slice(3, 5), slice(5, 7), slice(7, None)


@dataclass(frozen=True)
class LevelCurve:
    """The noise's relative standard deviation at even steps of brightness, the mean over the bands."""

    darkest: float
    step: float
    levels: np.ndarray

    def at(self, brightness: Array) -> Array:
        xp = namespace(brightness)
        places = xp.round(bounded((brightness - self.darkest) / self.step, 0, self.levels.size - 1))
        levels = xp.take(
            asarray_like(brightness, self.levels), xp.reshape(xp.astype(places, xp.int32), (-1,))
        )
        return xp.reshape(levels, brightness.shape)


EVEN = LevelCurve(0.0, 1.0, np.ones(1))


def learn_noise(tiles: np.ndarray, usable: np.ndarray) -> tuple[np.ndarray, LevelCurve] | None:
    """The (rings, bands, bands) spectrum and the curve of (tiles, rows, cols, bands); None if none shows."""
    if min(usable.shape[1:]) < c.BLOCK:
        return None
    step = int((usable.sum() / c.MOST_BLOCKS) ** 0.5) | 1
    clear = np.moveaxis(window_sums(np.moveaxis(~usable, 0, 2), c.BLOCK, c.BLOCK)[::step, ::step] == 0, 2, 0)
    if clear.sum() < c.FEWEST_BLOCKS:
        return None
    blocks = sliding_window_view(tiles, (c.BLOCK, c.BLOCK), axis=(1, 2))[:, ::step, ::step][clear]
    low, high = (end(tiles, axis=(0, 1, 2))[:, None, None] for end in (np.min, np.max))
    unclipped = ((blocks == low) | (blocks == high)).mean(axis=(2, 3)).max(axis=1) < c.CLIPPED_SHARE
    blocks = fft.dctn(blocks, axes=(2, 3), norm="ortho").reshape(len(blocks), -1, RING.size)
    blocks = np.ascontiguousarray(np.moveaxis(blocks, 2, 0))
    brightness = blocks[0].mean(axis=1) / c.BLOCK
    # The bands are weighed alike by their finest detail, whatever their contrast.
    unit = np.mean(np.abs(blocks[HIGH.start <= RING]), axis=(0, 1)) + c.NOISE_FLOOR
    unit /= unit.mean()
    blocks /= unit
    curve = _level_curve(blocks, brightness)
    blocks /= curve.at(brightness)[:, None]
    spectrum = _spectrum(blocks)
    # A clipped band is calm but shows too little noise. It may also be the darkest, and so the noisiest.
    if max(c.FEWEST_UNCLIPPED * unclipped.size, c.FEWEST_BLOCKS) <= unclipped.sum() < unclipped.size:
        spectrum += of_eigenvalues(lambda e: e.clip(0), _spectrum(blocks[:, unclipped]) - spectrum)
    spectrum *= np.outer(unit, unit)
    return (spectrum, curve) if np.trace(spectrum[-1]) > 4 * tiles.shape[3] * c.NOISE_FLOOR**2 else None


def autocovariance(spectrum: np.ndarray) -> np.ndarray:
    """(lags, lags, bands, bands), centred, of noise with this power in each ring."""
    frequency = np.fft.fftfreq(4 * c.BLOCK) * 2 * c.BLOCK
    radius = np.minimum(np.hypot(frequency, frequency[:, None]), c.BLOCK)
    nearness = np.maximum(1 - np.abs(radius[..., None] - np.arange(len(spectrum))), 0)
    power = of_eigenvalues(np.exp, np.tensordot(nearness, of_eigenvalues(np.log, spectrum), 1))
    return np.fft.fftshift(np.fft.ifft2(power, axes=(0, 1)).real, axes=(0, 1))[1:, 1:]


def of_eigenvalues(function: Callable[[np.ndarray], np.ndarray], matrices: np.ndarray) -> np.ndarray:
    """A function of symmetric matrices."""
    values, vectors = np.linalg.eigh(matrices)
    return vectors * function(values)[..., None, :] @ vectors.mT


def _calm_and_busy(blocks: np.ndarray) -> list[np.ndarray]:
    """Each ring's covariance between bands, in the calm and in the busy of (frequencies, blocks, bands)."""
    energy, (_, count, bands) = np.vecdot(blocks, blocks), blocks.shape
    weight = (RADIUS > 0) / (1 + RADIUS) ** c.CONTRAST_POWER / (np.median(energy, axis=1) + c.NOISE_FLOOR**2)
    own = energy * weight[:, None]
    contrast, few = own.sum(axis=0), int(c.CALM_SHARE * count)
    # No frequency has a say in the choice of the blocks that measure it, or it would come out too low.
    calm = np.take_along_axis(blocks, np.argpartition(contrast - own, few, axis=1)[:, :few, None], axis=1)
    busy = blocks[:, np.argsort(contrast)[slice(*(int(share * count) for share in c.BUSY_SHARES))]]
    parts = [np.matmul(part.mT, part, dtype=np.float64) / part.shape[1] for part in (calm, busy)]
    parts = [part + c.NOISE_FLOOR**2 * np.eye(bands) for part in parts]
    # The weakest frequencies of a ring count most, since texture has a direction and noise has none.
    share = (np.arange(c.BLOCK + 1)[:, None] == RING) / np.linalg.trace(parts[0])
    return [np.tensordot(share / share.sum(axis=1, keepdims=True), part, 1) for part in parts]


def _level_curve(blocks: np.ndarray, brightness: np.ndarray) -> LevelCurve:
    """From the frequencies and colours in which texture is weakest beside the noise."""
    calm, busy = _calm_and_busy(blocks)
    precision = np.linalg.inv(calm + c.TEXTURE_WEIGHT * of_eigenvalues(lambda e: e.clip(0), busy - calm))
    weight = precision @ of_eigenvalues(lambda e: np.sqrt(e.clip(0)), calm)
    weighted = blocks[1:] @ weight[RING[1:]].astype(np.float32)
    energy = np.vecdot(weighted, weighted).sum(axis=0)
    bins = np.array_split(np.argsort(brightness), np.clip(len(energy) // c.BIN_BLOCKS, 1, c.BRIGHTNESS_BINS))
    knots = [float(brightness[each].mean()) for each in bins]
    levels = np.sqrt([np.quantile(energy[each], c.LEVEL_QUANTILE) + c.NOISE_FLOOR for each in bins])
    levels = np.convolve(np.pad(levels, 1, "edge"), [0.2, 0.6, 0.2], "valid")
    levels = np.clip(levels / np.quantile(levels, c.LEVEL_QUANTILE), *c.LEVEL_RANGE)
    if not _is_coarse(np.linalg.trace(calm)):
        # White noise is a sensor's own, which grows steadily with the light. A bump above that is texture.
        terms = np.vander(knots, 2)
        trend = terms @ np.linalg.lstsq(terms, levels)[0]
        levels = np.clip(trend - trend.min() + min(trend.min(), 1), levels / c.LEVEL_DOUBT, levels)
    steps, step = np.linspace(knots[0], knots[-1] + c.NOISE_FLOOR, 256, retstep=True)
    return LevelCurve(knots[0], float(step), np.interp(steps, knots, levels))


def _spectrum(blocks: np.ndarray) -> np.ndarray:
    """The part of the calm blocks' power that can be noise."""
    calm, busy = _calm_and_busy(blocks)
    bands, grey = calm.shape[1], np.linalg.eigh(busy[3:7].mean(axis=0))[1][:, -1]
    variance, directions = _factor_analysis(calm[FINE].mean(axis=0))
    power = np.einsum("rij,ik,jk->rk", calm, directions, directions)
    weakest = power[:, : max(bands // 3, 1)].mean(axis=1)
    interpolated = bands == 3 and weakest[LOW].mean() > c.CAMERA_RATIO * weakest[-1]
    grey_copies = bands == 3 and power[-1, -1] > c.GREY_RATIO * weakest[-1]
    # Only interpolated colours share their noise. Other bands bear witness to each other's.
    camera = bands == 1 or interpolated or grey_copies
    witness = np.linalg.solve(calm[MIDDLE].mean(axis=0), grey) if camera else directions[:, 0]
    if not camera:
        calm = weakest[:, None, None] * np.diag(variance)
    seen = blocks @ witness.astype(np.float32)
    contrast = np.sum(seen[(RADIUS > 0) & (RADIUS <= 2)] ** 2, axis=0)
    seen = seen[:, contrast <= np.quantile(contrast, c.CALM_SHARE)]
    orientation, even = _orientation(seen), np.clip(_evenness(seen) / c.EVEN_RATIO, c.NOISE_FLOOR, 1)
    coarse_trust, fine_trust = (
        even * np.interp(orientation, ends, [1, c.NOISE_FLOOR]) ** 2
        for ends in (c.COARSE_ORIENTATION, c.FINE_ORIENTATION)
    )
    measured = 1 / (np.linalg.inv(calm) @ grey @ grey)
    if not _is_coarse(measured) and not interpolated:
        return np.tile(
            fine_trust * calm[FINE].mean(axis=0) + c.NOISE_FLOOR**2 * np.eye(bands), (len(calm), 1, 1)
        )

    # Noise has been smoothed, so its spectrum levels off toward low frequencies, where a scene's climbs on.
    kept = measured.copy()
    for ring in (3, 2, 1):
        kept[ring] = min(kept[ring], kept[ring + 1] * max(kept[ring + 1] / kept[ring + 3], 1) ** c.FLAT_TOP)
    kept = np.maximum(
        coarse_trust * c.GREY_MARGIN ** (2 * camera) * kept, fine_trust * np.minimum(kept, kept[-1])
    )
    if camera:
        colour = calm - measured[:, None, None] * np.outer(grey, grey)
        calm = fine_trust * c.COLOUR_MARGIN**2 * colour + kept[:, None, None] * np.outer(grey, grey)
    else:
        calm *= (kept / measured)[:, None, None]
    calm = of_eigenvalues(lambda e: np.maximum(e, c.NOISE_FLOOR**2), calm)
    steps, vectors = linalg.eigh(calm[1], calm[2])
    calm[0] = np.linalg.inv(vectors / (steps * steps.clip(*c.MEAN_STEPS) ** c.MEAN_POWER) @ vectors.T)
    return calm


def _is_coarse(power: np.ndarray) -> bool:
    return bool(power[HIGH].mean() > c.COARSE_RATIO * power[-1])


def _factor_analysis(covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each band's own variance, and directions in which that variance is 1, weakest first."""
    variance, bands = np.diag(covariance), len(covariance)
    fewest = bands - bands // 2 if bands > 2 else bands
    for _ in range(c.FACTOR_ROUNDS):
        sigma = np.sqrt(variance)
        values, vectors = np.linalg.eigh(covariance / np.outer(sigma, sigma))
        weak = max(fewest, np.count_nonzero(values < c.FACTOR_EDGE * values[:fewest].mean()))
        shares = vectors[:, :weak] ** 2 + c.NOISE_FLOOR
        variance = np.maximum(variance * (shares @ values[:weak]) / shares.sum(axis=1), c.NOISE_FLOOR**2)
    return sigma**2, vectors / sigma[:, None]


def _orientation(blocks: np.ndarray) -> float:
    """How much (frequencies, blocks) differ in the direction of their fine grain."""
    energy = blocks**2
    energy /= energy.mean(axis=1, keepdims=True) + c.NOISE_FLOOR**2
    grain = (RADIUS > 2) & (RADIUS < c.BLOCK - 0.95)
    down, across = (
        energy[grain & (a > b + 1)].sum(axis=0) + 0.5 for a, b in ((DOWN, ACROSS), (ACROSS, DOWN))
    )
    return float(np.log(down / across).std())


def _evenness(blocks: np.ndarray) -> float:
    """The variance of the quietest 2 × 2 pixels over the mean, in a typical one of (frequencies, blocks)."""
    pixels = fft.idctn(blocks.reshape(c.BLOCK, c.BLOCK, -1), axes=(0, 1), norm="ortho")
    variance = sliding_window_view(pixels, (2, 2), axis=(0, 1)).var(axis=(3, 4)).reshape(-1, blocks.shape[1])
    quietest = np.quantile(variance, c.EVEN_QUANTILE, axis=0)
    return float(np.median(quietest / (variance.mean(axis=0) + c.NOISE_FLOOR**2)))
