"""Stripes at an angle, as the scan lines of an orthorectified scene leave them.

They are often shared by a run of adjacent bands, and so enter the subspace. Each band is therefore compared
with what distant bands predict for it: a road shows in that prediction too, and a stripe does not.
"""

from collections.abc import Callable
from itertools import product

import numpy as np

from clearcube.engine.arrays import Array, asarray_like, band_matmul, namespace, to_host
from clearcube.engine.threads import even_slices
from clearcube.methods.auto.noise.lines import separate
from clearcube.methods.auto.spatial.windows import fill_from_neighbours

SMALLEST_SIDE = 24
# Flight lines wander, so the angle is found anew in tiles of this side at most.
LARGEST_SIDE = 256
SEARCHED_SIDE = 100
BAND_GROUPS = 8
# Power at one angle, over that at the angles beside it, which says that there are stripes.
STANDS_OUT = 2.0
BINS_PER_PIXEL = 3
# Stripes are narrower than this many pixels; wider patterns are scene.
WIDEST = 6
# Stripes are believed if in some band they have this many times the scene's own power at their angle.
VISIBLE, DROWNING = 1.0, 10.0
SHARE_OF_RESIDUAL = 0.2
RAGGED = 2.5


def find_angle(residual: Array) -> float | None:
    """The angle of the normal to oblique stripes in a (rows, cols, bands) residual in sigmas, if any."""
    xp = namespace(residual)
    rows, cols, bands = residual.shape
    if min(rows, cols) < SMALLEST_SIDE:
        return None
    # Sums of alternating sign keep what differs between adjacent bands, in a few images.
    groups = np.arange(bands) * BAND_GROUPS // bands
    mixing = (groups[:, None] == np.arange(BAND_GROUPS)) * np.cos(2.4 * np.arange(bands))[:, None]
    images = xp.permute_dims(band_matmul(xp.clip(residual, -4.0, 4.0), mixing), (2, 0, 1))
    spectrum = xp.fft.rfftn(images, axes=(1, 2))
    power = to_host(xp.real(spectrum * xp.conj(spectrum))).reshape(BAND_GROUPS, -1)

    down, across = np.meshgrid(np.fft.fftfreq(rows), np.fft.rfftfreq(cols), indexing="ij")
    # The axes belong to plain stripes, and low frequencies to the scene.
    used = ((np.hypot(down, across) > 0.12) & (np.abs(down) * rows > 1.5) & (across * cols > 1.5)).ravel()
    steps = min(rows, cols)
    slot = (np.arctan2(down, across).ravel()[used] % np.pi * steps / np.pi).astype(np.intp) % steps
    number = np.bincount(slot, minlength=steps)
    level = np.stack([np.bincount(slot, image[used], steps) for image in power]) / np.maximum(number, 1)
    beside_it = np.stack([np.roll(level, shift, axis=1) for shift in (-4, -3, -2, 2, 3, 4)]).max(axis=0)
    ratio = (level / (beside_it + 1e-12)).max(axis=0) * (number >= 12)
    best = int(np.argmax(ratio))
    return (best + 0.5) * np.pi / steps if ratio[best] > STANDS_OUT + 12 / max(number[best], 1) else None


