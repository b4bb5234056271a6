"""FSIM (Zhang, Zhang, Mou and Zhang, IEEE Trans. Image Processing 20(8), 2011), with its constants.

It compares phase congruency and gradient magnitude, on a 0-255 scale, at about 256 pixels a side.
"""

from functools import partial

import numpy as np

from clearcube.engine.threads import parallel_map
from clearcube.inputs.source import fill_from_nearest
from clearcube.metrics.pair import Pair, mean_of_bands

SIDE = 256
WAVELENGTHS = np.array([6, 12, 24, 48])
ORIENTATIONS = 4
BANDWIDTH = 0.55
ANGULAR_SIGMA = np.pi / ORIENTATIONS / 1.2
CONGRUENCY_CONSTANT, GRADIENT_CONSTANT = 0.85, 160
# The mean plus two deviations of a unit Rayleigh law, with the authors' empirical divisor.
NOISE_THRESHOLD = (np.sqrt(np.pi / 2) + 2 * np.sqrt(2 - np.pi / 2)) / 1.7
TINY = 1e-7


def feature_similarity(pair: Pair) -> float:
    """The mean over bands of each band's FSIM."""
    factor = max(1, int(min(pair.reference.shape[:2]) / SIDE + 0.5))
    strips = [_shrunk(*pair.read(rows), factor) for rows in pair.reference.strips(factor)]
    shape = sum(strip.shape[2] for strip in strips), strips[0].shape[3]
    score = partial(_band_sums, strips, 255 / pair.peak, *_filters(*shape))
    return mean_of_bands(*np.transpose(parallel_map(score, range(len(strips[0])))))


def _shrunk(reference: np.ndarray, estimate: np.ndarray, factor: int) -> np.ndarray:
    """(bands, 2, rows, cols): means over squares of `factor` pixels, of the values that both hold."""
    rows, cols, bands = reference.shape[0] // factor, reference.shape[1] // factor, reference.shape[2]
    shrunk = np.empty((bands, 2, rows, cols), np.result_type(reference, estimate))
    height = max(1, SIDE // cols)

    def total(part: np.ndarray) -> np.ndarray:
        return part.reshape(-1, factor, cols, factor, bands).sum(axis=1).sum(axis=2)

    def shrink(row: int) -> None:
        cut = np.s_[row * factor : min(row + height, rows) * factor, : cols * factor]
        missing = np.isnan(reference[cut] - estimate[cut])
        count = np.where(total(~missing) > 0, total(~missing), np.nan) if missing.any() else factor**2
        for index, cube in enumerate((reference, estimate)):
            part = np.where(missing, 0, cube[cut]) if missing.any() else cube[cut]
            shrunk[:, index, row : row + height] = (total(part) / count).transpose(2, 0, 1)

    parallel_map(shrink, range(0, rows, height))
    return shrunk


def _filters(rows: int, cols: int) -> tuple[np.ndarray, np.ndarray]:
    """Log-Gabor filters (orientation, scale, rows, cols), and each orientation's noise threshold.

    The threshold is per unit of the median amplitude at the finest scale.
    """
    # The authors' grid reaches ±0.5 for odd lengths too.
    down, across = (np.fft.fftfreq(size) * size / max(size - size % 2, 1) for size in (rows, cols))
    radius = np.maximum(np.hypot(down[:, None], across), TINY)
    radial = np.exp(-0.5 * (np.log(radius * WAVELENGTHS[:, None, None]) / np.log(BANDWIDTH)) ** 2)
    radial /= 1 + (radius / 0.45) ** 30
    turn = np.arctan2(-across, down[:, None]) - np.arange(ORIENTATIONS)[:, None, None] * np.pi / ORIENTATIONS
    angular = np.exp(-0.5 * (((turn + np.pi) % (2 * np.pi) - np.pi) / ANGULAR_SIGMA) ** 2)
    filters = angular[:, None] * radial
    summed = (np.fft.ifft2(filters.sum(axis=1)).real ** 2).sum(axis=(1, 2)) * rows * cols
    finest = (filters[:, 0] ** 2).sum(axis=(1, 2)) + TINY
    return filters.astype(np.complex64), NOISE_THRESHOLD * np.sqrt(summed / finest / np.log(2))


def _band_sums(
    strips: list[np.ndarray], gain: float, filters: np.ndarray, thresholds: np.ndarray, band: int
) -> tuple[float, float]:
    """One band's similarity summed under its weights, and the sum of those."""
    images = np.concatenate([strip[band] for strip in strips], axis=1).astype(np.float64) * gain
    present = ~np.isnan(images[0])
    images = np.stack([fill_from_nearest(image) for image in images])
    congruency = np.stack([_phase_congruency(image, filters, thresholds) for image in images])
    similarity = _similarity(congruency, CONGRUENCY_CONSTANT)
    similarity *= _similarity(_gradient(images), GRADIENT_CONSTANT)
    weight = (congruency.max(axis=0) + TINY**2) * present
    return float((similarity * weight).sum()), float(weight.sum())


def _phase_congruency(image: np.ndarray, filters: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """How well the phases of all scales agree at each pixel, from 0 to 1."""
    from scipy import fft

    spectrum = fft.fft2((image - image.mean()).astype(np.float32))
    energy, amplitude = np.zeros((2, *image.shape), np.float32)
    middle = slice((image.size - 1) // 2, image.size // 2 + 1)
    for bank, threshold in zip(filters, thresholds, strict=True):
        responses = fft.ifft2(bank * spectrum, overwrite_x=True)
        sizes = np.abs(responses)
        total = responses.sum(axis=0)
        length = np.abs(total)
        responses *= total.conj()
        agreement = length - np.abs(responses.imag).sum(axis=0) / (length + TINY)
        # Sorting is vectorised, and so several times faster than `numpy.median`.
        noise = float(threshold * np.sort(sizes[0], axis=None)[middle].mean())
        energy += np.maximum(agreement - noise, 0)
        amplitude += sizes.sum(axis=0)
    return energy / (amplitude + TINY)


def _gradient(images: np.ndarray) -> np.ndarray:
    """The magnitude of the Scharr gradient, with zeros outside the image."""
    padded = np.pad(images, ((0, 0), (1, 1), (1, 1)))
    down, across = padded[:, 2:] - padded[:, :-2], padded[..., 2:] - padded[..., :-2]
    down = 3 * (down[..., 2:] + down[..., :-2]) + 10 * down[..., 1:-1]
    across = 3 * (across[:, 2:] + across[:, :-2]) + 10 * across[:, 1:-1]
    return np.sqrt(down**2 + across**2) / 16


def _similarity(maps: np.ndarray, constant: float) -> np.ndarray:
    first, second = maps
    return (2 * first * second + constant) / (first**2 + second**2 + constant)
