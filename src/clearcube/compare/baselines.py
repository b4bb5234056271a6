"""The two filters that users run today. Both take a cube in any units, with NaN for its gaps."""

from collections.abc import Callable
from numbers import Integral

import numpy as np

from clearcube.compare.rivals import on_filled_bands

# A component is kept if its scene is at least as strong as its noise.
LEAST_EIGENVALUE = 2.0


def mnf(cube: np.ndarray, components: int | None = None) -> np.ndarray:
    """The minimum noise fraction filter (Green, Berman, Switzer and Craig, IEEE TGRS 26(1), 1988).

    The noise is measured between diagonal neighbours. By default it keeps the eigenvalues of 2 or more.
    """
    if components is not None and not (isinstance(components, Integral) and components > 0):
        raise ValueError(f"components must be a whole number of 1 or more, got {components!r}")

    def filtered(scene: np.ndarray) -> np.ndarray:
        from scipy.linalg import eigh

        rows, cols, bands = scene.shape
        if (rows - 1) * (cols - 1) <= bands:
            raise ValueError(f"mnf needs more pixels than bands, got {rows}×{cols} pixels and {bands} bands")
        pixels = scene.reshape(-1, bands)
        differences = (scene[:-1, :-1] - scene[1:, 1:]).reshape(-1, bands)
        signal, noise = (np.atleast_2d(np.cov(part, rowvar=False)) for part in (pixels, differences))
        # Bands that are copies or interpolations of others would leave the noise singular.
        noise = noise / 2 + 1e-12 * np.diag(np.diag(signal))
        eigenvalues, vectors = eigh(signal, noise)
        kept = vectors[:, -(components or max(int(np.sum(eigenvalues >= LEAST_EIGENVALUE)), 1)) :]
        mean = pixels.mean(axis=0, dtype=np.float64)
        return ((pixels - mean) @ kept @ (noise @ kept).T + mean).reshape(scene.shape)

    return on_filled_bands(filtered, cube)


def savgol(cube: np.ndarray, window: int = 11, order: int = 2) -> np.ndarray:
    """The Savitzky-Golay filter: along each spectrum, a polynomial of `order` through `window` bands."""

    def filtered(scene: np.ndarray) -> np.ndarray:
        from scipy.signal import savgol_filter

        bands = scene.shape[2]
        if bands < window:
            raise ValueError(f"savgol needs {window} or more bands that vary, got {bands}")
        # As one matrix, which is several times faster than filtering each spectrum.
        smoother = savgol_filter(np.eye(bands), window, order).astype(scene.dtype)
        return (scene.reshape(-1, bands) @ smoother).reshape(scene.shape)

    return on_filled_bands(filtered, cube)


BASELINES: dict[str, Callable[[np.ndarray], np.ndarray]] = {"mnf": mnf, "savgol": savgol}
