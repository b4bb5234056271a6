"""`denoise`: check the arguments once, run the pipeline and collect its pieces."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from array_api_compat import is_dask_array

from clearcube.engine.arrays import Progress
from clearcube.execution.local import LocalJob
from clearcube.execution.plan import Plan
from clearcube.execution.steps import Steps
from clearcube.inputs.describe import describe, settings_for
from clearcube.results.fitted import labels
from clearcube.results.result import Result


def denoise(
    cube: Any,
    *,
    method: str = "auto",
    mask: Any = None,
    rank: int | None = None,
    keep: Any = None,
    nodata: float | None = None,
    bad_bands: Iterable[int] = (),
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
        True where a value is missing: (rows, cols), or the shape of `cube`. Masked, NaN and no-data values
        stay out of the fit and come back as they were.
    rank
        The number of spectral components in the scene. By default it is found from the data.
    keep
        (bands,) or (spectra, bands): spectra, in the cube's units, whose direction is left alone.
    nodata
        The value that marks missing data. By default, what the image or the `DataArray` declares.
    bad_bands
        Indices of bands to pass through, besides those that the image marks bad.
    band_axis
        The axis or dimension that holds the bands. By default the last, or what a `DataArray`'s names show.
    max_iter
        A limit on the iterations of the fit.
    device
        "cpu" or "cuda": where to compute. By default, where `cube` is.
    memory
        The working memory besides the input and the result, in bytes or as in "2GB". By default 1 GB.
    progress
        Called with the share of the work that is done, from 0 to 1. A lazy result does not call it.
    **options
        The method's own options.

    Returns
    -------
    Result
        The denoised `cube`, the `noise` of each band, the `rank`, which values were `replaced`, and more.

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
    settings = settings_for(
        scene,
        method=method,
        rank=rank,
        keep=keep,
        nodata=nodata,
        bad_bands=bad_bands,
        max_iter=max_iter,
        device=device,
        memory=memory,
        **options,
    )
    steps = Steps.of(scene, settings)
    plans: Sequence[Plan]
    if is_dask_array(scene.values):
        from clearcube.execution.cluster.lazy import denoise_lazily

        plans, arrays = denoise_lazily(scene, steps)
    else:
        job = LocalJob(scene, steps, progress)
        plans, arrays = job.fit(), job.collect()
    return Result(
        plans=plans,
        **labels(cube, scene),
        cube=frame.measurement(arrays["cube"]),
        replaced=frame.outward(arrays["replaced"]),
        saturated=frame.outward(arrays["saturated"]),
        coefficients=arrays.get("coefficients"),
        scene=scene,
        frame=frame,
    )
