"""Tell stripes from scene in the mean spectrum of each line, a column or a row.

    mean residual[line, band] = centre[band] + shift[line] · basis[band] + stripe[line, band] + error

Each band's stripes get a learned mixture of widths, one of which is zero. All is in units of the noise.
"""

from typing import NamedTuple

import numpy as np

# Widths of the mixture, as multiples of the variance of a line's mean.
WIDTHS = np.array([0.0, 6.0, 36.0, 216.0, 3000.0, 1e5], dtype=np.float32)[:, None, None]
MOST_ROUNDS = 16
# A line with stripes in more than this share of the bands has too few clean ones to fix its scene.
DENSE = 0.42
# The scene itself leaves about this much in a line's mean, so fainter stripes are not sought.
FAINTEST = 0.12
# A stripe stands out from the lines this far away, and from those twice as far.
REACH = 3
# A residual that is this alike in adjacent bands is a spectrum, not a set of stripes.
SMOOTH = 0.5


class Jumps(NamedTuple):
    """How the coefficients change from each line to the next where the scene is calm: (lines − 1, rank)."""

    size: np.ndarray
    variance: np.ndarray


def tempered(mass: np.ndarray) -> np.ndarray:
    """The precision of a mean over `mass` values, given that the model of the scene is not exact."""
    return mass / (1 + mass * FAINTEST**2)


