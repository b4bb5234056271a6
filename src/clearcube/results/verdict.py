"""Whether what a run removed looks like the noise that it found, judged on a lattice of pixels."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import reduce
from operator import or_
from typing import Any, NamedTuple

import numpy as np

from clearcube.results.fitted import Fitted

# The lattice holds this share of a scene's values, within these bounds.
SAMPLED_SHARE, FEWEST_VALUES, MOST_VALUES, FEWEST_PIXELS = 1 / 64, 120_000, 1_500_000, 2500
# Pixels are paired this far apart along both diagonals: beyond the reach of resampled or demosaiced noise,
# and across stripes, which can follow one diagonal at most.
LAG = 3
# A band is doubted beyond these multiples of its noise.
LIMITS = {"excess": 1.6, "structure": 0.65, "shift": 0.5}
STANDARD_ERRORS = 4
# Broad stripes are shared along both diagonals too, and one cell may hold this many times their mean power.
BANDING = 4
# Stripes are broad past this correlation at `LAG`, and lines of fewer pixels than this cannot show any.
BROAD, SHORTEST_STRIPE = 0.75, 16
# Stripes that most bands share, at this many times the noise, are more often a road or an edge.
SCENE_LIKE_STRIPES = 3
# Values are held within this many deviations, so that a few impulses do not speak for a band.
WINSOR = 4
# A repair is wrong if it moves a value this many deviations away from the bands on both sides.
WRONG_REPAIR, FEWEST_WRONG = 8, 3
# Below this, in standard units, a change is the arithmetic's rounding.
PRECISION = 1e-5
# The scene is also judged in this many parts each way.
CELLS = 4


class Sample(NamedTuple):
    """Blocks of the lattice's rows, each (rows, cols, bands). Samples add: the lists join."""

    removed: list[np.ndarray]
    """NaN where a value was missing, passed through, replaced or saturated."""
    kept: list[np.ndarray]
    repaired: list[np.ndarray]
    """What was taken from those values, and 0 at all others."""


@dataclass(frozen=True)
class Lattice:
    """The corners of small squares, evenly spread over a scene."""

    shape: tuple[int, int, int]
    rows: np.ndarray
    cols: np.ndarray

    @classmethod
    def over(cls, shape: tuple[int, int, int]) -> Lattice:
        values = min(max(SAMPLED_SHARE * math.prod(shape), FEWEST_VALUES), MOST_VALUES)
        pixels = max(values / shape[2], FEWEST_PIXELS)
        width = min(shape[1], max(math.sqrt(pixels), pixels / shape[0]))
        return cls(shape, _corners(shape[0], pixels / width), _corners(shape[1], width))

    def sample(self, start: int, before: Any, after: Any, ignored: Iterable[Any]) -> Sample:
        """The lattice's share of the rows from `start` on. `ignored` are masks, or None."""
        rows = self.rows[(start <= self.rows) & (self.rows < start + after.shape[0])]
        index = np.ix_(rows - start, self.cols)
        return sample_of(before[index], after[index], [mask[index] for mask in ignored if mask is not None])


def sample_of(before: np.ndarray, after: np.ndarray, ignored: Iterable[np.ndarray]) -> Sample:
    """From the values and masks at the lattice's pixels."""
    after = after.astype(np.promote_types(after.dtype, np.float32), copy=False)
    with np.errstate(invalid="ignore", over="ignore"):
        removed = before.astype(after.dtype) - after
    aside = reduce(or_, ignored, np.zeros(after.shape, bool))
    return Sample([np.where(aside, np.nan, removed)], [after], [np.where(aside, removed, 0)])


@dataclass(frozen=True)
class Doubt:
    """One way in which what was removed is unlike noise."""

    kind: str
    """"excess", "structure", "shift", "stripes" or "repair"."""
    bands: tuple[int, ...]
    worst_band: int
    size: float
    """In the worst band, as a multiple of its noise."""
    rows: tuple[int, int]
    """The first and last row of the part of the scene where it is strongest."""
    cols: tuple[int, int]
    text: str


