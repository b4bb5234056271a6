"""Families of parallel lines: which pixels each line holds, and at what angle a scene is striped."""

from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage

from clearcube.methods.auto import constants as c


@dataclass(frozen=True)
class Direction:
    """Lines that run down the image, or across it, and move `slope` pixels sideways for each step."""

    across: bool = False
    slope: float = 0.0
    length: int = 0
    """Lines are cut into segments this long; 0 leaves them whole."""

    @property
    def pitch(self) -> int:
        """Lines for each pixel sideways. An oblique stripe falls between pixels."""
        return c.OBLIQUE_PITCH if self.slope else 1

    def phrase(self, kind: str) -> str:
        """For the user, about stripes of the kind "offset" or "gain"."""
        if self.slope:
            return "oblique stripes"
        return f"{'partial' if self.length else kind} stripes along {'rows' if self.across else 'columns'}"

    def lines(self, rows: int, cols: int, tile_rows: int | None = None) -> LineFamily:
        """The lines of an image, or of a stack of tiles."""
        height = tile_rows or rows
        along, aside = np.indices((height, cols))[:: -1 if self.across else 1]
        steps = cols if self.across else height
        segments = max(1, round(steps / self.length)) if self.length else 1
        line = np.rint((aside - self.slope * along) * self.pitch).astype(np.intp)
        segment = along * segments // steps
        # Oblique segments each start from their own first line, so that few lines are empty.
        firsts = np.array([line[segment == index].min() for index in range(segments)])
        line -= firsts[segment]
        count = int(line.max()) + 1
        groups = rows // height * segments
        line = line + count * (segment + segments * np.arange(rows // height)[:, None, None])
        return LineFamily(line.reshape(rows, cols), groups, count, self.pitch, steps // segments)


COLUMNS, ROWS = Direction(), Direction(across=True)


@dataclass(frozen=True)
class LineFamily:
    """Lines in groups; those of one group lie side by side."""

    index: np.ndarray
    """(rows, cols): the line of each pixel."""
    groups: int
    count: int
    """Of the lines in a group."""
    pitch: int
    length: int

    @property
    def oblique(self) -> bool:
        return self.pitch > 1

    def members(self, most: int) -> tuple[np.ndarray, np.ndarray]:
        """(lines, 2, n): up to `most` flat places in each half of each line, and which of them count."""
        flat = self.index.ravel()
        order, sizes = np.argsort(flat, kind="stable"), np.bincount(flat, minlength=self.groups * self.count)
        half = max(min(sizes.max(), most) // 2, 1)
        used = np.minimum(sizes // 2, half)[:, None, None]
        slot = np.arange(half)
        rank = (slot % np.maximum(used, 1) + used * np.arange(2)[:, None]) * sizes[:, None, None]
        rank //= np.maximum(2 * used, 1)
        places = order[np.minimum((np.cumsum(sizes) - sizes)[:, None, None] + rank, flat.size - 1)]
        return places, np.broadcast_to(slot < used, places.shape)


def stand_out(profile: np.ndarray, lag: int) -> np.ndarray:
    """How far each line lies outside the range of the lines `lag` before and after it."""
    before, after = (np.roll(profile, side * lag, axis=0) for side in (1, -1))
    return profile - np.minimum(np.maximum(profile, np.minimum(before, after)), np.maximum(before, after))


def find_oblique(noise: np.ndarray) -> list[Direction]:
    """The direction of any narrow ridge in the power spectrum of (tiles, rows, cols, channels) noise."""
    rows, cols = noise.shape[1:3]
    if min(rows, cols) < c.SHORTEST_OBLIQUE:
        return []
    spectrum = fft.rfft2(np.moveaxis(noise, 3, 0))
    power = (spectrum.real**2 + spectrum.imag**2).sum(axis=(0, 1))
    power = power / ndimage.uniform_filter(power + 1e-30, 9, mode=("wrap", "reflect"))
    power[0, :] = power[:, 0] = 1
    # Summing the covariance along a line through its centre sums the power along the ridge at right angles.
    covariance = fft.irfft2(np.minimum(power, 20) - 1, (rows, cols))
    found = []
    for across, image in enumerate((covariance, covariance.T)):
        lags = np.arange(4, len(image) // 2)
        slopes = np.linspace(-1, 1, 8 * len(image) + 1)
        score = _along_rays(image, lags, slopes)
        noise_level = 1.4826 * np.median(np.abs(score - np.median(score))) + 1e-30
        # The ridge of stripes along the axis has flanks, which are no ridge of their own.
        score[(np.abs(slopes) * len(image) < 2) | (score < ndimage.maximum_filter1d(score, 33))] = 0
        best = int(score.argmax())
        direction = Direction(bool(across), float(slopes[best]), c.OBLIQUE_LENGTH)
        if score[best] > c.RIDGE_SIGMAS * noise_level and (agreed := _agreement(noise, direction)) > 1:
            found.append((agreed, direction))
    return [max(found, key=lambda pair: pair[0])[1]] if found else []


def _along_rays(image: np.ndarray, rows: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """The mean of a periodic image over these rows, along each ray from its origin with a slope within ±1."""
    width = 2 * rows[-1] + 2
    table = image[rows].take(np.arange(width) - rows[-1], axis=1, mode="wrap").ravel()
    places = (rows[-1] + width * np.arange(rows.size))[:, None] + np.outer(rows, slopes)
    return np.interp(places, np.arange(table.size), table).mean(axis=0)


def _agreement(noise: np.ndarray, direction: Direction) -> float:
    """Above 1 if the halves of most lines stand out alike. A road makes a ridge too, with a few lines."""
    tiles, rows, cols, channels = noise.shape
    places, counted = direction.lines(tiles * rows, cols, rows).members(c.OBLIQUE_LENGTH)
    long = counted[:, 0].sum(axis=1) >= counted.shape[2] / 2
    sums = np.sum(noise.reshape(-1, channels)[places[long]] * counted[long, :, :, None], axis=2)
    proud = sums - sum(np.roll(sums, side * 2 * direction.pitch, axis=0) for side in (1, -1)) / 2
    proud /= np.linalg.norm(proud, axis=2, keepdims=True) + 1e-30
    return float(np.median(np.vecdot(proud[:, 0], proud[:, 1])) * np.sqrt(channels) / c.AGREED_SIGMAS)
