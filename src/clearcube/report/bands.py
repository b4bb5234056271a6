"""How the page lays out a scene's bands: which make its colour view, and where its lines break."""

import numpy as np

RED_GREEN_BLUE_NM = np.array([640, 550, 465])
COLOUR_TOLERANCE_NM = 40
# Wavelengths that all lie below this are in micrometres.
MICROMETRES_BELOW = 30
# A line breaks at a step this many times the usual one.
GAP_STEPS = 3


def colour_bands(wavelengths: np.ndarray | None, denoised: np.ndarray) -> list[int]:
    """Red, green and blue: true colour where the scene has it, else false; none with under three bands."""
    usable = np.flatnonzero(denoised) if denoised.sum() >= 3 else np.arange(denoised.size)
    if usable.size < 3:
        return []
    if wavelengths is None and denoised.size <= 4:
        return [0, 1, 2]
    if wavelengths is not None:
        usable = usable[np.argsort(wavelengths[usable])]
        nanometres = wavelengths[usable] * (1000 if wavelengths.max() < MICROMETRES_BELOW else 1)
        distance = np.abs(nanometres[:, None] - RED_GREEN_BLUE_NM)
        if distance.min(axis=0).max() < COLOUR_TOLERANCE_NM:
            return usable[distance.argmin(axis=0)].tolist()
    return usable[np.array([5, 3, 1]) * usable.size // 6].tolist()


def line_breaks(positions: np.ndarray) -> list[int]:
    """The bands that no line may join to the one before: after a gap, or where the order turns back."""
    steps = np.diff(positions)
    usual = np.median(steps) if steps.size else 0
    # Detectors differ in their sampling, so a gap is wide for its own neighbourhood.
    around = np.median([np.roll(np.abs(steps), shift) for shift in range(-3, 4)], axis=0)
    return (np.flatnonzero((steps * usual < 0) | (np.abs(steps) > GAP_STEPS * around)) + 1).tolist()
