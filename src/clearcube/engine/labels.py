"""Find the bands that hold flags or classes, which are no measurements."""

import numpy as np

MOST_CLASSES = 40
# How much coarser, or poorer in levels, than the measured bands such a band is.
CONTRAST = 8
# Noise thins out towards one end at least; there a level holds less than this share of the values.
RARE = 0.01
# Cohen's kappa between neighbouring pixels, above which a band is a map and not noise.
COHERENT = 0.3


def bands_of_few_levels(
    sample: np.ndarray, missing: np.ndarray | None, ordered: np.ndarray
) -> tuple[list[int], list[int]]:
    """Among a majority of bands with many levels, those with a few: flags or classes, and blank bands.

    A blank band is one level but for stray values that do not repeat, such as cosmic rays.

    Sparse counts and dark bands have few levels too. But they step as finely as the other bands, and either
    darken gradually along the spectrum or look like noise.

    `ordered` is (bands, pixels): some of each band's values, sorted, with NaN for those that are missing.
    """
    gaps = np.diff(ordered, axis=1)
    variety = 1 + (gaps > 0).sum(axis=1)
    rich = np.flatnonzero(variety > MOST_CLASSES)
    poor = np.flatnonzero(variety <= MOST_CLASSES)
    if not poor.size or rich.size < np.count_nonzero(variety[poor] > 1) or not rich.size:
        return [], []
    step = np.median(np.where(gaps[rich] > 0, gaps[rich], np.inf).min(axis=1))
    labels, blank = [], []
    for band in poor.tolist():
        image = sample[:, :, band]
        values = image if missing is None else image[~missing[:, :, band]]
        levels, counts = np.unique(values, return_counts=True)
        if levels.size < 2:
            continue
        place = np.searchsorted(rich, band)
        beside = variety[rich[max(place - 1, 0) : place + 1]].min()
        abrupt = beside > CONTRAST * max(min(levels.size, MOST_CLASSES), MOST_CLASSES / 4)
        coarse = np.diff(levels.astype(np.float64)).min() > CONTRAST * step
        strays = values.size - counts.max()
        if levels.size > 2 and strays < min(RARE * values.size, 2 * levels.size) and (abrupt or coarse):
            blank.append(band)
        elif levels.size <= MOST_CLASSES and (
            coarse or (abrupt and not _like_noise(image, counts / values.size))
        ):
            labels.append(band)
    return labels, blank


def _like_noise(image: np.ndarray, shares: np.ndarray) -> bool:
    chance = shares @ shares
    pairs = ((image[1:], image[:-1]), (image[:, 1:], image[:, :-1]))
    alike = min(np.mean(first == second) for first, second in pairs if first.size)
    peak = shares.argmax()
    one_hump = (np.diff(shares[: peak + 1]) > -RARE).all() and (np.diff(shares[peak:]) < RARE).all()
    tails_off = shares.size > 2 and min(shares[0], shares[-1]) < RARE
    return bool(one_hump and tails_off and alike - chance < COHERENT * (1 - chance))