@dataclass(frozen=True, eq=False)
class Verdict:
    """What was removed, measured against the noise. Arrays hold one value a band, NaN where none was seen."""

    text: str
    doubts: tuple[Doubt, ...]
    snr_gain: float | None
    """The estimated gain in signal-to-noise ratio in the median band, in dB; None where none can be given."""
    removed: np.ndarray = field(repr=False)
    """The root mean square of what was removed, as a multiple of the noise and stripes that were found."""
    structure: np.ndarray = field(repr=False)
    """What is scene in that, in the same multiples: over the band, or in the cell that has most."""
    shift: np.ndarray = field(repr=False)
    """The change in the band's mean, in the same multiples."""

    @property
    def looks_like_noise(self) -> bool:
        """Whether nothing is doubted."""
        return not self.doubts

    def __str__(self) -> str:
        return self.text

    def facts(self) -> dict[str, str]:
        """The verdict in words."""
        gain = {} if self.snr_gain is None else {"signal-to-noise gain": f"about {self.snr_gain:.0f} dB"}
        return {"verdict": self.text, **gain}


def judge(fitted: Fitted, lattice: Lattice, sample: Sample, *, rounded: bool = False) -> Verdict:
    """The verdict on a whole scene's sample. `rounded` says that the result was stored as integers."""
    removed, kept, repaired = (np.concatenate(blocks) for blocks in sample)
    offset = fitted.by_band(lambda plan: plan.units.offset)
    scale = fitted.by_band(lambda plan: plan.units.scale)
    rounding = np.hypot(
        rounded / math.sqrt(12), PRECISION * scale + np.finfo(kept.dtype).eps * np.abs(offset)
    )
    # A fit that has gone astray may claim more noise than the band could hold.
    variation = scale * np.hypot(fitted.by_band(lambda plan: np.sqrt(plan.variance.clip(0))), 1)
    found = np.minimum(fitted.noise_and_stripes, 2 * variation)
    expected = np.where(scale > 0, np.hypot(found, rounding), np.nan)
    with np.errstate(invalid="ignore", over="ignore", divide="ignore"):
        removed = (removed / expected.astype(kept.dtype)).astype(np.float32, copy=False)
        wrong = _wrong_repairs(repaired, kept, np.isfinite(removed), expected)
        kept = ((kept - offset.astype(kept.dtype)) / scale.astype(kept.dtype)).astype(np.float32, copy=False)
        seen = np.isfinite(removed)
        removed, kept = _winsorized(removed, seen), _winsorized(kept, seen)
        count = seen.sum(axis=(0, 1))
        size, shift = np.sqrt(_dot(removed, removed) / count), -removed.sum(axis=(0, 1)) / count
        removed += seen * shift.astype(np.float32)
        broad = _without_thin_stripes(removed, seen, lattice)
        shared = _between_pixels(broad, seen, lattice)
        stripes = ((found / expected) ** 2 - (fitted.noise / expected) ** 2).clip(0)
        power = np.fmax(_along_scene(removed, kept, seen), shared.max(axis=0))
        structure = np.sqrt((power - BANDING * stripes).clip(0))
        # The stripes are the fit's own claim, so they cannot excuse themselves here.
        alike = np.sqrt(np.minimum(_between_bands(broad, count), stripes))
        alike *= expected / np.hypot(fitted.noise, rounding)
        margin = STANDARD_ERRORS * size / np.sqrt(count)
        assured = {"excess": size - margin, "structure": structure, "shift": np.abs(shift) - margin}
        left = np.fmax(_noise_left(fitted), fitted.noise - size * expected)
        gains = 20 * np.log10(fitted.noise / np.hypot(left, rounding))[(count > 0) & (fitted.noise > 0)]

    sizes = {"excess": size, "structure": structure, "shift": np.abs(shift)}
    doubts = []
    for kind, limit in LIMITS.items():
        if (bands := np.flatnonzero(assured[kind] > limit)).size:
            by_cell = shared[:-1, bands].sum(axis=1)
            if kind != "structure" or not by_cell.any():
                by_cell = _cell_power(removed[..., bands], lattice)
            doubts.append(_doubt(kind, bands, sizes[kind], int(by_cell.argmax()), fitted, lattice.shape))
    if (bands := np.flatnonzero(alike > SCENE_LIKE_STRIPES)).size > np.count_nonzero(count) / 2:
        cell = int(_cell_power(removed[..., bands], lattice).argmax())
        doubts.append(_doubt("stripes", bands, alike, cell, fitted, lattice.shape))
    if (bands := np.flatnonzero(wrong.any(axis=(0, 1)))).size:
        cell = int(_cell_power(wrong[..., bands], lattice).argmax())
        doubts.append(_doubt("repair", bands, wrong.max(axis=(0, 1)), cell, fitted, lattice.shape))
    gain = float(np.median(gains)) if gains.size and not doubts else 0.0
    if doubts:
        text = " ".join(
            ["What was removed does NOT look like noise alone.", *(doubt.text for doubt in doubts)]
        )
    elif fitted.noise.any() and count.any():
        typical = np.median(size[count > 0])
        text = f"What was removed looks like noise: {typical:.2f} times what was found, in the median band."
    else:
        text = "No noise was removed."
    return Verdict(text, tuple(doubts), gain if gain >= 0.5 else None, size, structure, shift)


