"""How far stripes follow the brightness. That is alike in all lines, so they vote on it.

With no evidence a stripe is an offset: a gain that was only guessed would ruin a rare bright object.
"""

import numpy as np

from clearcube.methods.auto import constants as c


def fit_gains(
    pull: np.ndarray, slopes: np.ndarray, trust: np.ndarray, visible: np.ndarray, contrast: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The gain for each unit of stripe, in each band: as all bands show it together, and with its own say.

    `slopes` is how each (line, band) follows the brightness outside the subspace, where a band has the share
    `visible`; its precision is `trust`. It would be `pull` times `contrast` if stripes were only gains.
    """
    say, votes = (trust * pull * part.astype(np.float64) for part in (pull, slopes))
    total, weight = votes.sum(axis=0), say.sum(axis=0) + 1e-30
    information = weight * visible
    # How the lines disagree shows how sure they are, which a few bright objects can make far less.
    sure = information / np.maximum(np.sum((votes - say * total / weight) ** 2, axis=0), information + 1e-30)
    total, information = total * sure, information * sure
    common = contrast * np.clip(_beyond_chance(total @ contrast, information @ contrast**2), 0, 1)
    several = weight**2 > c.FEWEST_GAINS * np.sum(say**2, axis=0)
    return common, common + several * _beyond_chance(total - information * common, information)


def _beyond_chance(total: np.ndarray, information: np.ndarray) -> np.ndarray:
    """The estimate total / information, shrunk to nothing within its standard errors."""
    excess = np.maximum(total**2 - c.GAIN_SIGMAS**2 * information, 0)
    return np.sign(total) * excess / (np.abs(total) * information + 1e-20)
