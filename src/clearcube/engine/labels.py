"""Find the bands that hold flags or classes, which are no measurements."""

import numpy as np

MOST_CLASSES = 40
# How much coarser, or poorer in levels, than the measured bands such a band is.
CONTRAST = 8
# Noise thins out towards one end at least; there a level holds less than this share of the values.
RARE = 0.01
# Cohen's kappa between neighbouring pixels, above which a band is a map and not noise.
COHERENT = 0.3


def label_bands(sample: np.ndarray, missing: np.ndarray | None, ordered: np.ndarray) -> np.ndarray:
    """The bands with a few levels, among a majority with many.

    Sparse counts and dark bands have few levels too. But they step as finely as the other bands, and either
    darken gradually along the spectrum or look like noise.

    `ordered` is (bands, pixels): some of each band's values, sorted, with NaN for those that are missing.
    """
    gaps = np.diff(ordered, axis=1)
    variety = 1 + (gaps > 0).sum(axis=1)
    rich = np.flatnonzero(variety > MOST_CLASSES)
    poor = np.flatnonzero(variety <= MOST_CLASSES)
    if not poor.size or rich.size < np.count_nonzero(variety[poor] > 1) or not rich.size:
        return poor[:0]
    step = np.median(np.where(gaps[rich] > 0, gaps[rich], np.inf).min(axis=1))
    found = []
    for band in poor:
        image = sample[:, :, band]
        levels, counts = np.unique(
            image if missing is None else image[~missing[:, :, band]], return_counts=True
        )
        if not 2 <= levels.size <= MOST_CLASSES:
            continue
        spacing = np.diff(levels.astype(np.float64))
        place = np.searchsorted(rich, band)
        beside = variety[rich[max(place - 1, 0) : place + 1]].min()
        abrupt = beside > CONTRAST * max(levels.size, MOST_CLASSES / 4)
        if spacing.min() > CONTRAST * step or (abrupt and not _like_noise(image, counts / counts.sum())):
            found.append(band)
    return np.array(found, dtype=np.intp)


def _like_noise(image: np.ndarray, shares: np.ndarray) -> bool:
    chance = shares @ shares
    pairs = ((image[1:], image[:-1]), (image[:, 1:], image[:, :-1]))
    alike = min(np.mean(first == second) for first, second in pairs if first.size)
    peak = shares.argmax()
    one_hump = (np.diff(shares[: peak + 1]) > -RARE).all() and (np.diff(shares[peak:]) < RARE).all()
    tails_off = shares.size > 2 and min(shares[0], shares[-1]) < RARE
    return bool(one_hump and tails_off and alike - chance < COHERENT * (1 - chance))