def striped_bands(deviation: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """Bands in which lines differ from the lines around them more than their errors allow, or one does."""
    lines = len(deviation)
    around = np.pad(deviation, ((2 * REACH, 2 * REACH), (0, 0)), "edge")
    square = (deviation - _median_of_five([around[REACH * k : REACH * k + lines] for k in range(5)])) ** 2
    ends = deviation[[0, -1]]
    square[[0, -1]] = np.minimum((ends - deviation[[1, -2]]) ** 2 / 2, ends**2)
    square *= precision
    return (square.mean(axis=0) > 1 + 6 * np.sqrt(2 / lines)) | (square.max(axis=0) > 36)


def separate(
    residual: np.ndarray,
    precision: np.ndarray,
    basis: np.ndarray | None = None,
    jumps: Jumps | None = None,
    *,
    jagged: bool = False,
) -> np.ndarray:
    """The expected stripes in (lines, bands) residuals of known precision, most of which may be zero.

    With a `basis`, each line's scene is refitted too. What the bands cannot tell from scene, because it lies
    in the subspace, is then settled by the `jumps`. `jagged` says that the scene's own spectra are.
    """
    lines, bands = residual.shape
    stripes = np.zeros((lines, bands), dtype=np.float32)
    left = (residual - _weighted_mean(residual, precision)).astype(np.float32)
    active = np.flatnonzero(striped_bands(left, precision))
    if not active.size:
        return stripes

    full_weight = np.maximum(precision, 1e-6).astype(np.float32)
    error = 1 / full_weight[:, active]
    widths = WIDTHS * np.median(error, axis=0)
    shares = np.full((len(WIDTHS), 1, active.size), 1 / len(WIDTHS), dtype=np.float32)
    loose, doubt = left[:, active], np.zeros_like(error)
    refit = None if basis is None else _Refit(basis.astype(np.float32))
    shift = np.zeros((lines, 0 if basis is None else basis.shape[1]), dtype=np.float32)
    scene = np.zeros(lines, dtype=bool)
    for _ in range(MOST_ROUNDS):
        chance, shares = _classify(loose, widths + (error + doubt), shares)
        # A band with no evidence of stripes may still hide one, which must not sway its line.
        weight = full_weight / np.maximum(left**2 * full_weight / 16, 1)
        weight[:, active] = (chance / (widths + error)).sum(axis=0)
        before = left
        if refit:
            left, step, covariance = refit.lines(left, weight)
            shift += step
        left = left - _weighted_mean(left, weight)
        loose = left[:, active]
        if refit:
            # Judge each value by what the other bands predict for it, or a stripe hides in its own fit.
            spread_of_fit = covariance.reshape(lines, -1) @ refit.products[active].T
            slack = np.maximum(1 - spread_of_fit * weight[:, active], 0.02)
            loose, doubt = loose / slack, spread_of_fit / slack
        if np.quantile(np.abs(left - before).mean(axis=1), 0.98) < 0.15 * FAINTEST:
            break
    if refit and jumps:
        # In a line that is striped in most bands, the few that look clean are chance and prove nothing.
        dense = (loose**2 > 4 * error).sum(axis=1) > DENSE * bands
        if jagged:
            # Among jagged spectra, one more in a few lines or a wide strip cannot be told from stripes.
            wide = np.mean(left[1:] * left[:-1] * full_weight[1:] > 2, axis=1) > 0.6
            scene = dense & (np.append(wide, False) | np.append(False, wide) | (dense.mean() < 0.05))
        if dense.any():
            power = left[np.ix_(dense, active)] ** 2
            by_band = (power.sum(axis=0) + 10 * power.mean()) / (len(power) + 10) / power.mean()
            weight[np.ix_(dense, active)] = 1 / (
                power.mean(axis=1, keepdims=True) * by_band + error[dense] / 4
            )
            left, step, covariance = refit.lines(left, weight)
            shift += step
            left = left - _weighted_mean(left, weight)
        left -= _mend_jumps(shift, np.einsum("lrr->lr", covariance), jumps) @ refit.basis.T
    left[scene] = 0
    # Refitting a line may move its stripes, but not beyond the largest residual that it showed.
    largest = 1.5 * np.abs(residual * (precision > 1e-3)).max(axis=1, keepdims=True) + 1
    left = np.clip(left, -largest, largest)
    stripes[:, active] = left[:, active] * np.maximum(1 - error * weight[:, active], 0)
    return stripes


class _Refit:
    """Weighted least squares of every line on one basis."""

    def __init__(self, basis: np.ndarray) -> None:
        self.basis = basis
        self.products = (basis[:, :, None] * basis[:, None, :]).reshape(len(basis), -1)

    def lines(self, left: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """What is left after the fit, the fitted coefficients, and their covariance."""
        rank = self.basis.shape[1]
        grams = (weight @ self.products).reshape(-1, rank, rank) + np.eye(rank, dtype=np.float32) / 1000
        covariance = np.linalg.inv(grams)
        step = (covariance @ ((weight * left) @ self.basis)[:, :, None])[:, :, 0]
        return left - step @ self.basis.T, step, covariance


def scene_part(residual: np.ndarray) -> np.ndarray:
    """The part of (lines, bands) residuals that could be a road or an edge, and so is left alone."""
    kept = np.zeros_like(residual)
    alike = (residual[:, 1:] * residual[:, :-1]).sum(axis=1) > SMOOTH * (residual**2).sum(axis=1)
    if alike.any():
        around = np.pad(residual[alike], ((0, 0), (2, 2)), "reflect")
        smooth = _median_of_five([around[:, shift : shift + residual.shape[1]] for shift in range(5)])
        # A median blunts the peaks of a spectrum, so only what stands well out from it can be a stripe.
        slack = 0.4 * np.sqrt(np.mean(smooth**2, axis=1, keepdims=True))
        kept[alike] = np.where(np.abs(residual[alike] - smooth) < slack, residual[alike], smooth)
    return kept


def _classify(values: np.ndarray, variances: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each value's chance of each width, and the prior chances that follow: by band, and by detector."""
    fit = -0.5 * values**2 / variances
    likelihood = np.exp(np.maximum(fit - fit.max(axis=0), -50)) / np.sqrt(variances)
    for _ in range(2):
        chance = shares * likelihood
        chance /= chance.sum(axis=0)
        by_band, by_line = chance.mean(axis=1, keepdims=True) + 1e-4, chance.sum(axis=2, keepdims=True)
        overall = by_band.mean(axis=2, keepdims=True)
        shares = by_band * (by_line / overall + 10) / (values.shape[1] + 10)
    return chance, shares


def _mend_jumps(shift: np.ndarray, freedom: np.ndarray, jumps: Jumps) -> np.ndarray:
    """The move of each line, within its `freedom`, that best closes the jumps which `shift` has left."""
    gap = jumps.size + np.diff(shift, axis=0)
    # A jump far beyond what stripes could make is an edge of the scene.
    room = freedom[1:] + freedom[:-1] + jumps.variance
    stiffness = 1 / jumps.variance / (1 + np.minimum(gap**2 / room / 12, 1e3) ** 4)
    diagonal = 1 / freedom + np.pad(stiffness, ((1, 0), (0, 0))) + np.pad(stiffness, ((0, 1), (0, 0)))
    move = np.diff(np.pad(stiffness * gap, ((1, 1), (0, 0))), axis=0)
    # A tridiagonal system for each direction.
    for line in range(1, len(move)):
        ratio = stiffness[line - 1] / diagonal[line - 1]
        diagonal[line] -= ratio * stiffness[line - 1]
        move[line] += ratio * move[line - 1]
    move[-1] /= diagonal[-1]
    for line in range(len(move) - 2, -1, -1):
        move[line] = (move[line] + stiffness[line] * move[line + 1]) / diagonal[line]
    return move


def _median_of_five(parts: list[np.ndarray]) -> np.ndarray:
    a, b, c, d, e = parts
    low, high = np.maximum(np.minimum(a, b), np.minimum(c, d)), np.minimum(np.maximum(a, b), np.maximum(c, d))
    return np.clip(e, np.minimum(low, high), np.maximum(low, high))


def _weighted_mean(values: np.ndarray, weight: np.ndarray) -> np.ndarray:
    return (values * weight).sum(axis=0) / (weight.sum(axis=0) + 1e-12)
