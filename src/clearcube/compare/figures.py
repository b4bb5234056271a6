"""Side-by-side pictures of bands."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SUFFIXES = (".png", ".jpg", ".jpeg", ".pdf", ".svg")
PANEL_INCHES, TITLE_INCHES, DOTS_PER_INCH = 2.2, 0.45, 130


@dataclass(frozen=True)
class Panel:
    """A grey or colour picture, or a gap. A `signed` one is a difference, drawn around zero."""

    title: str
    image: np.ndarray | None
    signed: bool = False


def check_name(path: str | PathLike[str]) -> None:
    """Refuse a name whose suffix is no picture format."""
    if Path(path).suffix.lower() not in SUFFIXES:
        raise ValueError(f"{path}: a figure's name must end in one of {', '.join(SUFFIXES)}")


def side_by_side(lines: list[list[Panel]]) -> Figure:
    """One row of pictures for each line. A row's pictures share one stretch, so they can be compared."""
    from matplotlib.figure import Figure

    rows, cols = next(panel.image for panel in lines[0] if panel.image is not None).shape[:2]
    height = PANEL_INCHES * min(max(rows / cols, 0.3), 2) + TITLE_INCHES
    figure = Figure((PANEL_INCHES * len(lines[0]), height * len(lines)), DOTS_PER_INCH)
    grid = figure.subplots(len(lines), len(lines[0]), squeeze=False)
    gap = TITLE_INCHES / height
    figure.subplots_adjust(0.005, 0.005, 0.995, 1 - gap / len(lines), 0.03, gap / (1 - gap))
    for line, row_of_axes in zip(lines, grid, strict=True):
        low, high = _stretch(line)
        for panel, axes in zip(line, row_of_axes, strict=True):
            axes.set_axis_off()
            scale = f"\n±{high:.3g}" if panel.signed and panel.image is not None else ""
            axes.set_title(panel.title + scale, fontsize=9, parse_math=False)
            if panel.image is not None:
                axes.imshow(((panel.image - low) / (high - low)).clip(0, 1), "gray", vmin=0, vmax=1)
    return figure


def _stretch(line: list[Panel]) -> tuple[float, float]:
    """The values for black and white: from the first picture, or from all the differences."""
    signed = line[-1].signed
    images = [panel.image for panel in (line if signed else line[:1]) if panel.image is not None]
    values = np.concatenate([np.zeros(0), *(image[np.isfinite(image)] for image in images)])
    low, high = np.percentile(np.abs(values) if signed else values, (1, 99)) if values.size else (0, 0)
    low = -high if signed else low
    return (low, high) if low < high else (low - 1, high + 1)
