"""Stripes that run along only part of a line: steps in the line's residual."""

import numpy as np

# Steps are believed only if more lines than this share have them.
STEPPED_SHARE = 0.004
SHORTEST = 6
ROUNDS = 6
# Twice the log-likelihood that a step must gain.
STEP_EVIDENCE = 9.0


def find_stepped(sums: np.ndarray, weights: np.ndarray) -> np.ndarray | None:
    """(lines, bands): where the (pieces, lines, bands) sums of a line differ more than chance allows.

    A pattern that three adjacent bands or lines share is part of the scene, and does not count.
    """
    pieces = len(sums)
    mean = sums.sum(axis=0) / (weights.sum(axis=0) + 1e-6)
    pattern = (sums - mean * weights) / np.sqrt(weights + 1e-6)
    energy = np.einsum("plb,plb->lb", pattern, pattern)
    usual = np.maximum(np.median(energy[:, ::3]), pieces - 1.6)
    stepped = energy > usual * (1 + 3 * np.sqrt(2 / pieces) + 14 / pieces)
    for axis in (1, 2) if stepped.mean() >= STEPPED_SHARE else ():
        patterns, energies = np.moveaxis(pattern, axis, 1), np.moveaxis(energy, axis - 1, 0)
        overlap = np.einsum("pij,pij->ij", patterns[:, 1:], patterns[:, :-1])
        alike = (overlap > 0.5 * np.sqrt(energies[1:] * energies[:-1])) & (overlap > 1.2 * usual)
        three = np.pad(alike[1:] & alike[:-1], ((2, 2), (0, 0)))
        stepped &= ~np.moveaxis(three[2:] | three[1:-1] | three[:-2], 0, axis - 1)
    return stepped if stepped.mean() >= STEPPED_SHARE else None


def fit_steps(residual: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """A piecewise constant fit to each row of (lines, length) residuals, by binary segmentation."""
    lines, length = residual.shape
    sums, masses = (np.pad(np.cumsum(part, axis=1), ((0, 0), (1, 0))) for part in (residual * weight, weight))
    place = np.arange(length + 1, dtype=np.int32)
    is_cut = np.zeros((lines, length + 1), dtype=bool)
    is_cut[:, [0, -1]] = True
    first_of_line = (np.arange(lines) * (length + 1))[:, None]
    for rounds_left in range(ROUNDS, -1, -1):
        begin = np.maximum.accumulate(is_cut * place, axis=1)[:, :-1]
        end = length - np.maximum.accumulate(is_cut[:, ::-1] * place, axis=1)[:, -2::-1]
        sum_begin, mass_begin = sums.take(begin + first_of_line), masses.take(begin + first_of_line)
        whole_sum = sums.take(end + first_of_line) - sum_begin
        whole_mass = masses.take(end + first_of_line) - mass_begin + 1e-6
        if not rounds_left:
            break
        mass = masses[:, :-1] - mass_begin
        contrast = sums[:, :-1] - sum_begin - whole_sum * mass / whole_mass
        gain = contrast**2 * whole_mass / (np.abs(mass * (whole_mass - mass)) + 1e-3 * whole_mass)
        gain *= (place[:-1] - begin >= SHORTEST) & (end - place[:-1] >= SHORTEST)
        best = gain.argmax(axis=1)
        is_cut[np.arange(lines), best] |= gain[np.arange(lines), best] > STEP_EVIDENCE
    # A piece that may well be zero is zero.
    return whole_sum / whole_mass * (whole_sum**2 > 6 * whole_mass)
