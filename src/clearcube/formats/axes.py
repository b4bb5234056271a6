"""Decide which stored axis holds the bands: by the user's choice, the file's labels or stated convention."""

import re
from collections.abc import Collection, Sequence
from typing import Literal

from clearcube.formats.checks import spelled
from clearcube.formats.stores import Axes

# A lone "c" is in no list: it means channels beside "h" and "w", but columns beside "r".
BAND_NAME = re.compile(r"band|wave|wvl|spectr|channel|lambda|freq|energy|^wl(_|$)|^(nm|rgb)$", re.I)
ROW_NAME = re.compile(r"^(y|h|lat(itude)?|northing|rows?|lines?|height|(down|along)_?track)$", re.I)
COL_NAME = re.compile(r"^(x|w|lon(gitude)?|easting|col(umn)?s?|samples?|width|a?cross_?track)$", re.I)


def orient(
    shape: Sequence[int],
    band_axis: int | None,
    *,
    names: Sequence[str] = (),
    spectral: Collection[int] = (),
    unlabelled: Literal["last", "guess", "refuse"] = "guess",
) -> tuple[Axes, tuple[str, ...]]:
    """The axes of the rows, columns and bands, and a note if that is an assumption worth stating.

    Args:
        names: the axes' names, if there are any.
        spectral: the axes that a list of wavelengths fits.
        unlabelled: what to do if neither tells: take the last axis, guess from the shape, or raise.
    """
    kept, labels = _cube_axes(shape, band_axis), [*names, *[""] * len(shape)]
    named = [axis for axis in kept if BAND_NAME.search(labels[axis])]
    if len(kept) == 2 and named:
        raise ValueError(f"it is a table of spectra ({', '.join(names)}), without two spatial dimensions")
    others = [axis for axis in kept if not (ROW_NAME.match(labels[axis]) or COL_NAME.match(labels[axis]))]
    clues = [found for found in (named, others, set(kept) & set(spectral)) if len(found) == 1]
    notes: tuple[str, ...] = ()
    if band_axis is not None or len(kept) == 2:
        band = None if band_axis is None else band_axis % len(shape)
    elif clues:
        (band,) = clues[0]
        if labels[band] and band not in named:
            notes = (f"the axis '{labels[band]}' is taken for the bands; --band-axis chooses another",)
    elif unlabelled == "refuse":
        raise ValueError(f"cannot tell which of {tuple(names)} holds the bands: name it with band_axis=")
    else:
        band, notes = kept[-1], _assume_last(shape, kept, unlabelled == "last")
    rows, cols = (axis for axis in kept if axis != band)
    if COL_NAME.match(labels[rows]) or ROW_NAME.match(labels[cols]):
        rows, cols = cols, rows
    return (rows, cols, band), notes


def _cube_axes(shape: Sequence[int], band_axis: int | None) -> list[int]:
    """All axes but spare ones of length 1, such as a single time."""
    if band_axis is not None and (len(shape) < 3 or not -len(shape) <= band_axis < len(shape)):
        raise ValueError(f"--band-axis {band_axis} does not fit an array of {spelled(shape)}")
    kept = list(range(len(shape)))
    for axis, side in enumerate(shape):
        if side == 1 and len(kept) > 3 and (band_axis is None or axis != band_axis % len(shape)):
            kept.remove(axis)
    if len(kept) not in (2, 3):
        raise ValueError(f"its array has shape {tuple(shape)}, not (rows, cols, bands) or (rows, cols)")
    return kept


def _assume_last(shape: Sequence[int], kept: list[int], bands_last: bool) -> tuple[str, ...]:
    first, middle, last = (shape[axis] for axis in kept)
    note = f"the last axis of {spelled(shape)} is taken for the bands; --band-axis chooses another"
    if bands_last:
        return (note,) if first < middle == last else ()
    if last < min(first, middle) or first == middle != last:
        return (note,)
    choices = ", ".join(f"{axis} ({shape[axis]} bands)" for axis in kept)
    raise ValueError(
        f"the band axis of its {spelled(shape)} array is ambiguous; "
        f"choose with --band-axis (band_axis=) among {choices}"
    )
