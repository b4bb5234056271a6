"""Learn a picture's faults, stripes, noise and prior from a sample, in that order."""

import math
from dataclasses import replace

import numpy as np
from scipy import linalg, ndimage

from clearcube.engine.arrays import to_host
from clearcube.engine.contract import Finding, Request, Strip
from clearcube.methods.auto.pictures import constants as c
from clearcube.methods.auto.pictures.faults import Faults
from clearcube.methods.auto.pictures.model import PictureModel, flat_areas, noise_level
from clearcube.methods.auto.pictures.noise import EVEN, autocovariance, learn_noise
from clearcube.methods.auto.pictures.pyramid import Pyramid
from clearcube.methods.auto.pictures.stripes import LineOffsets


def fit_picture(sample: Strip, request: Request) -> PictureModel:
    """The model of a stack of tiles with 1 to about 20 bands."""
    given = to_host(sample.values)
    missing = np.zeros(given.shape, bool) if sample.missing is None else to_host(sample.missing)
    _, cols, bands = given.shape
    stacked = -1, request.tile_rows, cols
    faults = Faults.learn(given, missing, request.tile_rows)
    repaired = [
        faults.repair(tile, gaps if gaps.any() else None)
        for tile, gaps in zip(given.reshape(*stacked, bands), missing.reshape(*stacked, bands), strict=True)
    ]
    tiles = np.stack([tile for tile, _ in repaired])
    findings = [Finding("impulses")] * faults.impulses
    if faults.dead is not None:
        findings.append(Finding("dead lines", _where(~np.isnan(faults.dead))))
    stripes = []
    for axis, lines in enumerate(("columns", "rows")):
        if (found := LineOffsets.learn(tiles, axis)) is not None:
            stripes.append(found)
            offsets = np.stack([found.offsets(found.steps(tile)) for tile in tiles])
            tiles -= offsets
            size = np.sqrt(np.mean(offsets**2, axis=(0, 1, 2)))
            findings.append(Finding(f"offset stripes along {lines}", _where(size), size[size > 0]))

    present = ndimage.uniform_filter(missing.any(axis=2), 3, output=np.float32) < 0.8
    valid = (present & ~_blank(given)).reshape(stacked)
    learned = learn_noise(tiles, valid)
    spectrum, curve = learned or (np.tile(c.NOISE_FLOOR**2 * np.eye(bands), (c.BLOCK + 1, 1, 1)), EVEN)
    level = np.stack([noise_level(tile, curve) for tile in tiles])
    lags, usual = autocovariance(spectrum), float(np.mean(level[valid] ** 2)) ** 0.5 if valid.any() else 1.0
    centre = len(lags) // 2
    if request.noise is not None:
        factor = np.maximum(request.noise, c.NOISE_FLOOR) / usual / np.diag(lags[centre, centre]) ** 0.5
        lags *= np.outer(factor, factor)
    covariance = lags[centre, centre] * usual**2

    pyramid, noise, left = None, np.zeros(bands), np.zeros(bands)
    if learned is not None or request.noise is not None:
        white = bool((spectrum == spectrum[0]).all())
        effort = c.EFFORT if bands <= c.EFFORT_BANDS else 1
        pyramid = Pyramid.learn(tiles, level, valid, lags, c.WHITE_HALVINGS if white else c.HALVINGS, effort)
        pyramid, noise = replace(pyramid, grouped=white), np.diag(covariance) ** 0.5
        left = _error_left(pyramid, tiles, level)
        plain = {
            "noise that changes with brightness": np.ptp(np.log(np.quantile(level, [0.05, 0.95])))
            > np.log(c.NAMED_LEVELS),
            "noise shared by neighbouring pixels": np.trace(spectrum[1])
            > c.COARSE_RATIO * np.trace(spectrum[-1]),
        }
        findings += [Finding(kind) for kind, holds in plain.items() if holds]

    pixels = tiles[valid if valid.any() else ~valid][::3]
    mean, rank = pixels.mean(axis=0), request.rank or bands
    scatter = np.atleast_2d(np.cov(pixels.T, bias=True))
    directions = linalg.eigh(scatter, covariance)[1][:, ::-1]
    halo = faults.halo + (c.STRIPE_REACH + c.LONE_REACH) * bool(stripes) + (pyramid.halo if pyramid else 0)
    return PictureModel(
        noise=noise,
        rank=rank,
        iterations=1,
        converged=True,
        basis=covariance @ directions[:, :rank],
        centre=mean,
        findings=tuple(findings),
        halo=halo + c.FLAT_SIDE,
        faults=faults,
        stripes=tuple(stripes),
        curve=curve,
        pyramid=pyramid,
        brightest=given.max(axis=(0, 1)),
        projector=directions[:, :rank],
        precision=np.linalg.pinv(scatter, hermitian=True),
        left=left,
    )


def _blank(values: np.ndarray) -> np.ndarray:
    """(rows, cols): areas at an end of the range, with their inlets between letters. They show no noise."""
    ends = ((values == values.min(axis=(0, 1))) | (values == values.max(axis=(0, 1)))).all(axis=2)
    paper = ndimage.binary_propagation(ends & flat_areas(values)[..., 0], mask=ends)
    return paper | (ends & flat_areas(values, 3)[..., 0])


def _error_left(pyramid: Pyramid, tiles: np.ndarray, level: np.ndarray) -> np.ndarray:
    """Each band's root mean square error, as the prior expects it in a few rows from all over the sample."""
    places = (np.arange(c.ERROR_PLACES) + 0.5) / c.ERROR_PLACES * math.prod(level.shape[:2])
    tops = (divmod(int(place), level.shape[1]) for place in places)
    parts = (np.s_[tile, row : row + c.ERROR_ROWS] for tile, row in tops)
    finest = replace(pyramid, half=None)
    variance = np.vstack([np.asarray(finest.noise_in(tiles[at], level[at], 0, True)[1]) for at in parts])
    return variance.mean(axis=(0, 1)) ** 0.5


def _where(flags: np.ndarray) -> tuple[int, ...]:
    return tuple(np.flatnonzero(flags).tolist())
