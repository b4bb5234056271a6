"""What only oblique stripes need, and allow: no scene has its edges at their very angle."""

import numpy as np

from clearcube.engine.arrays import Array, any_of, asarray_like, band_matmul, bounded, namespace
from clearcube.engine.reductions import band_any
from clearcube.engine.scatter import take_pixels
from clearcube.linalg.rank import descending_eigen
from clearcube.methods.auto import constants as c
from clearcube.methods.auto.stripes.lines import LineFamily
from clearcube.methods.auto.subspace import Subspace

SIDES = (-1, 1, -2, 2)


def shared_stripes(
    subspace: Subspace, halves: np.ndarray, weight: np.ndarray, lines: LineFamily
) -> np.ndarray:
    """(lines, bands): stripes that several bands share, from the mean spectra of the halves of the lines.

    They are the few directions in which the lines differ most, for how much the pixels do.
    """
    lag, mean = 2 * lines.pitch, halves.mean(axis=1)
    say = np.minimum(weight, np.roll(weight, lag)) * (np.arange(len(mean)) % lines.count >= lag)
    samples = say.sum() ** 2 / (say @ say + 1e-30) / lines.pitch
    steps, chance = (
        (part - np.roll(part, lag, axis=0)) * np.sqrt(say)[:, None]
        for part in (mean, (halves[:, 0] - halves[:, 1]) / 2)
    )
    white = steps @ subspace.whitener
    values, vectors = descending_eigen(white.T @ white)
    # Stripes that each band has to itself make a bulk, and are left to the estimate that knows them.
    bulk = np.median(values[: int(samples) + 1]) * np.array(c.SHARED_OVER_BULK)
    edge = np.clip(c.MOSTLY_STRIPES * 2 * say.sum(), *bulk) + 1e-30
    filters = subspace.whitener @ vectors[:, values > edge] / np.sqrt(values[values > edge])
    filters = filters * np.maximum(1 - np.sum((chance @ filters) ** 2, axis=0), 0) ** 0.5
    filters = filters[:, : int(samples * c.MOST_SHARED)]
    spectra = (steps @ filters).T @ steps

    # By chance, so many amplitudes explain their share of the scene's own steps: James and Stein's rule.
    loadings = spectra @ subspace.analysis
    explained, total = np.sum(loadings**2, axis=0), np.sum((steps @ subspace.analysis) ** 2, axis=0)
    by_chance = (total - explained) * len(spectra) / max(samples - len(spectra), 1)
    spectra -= (
        loadings
        * np.minimum((c.CHANCE_MARGIN * by_chance / (explained + 1e-30)) ** 2, 1)
        @ subspace.synthesis
    )
    # What was dropped with that would show as stripes in the bands that have none, and they can give it back.
    sigma = subspace.noise.sigma
    scene, fitted = subspace.synthesis / sigma, spectra / sigma
    doubt = np.diag(1 / (np.maximum(by_chance, 0) + 1e-9))
    for _ in range(c.SHARED_ROUNDS * bool(len(spectra))):
        power = np.sum((spectra / sigma) ** 2, axis=0)
        weighted = scene / (power + c.QUIETEST_BAND * power.mean() + 1e-30)
        spectra = (
            fitted - np.linalg.solve(weighted @ scene.T + doubt, weighted @ fitted.T).T @ scene
        ) * sigma
    amplitudes = mean @ filters
    amplitudes -= np.median(amplitudes[weight > 0], axis=0)
    # What varies far more over the scene than from one line to the next is no stripe.
    breadth = say @ amplitudes**2 / c.WIDEST_SHARED
    return amplitudes / np.maximum(breadth, 1) @ spectra * (weight > 0)[:, None]


def placing_filters(subspace: Subspace, offset: np.ndarray) -> np.ndarray | None:
    """(lines, sides, bands): how far a pixel belongs to each line nearby, if its spectrum can tell."""
    moves = _moves(offset)
    matched = band_matmul(moves, subspace.precision)
    information = matched @ moves.mT * c.PLACING_DOUBT**2
    if np.mean(information[:, 0, 0]) < c.FAINTEST_PLACING:
        return None
    return np.linalg.inv(information + np.eye(len(SIDES))).astype(np.float32) @ matched * c.PLACING_DOUBT**2


def place(
    centred: Array, gaps: Array | None, lines: np.ndarray, offset: np.ndarray, filters: np.ndarray
) -> None:
    """Take from pixels that are rid of their own line's stripe what they hold of the lines beside it."""
    xp, (present, lines) = namespace(centred), np.unique(lines, return_inverse=True)
    shares = [
        xp.vecdot(centred, take_pixels(asarray_like(centred, filters[None, present, side]), lines))
        for side in range(len(SIDES))
    ]
    # One value that is no measurement would decide a pixel's place.
    struck = band_any(any_of(abs(centred) > c.WILDEST_STRIPE, gaps))
    for side, share in zip(SIDES, shares, strict=True):
        move = offset[(present + side) % len(offset)] - offset[present]
        centred -= xp.where(struck, 0.0, bounded(share, -1.0, 2.0))[..., None] * take_pixels(
            asarray_like(centred, move[None]), lines
        )


def _moves(offset: np.ndarray) -> np.ndarray:
    return np.stack([np.roll(offset, -side, axis=0) - offset for side in SIDES], axis=1).astype(np.float32)
