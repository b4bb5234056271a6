"""`denoise` and `fit`: check the arguments once, do the work and collect the result."""

import os
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from clearcube.engine.arrays import Progress
from clearcube.engine.contract import STEPS
from clearcube.execution.jobs import job_for
from clearcube.execution.local import LocalJob
from clearcube.inputs.describe import describe
from clearcube.inputs.stack import stack
from clearcube.results.fitted import labels
from clearcube.results.model import FittedModel, reusable, steps_for
from clearcube.results.result import Result


def denoise(
    cube: Any,
    *,
    method: str = "auto",
    mask: Any = None,
    rank: int | None = None,
    keep: Any = None,
    noise: Any = None,
    model: FittedModel | str | os.PathLike[str] | None = None,
    steps: str | Iterable[str] = STEPS,
    strength: float = 1.0,
    nodata: float | None = None,
    bad_bands: str | Iterable[int | str] = (),
    band_axis: Hashable | None = None,
    max_iter: int | None = None,
    device: str | None = None,
    memory: float | str | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Result:
    """Denoise a hyperspectral cube or a photo. The input is never changed.

    Parameters
    ----------
    cube
        (rows, cols, bands), or (rows, cols) for a grey picture, of any real dtype and scale: an array, nested
        lists, a masked array, an `xarray.DataArray` or an image from `clearcube.open`. The result has the
        same form. A CuPy array stays on its device, and a Dask array gives a lazy result.
    method
        "auto", "mgmm", "ggmm" or "mog".
    mask
        True where a value is missing: (rows, cols), the shape of `cube`, or the path of such an image.
        Masked, NaN, no-data and fill values stay out of the fit and come back as they were.
    rank
        The number of spectral components in the scene. By default it is found from the data.
    keep
        Spectra whose signal passes whole: (bands,) or (spectra, bands) in the cube's units, or a table by
        wavelength, as the path of a CSV file or as columns by name.
    noise
        The noise, if it is known: a standard deviation for all bands or for each; a dark or white frame of
        (rows, cols, bands); or a table of a, b and c in σ = |a √(b + L) + c|. Frames and tables may be paths.
    model
        A model from `fit`, or its path, to apply in place of a fit to this cube.
    steps
        Any of "repair", "destripe" and "denoise". By default all.
    strength
        The share of the random noise to remove, from 0 to 1.
    nodata
        The value that marks missing data. By default, what the image or the `DataArray` declares.
    bad_bands
        Bands to pass through, besides those that the image marks bad: indices, or text such as
        "0-3,1350-1450nm".
    band_axis
        The axis or dimension that holds the bands. By default the last, or what a `DataArray`'s names show.
    max_iter
        A limit on the iterations of the fit.
    device
        "cpu" or "cuda": where to compute. By default, where `cube` is.
    memory
        The working memory besides the input and the result, in bytes or as in "2GB". By default 1 GB, or a
        quarter of a GPU's.
    progress
        Called with the share of the work that is done, from 0 to 1. A lazy result does not call it.
    **options
        The method's own options.

    Returns
    -------
    Result
        The denoised `cube`, its `uncertainty`, each band's `noise`, which values were `replaced`, and more.

    Raises
    ------
    ValueError
        If the input or an option is unusable; the message names the cause.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> clean = rng.random((40, 40, 3)) @ rng.random((3, 50))
    >>> result = denoise(clean + rng.normal(0, 0.1, clean.shape))
    >>> bool(np.std(result.cube - clean) < 0.05)
    True
    """
    scene, frame = describe(cube, mask, band_axis)
    work = steps_for(
        scene,
        model=model,
        method=method,
        rank=rank,
        keep=keep,
        noise=noise,
        steps=steps,
        strength=strength,
        nodata=nodata,
        bad_bands=bad_bands,
        max_iter=max_iter,
        device=device,
        memory=memory,
        **options,
    )
    job = job_for(scene, work, progress)
    if isinstance(job, LocalJob):
        job.reserve()
    plans = job.fit()
    arrays = job.collect(plans, ("cube", "replaced", "saturated", "coefficients"))
    return Result(
        plans=plans,
        **labels(scene),
        cube=frame.measurement(arrays["cube"]),
        replaced=frame.outward(arrays["replaced"]),
        saturated=frame.outward(arrays["saturated"]),
        coefficients=arrays.get("coefficients"),
        scene=scene,
        frame=frame,
        work=work,
    )


def fit(
    *cubes: Any,
    mask: Any = None,
    band_axis: Hashable | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> FittedModel:
    """Fit one model to one or more cubes of a sensor, for `denoise(cube, model=...)`.

    Parameters
    ----------
    *cubes
        As in `denoise`, or one list of such arrays. They need the same bands and units, but not one size.
    mask, band_axis, progress, **options
        As in `denoise`: `method`, `rank`, `noise`, `nodata`, `bad_bands`, `memory` and the rest of those
        that bear on the fit.
    """
    if len(cubes) == 1 and isinstance(cubes[0], list | tuple) and all(map(_is_cube, cubes[0])):
        cubes = tuple(cubes[0])
    if not cubes:
        raise ValueError("fit needs at least one cube")
    if later := [name for name in ("keep", "steps", "strength", "model") if name in options]:
        raise ValueError(f"{later[0]} does not bear on a fit: give it to denoise, with the model")
    scene = stack([describe(cube, mask, band_axis)[0] for cube in cubes], options.get("nodata"))
    plans = job_for(scene, steps_for(scene, **options), progress).fit()
    return FittedModel(plans=reusable(plans), **labels(scene))


def _is_cube(item: Any) -> bool:
    """Whether a list's item is a cube or a path, and not a row of a cube in nested lists."""
    return isinstance(item, str | os.PathLike) or np.ndim(item) == 3