def _noise_left(fitted: Fitted) -> np.ndarray:
    """The model's error, with the share of the noise that the user chose to keep."""
    settings = fitted.plans[0].settings
    kept = 1 - settings.strength * ("denoise" in settings.steps)
    return np.hypot(kept * fitted.noise, math.sqrt(1 - kept**2) * fitted.error)


def _corners(length: int, count: float) -> np.ndarray:
    """About `count` indices below `length`, in pairs that lie `LAG` apart."""
    if count >= length or length <= LAG:
        return np.arange(length)
    firsts = np.linspace(0, length - 1 - LAG, math.ceil(count / 2)).round().astype(np.intp)
    return np.union1d(firsts, firsts + LAG)


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("ijb,ijb->b", first, second).astype(np.float64)


def _winsorized(values: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """`values`, 0 where unseen, held within `WINSOR` times each band's robust deviation or its unit."""
    bands = values.shape[2]
    step = max(1, seen.size // bands // 256) | 1
    thinned = np.sort(np.abs(np.where(seen, values, np.nan).reshape(-1, bands)[::step]), axis=0)
    typical = thinned[(~np.isnan(thinned)).sum(axis=0) * 2 // 3, np.arange(bands)]
    limit = WINSOR * np.clip(np.nan_to_num(typical), 1, 1e12)
    return np.where(seen, np.clip(values, -limit, limit), 0)


def _wrong_repairs(repaired: np.ndarray, kept: np.ndarray, seen: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """The spikes that repairs made, in noise levels, in the bands where most large repairs made one."""
    wrong, denoised = np.zeros(kept.shape, np.float32), np.flatnonzero(np.isfinite(noise))
    large = np.abs(repaired) > WRONG_REPAIR * noise
    for index in np.flatnonzero(large.sum(axis=(0, 1))[denoised[1:-1]] >= FEWEST_WRONG):
        below, band, above = denoised[index : index + 3]
        at, sound = large[..., band], seen[..., [below, band, above]].all(axis=2)
        if sound.any():
            steps = kept[..., [below, above]] - kept[..., [band]]
            typical = np.median(steps[sound], axis=0)
            usual = np.hypot(np.quantile(np.abs(steps[sound] - typical), 2 / 3, axis=0), noise[band])
            # A dark pixel has none of the scene's typical step between bands, so both must agree.
            after = np.stack([steps[at], steps[at] - typical])
            before = after - repaired[at, band, None]
            worse = np.all(np.abs(after) - np.abs(before) > WRONG_REPAIR * usual, axis=(0, 2))
            if worse.sum() >= max(FEWEST_WRONG, worse.size / 2):
                wrong[at, band] = worse * np.abs(repaired[at, band]) / noise[band]
    return wrong


def _along_scene(removed: np.ndarray, kept: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """The power of the centred `removed` that surely follows the band that stayed: a change of contrast."""
    count = seen.sum(axis=(0, 1))
    variation = _dot(kept, kept) - kept.sum(axis=(0, 1)) ** 2 / count
    explained = np.abs(_dot(removed, kept)) / np.sqrt(variation * count)
    return np.maximum(explained - STANDARD_ERRORS * np.sqrt(_dot(removed, removed)) / count, 0) ** 2


def _without_thin_stripes(removed: np.ndarray, seen: np.ndarray, lattice: Lattice) -> np.ndarray:
    """`removed` less its column and row medians, in the bands where those are unrelated `LAG` apart.

    Two such stripes that agree by chance do so all down their length, which would pass for many agreements.
    """
    for along, lines, length in ((0, lattice.cols, lattice.shape[1]), (1, lattice.rows, lattice.shape[0])):
        if seen.shape[along] >= SHORTEST_STRIPE:
            levels = np.take(np.sort(removed, axis=along), seen.shape[along] // 2, axis=along)
            first, second = (levels[ends].T for ends in _pairs(lines, length)[:2])
            thin = 2 * np.vecdot(first, second) < BROAD * np.sum(first**2 + second**2, axis=1)
            removed = removed - seen * np.expand_dims(levels * thin, along)
    return removed


def _between_bands(removed: np.ndarray, count: np.ndarray) -> np.ndarray:
    """The power that each band shares with the next that was seen; the last, with the one before."""
    shared, bands = np.zeros(count.size), np.flatnonzero(count)
    if bands.size > 1:
        others = np.append(bands[1:], bands[-2])
        shared[bands] = _dot(removed[..., bands], removed[..., others]).clip(0) / count[bands]
    return shared


def _between_pixels(removed: np.ndarray, seen: np.ndarray, lattice: Lattice) -> np.ndarray:
    """(cells + 1, bands): the power that pixels surely share along both diagonals, by cell and in all."""
    (top, bottom, down), (left, right, across) = map(
        _pairs, (lattice.rows, lattice.cols), lattice.shape[:2], strict=True
    )
    shared = []
    for upper, lower in ((left, right), (right, left)):
        sums = np.zeros((3, CELLS**2 + 1, removed.shape[2]))
        for cell in range(CELLS**2 * (max(lattice.shape[:2]) > LAG)):
            rows, cols = down == cell // CELLS, across == cell % CELLS
            ends = np.ix_(top[rows], upper[cols]), np.ix_(bottom[rows], lower[cols])
            products = removed[ends[0]] * removed[ends[1]]
            sums[:, cell] = (
                (seen[ends[0]] & seen[ends[1]]).sum(axis=(0, 1)),
                products.sum(axis=(0, 1)),
                _dot(products, products),
            )
        sums[:, -1] = sums.sum(axis=1)
        count, total, squares = sums
        shared.append(np.where(total > STANDARD_ERRORS * np.sqrt(squares), total / count, 0))
    return np.minimum(*shared)


def _pairs(indices: np.ndarray, length: int) -> tuple[np.ndarray, ...]:
    """Where in `indices` the two ends of each pair are, and the cell in which it begins."""
    firsts, seconds = np.intersect1d(indices + LAG * (length > LAG), indices, return_indices=True)[1:]
    return firsts, seconds, indices[firsts] * CELLS // length


def _cell_power(removed: np.ndarray, lattice: Lattice) -> np.ndarray:
    """The mean square of what was removed in each cell."""
    down, across = lattice.rows * CELLS // lattice.shape[0], lattice.cols * CELLS // lattice.shape[1]
    cells = (down[:, None] * CELLS + across).ravel()
    return np.bincount(cells, np.vecdot(removed, removed).ravel()) / np.bincount(cells).clip(1)


def _doubt(
    kind: str, bands: np.ndarray, sizes: np.ndarray, cell: int, fitted: Fitted, shape: tuple[int, ...]
) -> Doubt:
    worst, where = int(bands[sizes[bands].argmax()]), fitted.bands_in_words(bands)
    rows, cols = (
        (-(-index * length // CELLS), -(-(index + 1) * length // CELLS) - 1)
        for index, length in zip(divmod(cell, CELLS), shape, strict=False)
    )
    times = f"up to {sizes[worst]:,.{1 if sizes[worst] < 10 else 0}f} times the noise"
    what = {
        "excess": f"It is too large {where}, {times}",
        "structure": f"It holds scene structure {where}, {times}",
        "shift": f"It shifts the level {where}, by {times}",
        "stripes": f"It holds stripes that may be scene, since they are alike {where}, {times}",
        "repair": f"It includes wrong repairs, which leave spikes {where}, {times}",
    }[kind]
    text = f"{what}, most of all in rows {rows[0]} to {rows[1]}, columns {cols[0]} to {cols[1]}."
    return Doubt(kind, tuple(bands.tolist()), worst, float(sizes[worst]), rows, cols, text)
