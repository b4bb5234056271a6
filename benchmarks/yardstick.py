"""A scene of realistic rank, and the time that Spectral Python's MNF filter takes on it."""

import numpy as np
import spectral
from measuring import best_seconds
from scipy import ndimage

import clearcube
from clearcube.simulate import Photon, add_noise

MNF_COMPONENTS = 30
# An airborne imager's: about 40 of 200 components then stand clear of the noise.
SENSOR = Photon(snr_db=(44, 52), dark=0.3)


def realistic(size: str) -> tuple[np.ndarray, np.ndarray]:
    """A clean and a noisy cube of ROWSxCOLSxBANDS, whose components fade by a power law."""
    rows, cols, bands = map(int, size.split("x"))
    rng, rank = np.random.default_rng(0), bands // 3
    maps = ndimage.gaussian_filter(rng.standard_normal((rows, cols, rank), np.float32), (1.5, 1.5, 0))
    spectra = np.cos(np.outer(np.arange(rank), np.linspace(0, np.pi, bands)))
    spectra *= np.arange(1, rank + 1)[:, None] ** -1.7
    clean = np.clip(0.5 + maps @ (0.1 / maps.std() * spectra).astype(np.float32), 0, 1)
    return clean, add_noise(clean, SENSOR)


def with_faults(cube: np.ndarray) -> np.ndarray:
    """Stripes on a tenth of the detectors, one hot value in 10,000, and a column dead in some bands."""
    rng, noise = np.random.default_rng(0), clearcube.fit(cube).noise
    stripes = rng.normal(0, 2, cube.shape[1:]) * (rng.random(cube.shape[1:]) < 0.1) * noise
    faulty = cube + stripes.astype(np.float32)
    faulty[rng.random(cube.shape, np.float32) < 1e-4] = 4 * cube.max()
    faulty[:, cube.shape[1] // 7, ::9] = 0
    return faulty


def mnf_filter(cube: np.ndarray) -> np.ndarray:
    transform = spectral.mnf(spectral.calc_stats(cube), spectral.noise_from_diffs(cube))
    return transform.denoise(cube, num=MNF_COMPONENTS)


def mnf_seconds(cube: np.ndarray) -> float:
    return best_seconds(mnf_filter, cube)
