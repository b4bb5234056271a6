"""Matplotlib figures of a result, from plain arrays."""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from clearcube.results.residuals import residual


def overview(
    pictures: np.ndarray,
    spectra: np.ndarray,
    noise: np.ndarray,
    correlation: np.ndarray,
    *,
    band: int,
    pixel: tuple[int, int],
) -> Figure:
    """Six panels. `pictures` and `spectra` hold the values before and after, on their first axis."""
    figure = _new_figure(12, 7.5)
    top, (spectrum_axes, noise_axes, correlation_axes) = figure.subplots(2, 3)
    draw_band(list(top), pictures[0, ..., 0], pictures[1, ..., 0], noise[band], f"Band {band}")
    before, after = spectra.reshape(2, -1)
    spectrum_axes.plot(before, ".-", color="0.6", linewidth=0.8, markersize=3, label="before")
    spectrum_axes.plot(after, ".-", linewidth=1.2, markersize=2, label="after")
    spectrum_axes.set(title=f"Row {pixel[0]}, column {pixel[1]}", xlabel="band")
    spectrum_axes.legend()
    noise_axes.plot(np.where(noise > 0, noise, np.nan), ".-", markersize=3)
    noise_axes.set(title="Noise (standard deviation)", xlabel="band", ylim=(0, 1.1 * noise.max() or 1))
    _draw_correlation(correlation_axes, correlation)
    return figure


def heat_map(correlation: np.ndarray) -> Figure:
    """The correlation of the noise between each pair of bands."""
    figure = _new_figure(5.5, 4.5)
    _draw_correlation(figure.subplots(), correlation)
    return figure


def draw_band(axes: list[Axes], before: np.ndarray, after: np.ndarray, noise: float, name: str) -> None:
    """One band before and after, on one grey scale, and its residual within three times the noise."""
    shown = after[np.isfinite(after)]
    low, high = np.percentile(shown, [1, 99]) + np.array([-noise, noise]) if shown.size else (0, 1)
    for panel, picture, when in zip(axes, (before, after), ("before", "after"), strict=False):
        panel.imshow(picture, cmap="gray", vmin=low, vmax=high, interpolation="nearest")
        panel.set_title(f"{name}, {when}")
    limit = 3 * noise or 1
    axes[2].imshow(residual(before, after), cmap="RdBu_r", vmin=-limit, vmax=limit, interpolation="nearest")
    axes[2].set_title(f"Removed, within ±{3 * noise:.3g}")
    for panel in axes:
        panel.set_axis_off()


def _draw_correlation(axes: Axes, correlation: np.ndarray) -> None:
    axes.figure.colorbar(axes.imshow(correlation, cmap="RdBu_r", vmin=-1, vmax=1), ax=axes)
    axes.set(title="Correlation of the noise between bands", xlabel="band", ylabel="band")


def _new_figure(width: float, height: float) -> Figure:
    figure = plt.figure(figsize=(width, height), layout="constrained")
    # A notebook shows the returned figure, and would show an open one a second time.
    if "inline" in plt.get_backend():
        plt.close(figure)
    return figure
