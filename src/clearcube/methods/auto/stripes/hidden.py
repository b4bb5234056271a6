"""The part of the stripes that lies in the scene's own directions, such as a gain that all bands share.

No other band can contradict it, so it is told from the scene in space: a Wiener filter across the lines.
"""

import numpy as np
from scipy import fft, linalg, ndimage

from clearcube.linalg.medians import robust_spread
from clearcube.methods.auto import constants as c
from clearcube.methods.auto.stripes.lines import LineFamily


def stripes_in_span(
    steps: np.ndarray,
    basis: np.ndarray,
    own: np.ndarray,
    dense: np.ndarray,
    noise: np.ndarray,
    lines: LineFamily,
    most: float,
) -> np.ndarray:
    """(lines, bands), from the steps that the bands' `own` stripes leave along the directions of `basis`.

    Each band has `dense` stripes and `noise` in a line's mean. If `most` is infinite, the lines are long.
    """
    # The fit of the scene leaned on the quiet bands, so only part of the dense stripes went into it.
    weighted = basis.T / (dense + noise).astype(np.float64)
    turn = _steadiest_directions(steps) if np.isinf(most) else np.eye(len(weighted))
    steps, known = steps @ turn, (turn.T @ np.linalg.solve(weighted @ basis, weighted)) ** 2 @ dense
    found = _hidden_stripes(steps, lines, known, _power_across(own, lines), most)
    if not lines.oblique:
        found += _loud_stripes(steps[2], found, np.maximum(own**2 - dense, 0).mean(axis=1), lines)
    return found @ np.linalg.solve(turn, basis.T)


def _hidden_stripes(
    steps: np.ndarray, lines: LineFamily, known: np.ndarray, shape: np.ndarray, most: float
) -> np.ndarray:
    """(lines, channels), from the (3, lines, channels) steps to the next line: in each half, then in all.

    A line without a step holds zeros. The bands' own stripes imply the variance `known` in each channel, with
    the power spectrum `shape`. Agreement between the halves may raise that, up to `most`.
    """
    steps = steps.reshape(3, lines.groups, lines.count, -1)[:, :, :-1]
    there = steps[2].any(axis=2)
    if not there.any():
        return np.zeros((lines.groups * lines.count, steps.shape[3]))
    # Stripes are dense; a step that stands alone is an edge or a road.
    reach = c.STRIPE_SIGMAS * robust_spread(steps[2][there], axis=0)
    first, second, whole = np.clip(steps, -reach, reach)
    # A line that stands out in both halves steps up and then down again, which a blurred scene does not.
    products = -(first[:, 1:] * second[:, :-1] + second[:, 1:] * first[:, :-1]).reshape(-1, reach.size) / 2
    agreed = products.mean(axis=0)
    agreed *= agreed > c.SHARED_SIGMAS * products.std(axis=0) / np.sqrt(len(products))

    width = max(lines.count // 4, 9)

    def smoothed(power: np.ndarray) -> np.ndarray:
        return ndimage.uniform_filter1d(power, width, axis=0)

    waves = fft.dct(np.cumsum(np.pad(whole, ((0, 0), (1, 0), (0, 0))), axis=1), axis=1, norm="ortho")
    # Powers are compared as those of the steps, in which the scene is nearly white.
    lift = 4 * np.sin(np.pi * np.arange(lines.count) / lines.count / 2)[:, None] ** 2
    stripes = np.maximum(known, np.minimum(agreed, most)) * shape * lift
    # Only power that chance does not explain beside the stripes' shows a scene that both halves have.
    scene = smoothed(np.mean(waves**2, axis=0) * lift) - smoothed(stripes) * (1 + 2 * (2 / width) ** 0.5)
    scene = np.maximum(scene, np.mean((first - second) ** 2, axis=(0, 1)) / 4 / lines.pitch**2)
    found = fft.idct(waves * stripes / (stripes + scene + 1e-30), axis=1, norm="ortho")
    return found.reshape(-1, reach.size)


def _steadiest_directions(steps: np.ndarray) -> np.ndarray:
    """(channels, channels): unit filters that part what a line's halves share from what they do not."""
    apart = (steps[0] - steps[1]).T @ (steps[0] - steps[1]) / 4
    ridge = (0.01 * np.median(np.diag(apart)) + 1e-6) * np.eye(len(apart))
    filters = linalg.eigh(steps[2].T @ steps[2], apart + ridge)[1]
    return filters / np.linalg.norm(filters, axis=0)


def _loud_stripes(
    steps: np.ndarray, found: np.ndarray, variance: np.ndarray, lines: LineFamily
) -> np.ndarray:
    """(lines, channels): what more stands out in the few lines whose own stripes have a large `variance`."""
    inner = (
        steps.any(axis=1) & np.roll(steps.any(axis=1), 1) & ((np.arange(len(steps)) + 1) % lines.count > 1)
    )
    if not inner.any():
        return 0 * found
    steps = steps - np.diff(found, axis=0, append=0)
    up, down = np.roll(steps, 1, axis=0), -steps
    proud = np.clip(0, np.minimum(up, down), np.maximum(up, down)) * inner[:, None]
    scene = robust_spread((up + down)[inner], axis=0) ** 2 / 2 + np.median(variance)
    excess = np.maximum(variance - c.LOUD_LINE * np.median(variance), 0)[:, None]
    reach = c.LOUD_LINE * np.sqrt(excess)
    return np.clip(proud, -reach, reach) * excess / (excess + scene + 1e-30)


def _power_across(stripes: np.ndarray, lines: LineFamily) -> np.ndarray:
    """(lines in a group, 1): the stripes' relative power spectrum. Resampling makes it other than flat."""
    if not lines.oblique:
        return np.ones((lines.count, 1))
    power = np.mean(fft.dct(stripes.reshape(lines.groups, lines.count, -1), axis=1) ** 2, axis=(0, 2))
    return ndimage.uniform_filter1d(power, 9)[:, None] / (power.mean() + 1e-30)
