"""The part of the stripes that lies outside the scene's directions, which the other bands contradict."""

import numpy as np
from scipy import ndimage

from clearcube.engine.arrays import bounded
from clearcube.linalg.conjugate import conjugate_gradient
from clearcube.linalg.medians import median, robust_spread
from clearcube.methods.auto import constants as c
from clearcube.methods.auto.sensor import spread_places
from clearcube.methods.auto.stripes.lines import LineFamily, stand_out


def own_stripes(
    stripes: np.ndarray, noise: np.ndarray, scene: np.ndarray, used: np.ndarray, lines: LineFamily
) -> tuple[np.ndarray, np.ndarray]:
    """What each band has that the others do not predict, and the variance of its dense part in each band."""
    none = np.zeros_like(stripes), np.zeros(stripes.shape[1])
    proud = stand_out(stripes, 2 * lines.pitch)
    if not _has_evidence(proud[used], c.PROUD_VARIANCE * noise[used]):
        return none
    few = np.flatnonzero(used)[spread_places(used.sum(), c.MEDIAN_LINES)]
    usual = median(noise[few], axis=0)
    for reach in c.STRIPE_REACHES:
        stripes = stripes - median(stripes[few], axis=0)
        dense, power = np.maximum(robust_spread(stripes[few], axis=0) ** 2 - usual, 0), stripes**2
        variance = noise + dense
        variance *= bounded(1.4826**2 * median(power / variance, axis=1)[:, None], 1.0)
        # A stray takes its own power for its variance: by a ramp, since rounding would tip a step.
        variance = np.maximum(variance, np.minimum(power, 2 * power - (2 * reach - 1) * variance))
        stripes -= _weighted_fit(stripes, 1 / variance, scene, 1 / (usual + dense))
    if not lines.oblique:
        jagged = robust_spread(stripes[few] - stripes[few - 1], axis=0) ** 2 / 2
        stripes -= _continued(stripes, jagged, used, lines)
    return (stripes * (1 - noise / variance), dense) if _has_evidence(stripes[used], noise[used]) else none


def _has_evidence(stripes: np.ndarray, noise: np.ndarray) -> bool:
    """Whether the lines stray beyond chance, and by enough to matter: all bands, one band or one value."""
    size = stripes**2 / noise
    ratio = size.clip(0, c.STRIPE_SIGMAS**2).mean(axis=0)
    chance, excess = 3 * c.STRIPE_SIGMAS / np.sqrt(len(size)), (ratio - 1) * median(noise, axis=0)
    beyond = median(ratio) > c.STRIPED_RATIO + chance / np.sqrt(ratio.size)
    return bool(
        (beyond and excess.mean() > c.FAINTEST_STRIPES)
        or np.any((ratio > 2 + chance) & (excess > 10 * c.FAINTEST_STRIPES))
        or np.any((size > (2 * c.STRIPE_SIGMAS) ** 2) & (stripes**2 > 1))
    )


def _weighted_fit(
    values: np.ndarray, weight: np.ndarray, basis: np.ndarray, typical: np.ndarray
) -> np.ndarray:
    """The weighted least squares fit of the rows of `basis` to each row of `values`."""
    inverse = np.linalg.inv(basis * typical @ basis.T)
    coefficients = conjugate_gradient(
        lambda a: (a @ basis * weight) @ basis.T,
        lambda a: a @ inverse,
        (values * weight) @ basis.T,
        tolerance=0.1,
        max_iter=c.STRIPE_STEPS,
    )
    return coefficients @ basis


def _continued(stripes: np.ndarray, jagged: np.ndarray, used: np.ndarray, lines: LineFamily) -> np.ndarray:
    """What the lines beside it continue, which is scene."""
    grouped = (stripes * used[:, None]).reshape(lines.groups, lines.count, -1)
    width = c.WIDEST_STRIPE + 1
    mean, square = (
        ndimage.uniform_filter1d(part, width, axis=1, mode="constant") for part in (grouped, grouped**2)
    )
    # Among dense stripes of the variance `jagged`, a few in a row agree by chance.
    steady = mean**2 > np.maximum(c.STEADY_SHARE * square, c.STRIPE_SIGMAS**2 * jagged / width)
    if steady.any():
        steady = ndimage.maximum_filter1d(steady, width, axis=1)
    return (grouped * steady).reshape(stripes.shape)