def remove_oblique(
    values: Array, valid: Array | None, residual: Callable[[tuple[slice, slice]], Array]
) -> tuple[Array, Array] | None:
    """`values` without oblique stripes, and which of them were rebuilt; None if there are none.

    `residual` gives, for some rows and columns, what a low-rank fit leaves of the values in sigmas.
    """
    rows, cols, _ = values.shape
    cleaned = rebuilt = None
    for tile in product(*(even_slices(size, -(-size // LARGEST_SIDE)) for size in (rows, cols))):
        down, across = (slice(part.start, min(part.stop, part.start + SEARCHED_SIDE)) for part in tile)
        if (angle := find_angle(residual((down, across)))) is None:
            continue
        part = to_host(values[*tile, :])
        found = _clean_tile(part, np.ones_like(part) if valid is None else to_host(valid[*tile, :]), angle)
        if found is None:
            continue
        if cleaned is None or rebuilt is None:
            cleaned, rebuilt = to_host(values).copy(), np.zeros(values.shape, dtype=bool)
        cleaned[tile], rebuilt[tile] = found
    return (
        None
        if cleaned is None or rebuilt is None
        else (asarray_like(values, cleaned), asarray_like(values, rebuilt))
    )


def _clean_tile(values: np.ndarray, valid: np.ndarray, angle: float) -> tuple[np.ndarray, np.ndarray] | None:
    from scipy import ndimage

    rows, cols, bands = values.shape
    table, there = values.reshape(-1, bands), valid.reshape(-1, bands)
    across = np.indices((rows, cols)).reshape(2, -1).T
    clean = np.ones(bands, dtype=bool)
    for attempt in range(2):
        prediction = _from_distant_bands(table, there, clean)
        residual = (table - prediction) * there
        usual = 1.48 * np.median(np.abs(residual[:: max(1, len(table) // 2000)]), axis=0) + 1e-6
        residual /= usual
        if not attempt:
            line = _best_lines(residual, across, angle, min(rows, cols))
            mass = _line_sums(there, line) + 1e-6
        means = _line_sums(residual, line) / mass
        stripes = separate(_narrow(means), mass)
        scene = _narrow(_line_sums(prediction * there, line) / mass) / usual
        strength = (mass * stripes**2).sum(axis=0) / ((mass * scene**2).sum(axis=0) + 1e-12)
        # Striped bands would pass their stripes on, so the second attempt predicts without them.
        clean = strength <= max(VISIBLE / 4, np.quantile(strength, 0.3))
        share = (mass * stripes**2).sum(axis=0) / ((residual**2).sum(axis=0) + 1e-12)
        if not ((strength > VISIBLE) & (share > SHARE_OF_RESIDUAL)).any():
            return None

    striped = (strength > VISIBLE / 4) | (share > SHARE_OF_RESIDUAL / 2)
    # Where stripes drown the scene, the broad pattern across their lines is theirs too.
    drowned = strength > DROWNING
    stripes = np.where(drowned, means - np.median(means, axis=0), stripes * striped)
    residual -= stripes[line] * there
    # Resampling leaves the edges of a stripe ragged: lines that still scatter widely are rebuilt whole.
    scatter = _line_sums(_along_differences(residual, line), line) / mass
    calm = np.quantile(scatter, 0.25, axis=0)
    near = ndimage.maximum_filter1d(stripes**2, 4 * BINS_PER_PIXEL + 1, axis=0) > calm
    ragged = (near & (scatter > RAGGED * calm))[line].reshape(values.shape) & (valid > 0)
    filled = fill_from_neighbours(residual.reshape(values.shape), valid * ~ragged, rings=4)
    cleaned = prediction.reshape(values.shape) + filled * usual
    return np.where(striped & (valid > 0), cleaned, values), ragged


def _along_differences(residual: np.ndarray, line: np.ndarray) -> np.ndarray:
    """Half the squared difference between each pixel and the one before it on its line."""
    order = np.argsort(line, kind="stable")
    squares = np.zeros_like(residual)
    squares[order[1:]] = np.diff(residual[order], axis=0) ** 2 / 2
    return squares


def _best_lines(residual: np.ndarray, places: np.ndarray, angle: float, side: int) -> np.ndarray:
    """The line that each pixel lies on, at the angle near `angle` whose lines explain most."""

    def lines_at(trial: tuple[float, float]) -> np.ndarray:
        distance = places @ (np.sin(trial[0]), np.cos(trial[0])) * BINS_PER_PIXEL + trial[1]
        line = np.floor(distance - np.floor(distance.min())).astype(np.int16)
        return (np.cumsum(np.bincount(line) > 0, dtype=np.int16) - 1)[line]

    def explained(trial: tuple[float, float]) -> float:
        line = lines_at(trial)
        return float((_line_sums(loudest, line) ** 2 / np.bincount(line)[:, None]).sum())

    loudest = residual[:, np.argsort(-np.mean(np.minimum(residual**2, 400), axis=0))[:16]]
    for reach in (4.5 / side, 0.5 / side):
        angle, _ = max(((angle + turn, 0.0) for turn in np.linspace(-reach, reach, 21)), key=explained)
    return lines_at(max(((angle, phase) for phase in (0, 0.25, 0.5, 0.75)), key=explained))


def _narrow(means: np.ndarray) -> np.ndarray:
    """The mean of each line, less that of the lines around it."""
    from scipy import ndimage

    return means - ndimage.median_filter(means, (2 * WIDEST * BINS_PER_PIXEL + 1, 1), mode="reflect")


def _from_distant_bands(table: np.ndarray, there: np.ndarray, clean: np.ndarray) -> np.ndarray:
    """Each group of bands, regressed on the `clean` bands that are not near it."""
    bands = table.shape[1]
    mean = (table * there).sum(axis=0) / (there.sum(axis=0) + 1e-6)
    centred = (table - mean) * there
    scatter = centred.T.astype(np.float64) @ centred
    scatter += np.diag(1e-6 * np.diag(scatter) + 1e-12)
    coefficients = np.zeros((bands, bands), dtype=np.float32)
    margin = bands // BAND_GROUPS
    for group in even_slices(bands, min(bands, 2 * BAND_GROUPS)):
        far = np.r_[: max(group.start - margin, 0), min(group.stop + margin, bands) : bands]
        far = far[clean[far]]
        coefficients[far, group] = np.linalg.solve(scatter[np.ix_(far, far)], scatter[far, group])
    return centred @ coefficients + mean


def _line_sums(table: np.ndarray, line: np.ndarray) -> np.ndarray:
    order = np.argsort(line, kind="stable")
    return np.add.reduceat(table[order], np.flatnonzero(np.diff(line[order], prepend=-1)))
