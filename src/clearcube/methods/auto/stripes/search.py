"""Say along which lines a sample is worth searching for stripes."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial

import numpy as np

from clearcube.engine.threads import together
from clearcube.methods.auto import constants as c
from clearcube.methods.auto.pixel_noise import noise_images
from clearcube.methods.auto.sample import TileSample
from clearcube.methods.auto.stripes.lines import COLUMNS, ROWS, Direction, find_oblique
from clearcube.methods.auto.subspace import Subspace


def striped_directions(
    sample: TileSample,
    subspace: Subspace,
    centred: np.ndarray,
    gaps: np.ndarray | None,
    known: Collection[Direction],
    *,
    obliquely: bool,
) -> list[Direction]:
    """Columns and those `known`; rows if uneven; segments if steady; and if asked, any oblique direction."""

    def ridges() -> list[Direction]:
        if (found := [direction for direction in known if direction.slope]) or not obliquely:
            return found
        present = centred if gaps is None else centred * ~gaps
        noise = noise_images(subspace, present, c.STRONGEST_COMPONENTS, c.RIDGE_CHANNELS)
        return find_oblique(sample.tiled(noise * sample.valid[..., None]))

    segments = [replace(line, length=c.SEGMENT_LENGTH) for line in (COLUMNS, ROWS)]
    oblique, *shares = together(
        ridges, *(partial(_steady_share, sample, subspace, centred, each) for each in segments)
    )
    # Noise that neighbouring pixels share is steady both ways.
    least = max(c.STEADY_IN_PARTS, c.STRIPED_RATIO * min(shares))
    steady = [each for each, share in zip(segments, shares, strict=True) if share > least or each in known]
    rows = [ROWS] if ROWS in known or not _has_even_rows(sample, subspace, centred) else []
    return [*oblique, COLUMNS, *rows, *steady]


def _has_even_rows(sample: TileSample, subspace: Subspace, centred: np.ndarray) -> bool:
    """Whether the rows' plain means rule out stripes that matter. A fault or a gap can only deny that."""
    spectra, valid = sample.tiled(centred), sample.tiled(sample.valid)
    # On long lines, stripes that all bands share are sought too, and those would not show here.
    if valid.shape[1] < 2 or valid.shape[2] >= c.LONG_LINE:
        return False
    counts = valid.sum(axis=2, keepdims=True).clip(1)
    means = np.vecmat((valid / counts).astype(np.float32), spectra)
    steps = np.diff(means, axis=1).reshape(-1, means.shape[2]) / 2**0.5
    coefficients = subspace.project(steps)
    power = subspace.discrepancy(steps, coefficients) ** 2
    # Strong stripes have become channels, which the other bands predict; but they are most of such a channel.
    coefficients = coefficients / np.sqrt((1 + subspace.signal) * len(steps))
    return bool(
        power.mean() - np.mean(1 / counts) < c.NEGLIGIBLE_STRIPES / 2
        and power.max() < c.EVEN_STEP**2
        and np.linalg.eigvalsh(coefficients.T @ coefficients)[-1] < c.EVEN_CHANNEL
    )


def _steady_share(sample: TileSample, subspace: Subspace, spectra: np.ndarray, direction: Direction) -> float:
    """How much of what other bands cannot predict is constant along segments, but not along whole lines."""
    spectra = sample.tiled(spectra).swapaxes(1, 2 - direction.across)
    count = max(round(spectra.shape[2] / direction.length), 1)
    length = spectra.shape[2] // count
    segments = spectra[:, :, : count * length].reshape(*spectra.shape[:2], count, length, -1)
    means = np.full(length, 1 / length, np.float32) @ segments
    steps = subspace.discrepancy(means - means.mean(axis=2, keepdims=True)) ** 2 * (count / max(count - 1, 1))
    shares = np.mean(steps.clip(0, c.STRIPE_SIGMAS**2), axis=(0, 1, 2))
    return float(max(shares.max() / 5, shares.mean()))
