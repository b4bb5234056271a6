"""File to file: open, denoise strip by strip, and write atomically."""

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext
from functools import partial, reduce
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from clearcube import __version__, formats
from clearcube.engine.arrays import Progress
from clearcube.engine.settings import Settings
from clearcube.engine.threads import add
from clearcube.execution.local import LocalJob
from clearcube.execution.scene import InputStrip, Scene
from clearcube.execution.steps import Steps
from clearcube.files.clashes import refuse_clashes
from clearcube.files.sink import Sink
from clearcube.formats.atomic import staged
from clearcube.formats.checks import writing
from clearcube.formats.request import Holds
from clearcube.inputs.describe import describe, settings_for
from clearcube.inputs.spectra import read_spectra
from clearcube.report.evidence import Observer
from clearcube.report.page import render
from clearcube.results.fitted import Fitted, band_ranges, labels
from clearcube.results.summary import Summary
from clearcube.results.verdict import Lattice, judge


def denoise_file(
    path: str | Path,
    output: str | Path,
    *,
    residual: str | Path | None = None,
    replaced: str | Path | None = None,
    report: str | Path | None = None,
    overwrite: bool = False,
    variable: str | None = None,
    band_axis: int | None = None,
    keep: Any = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Summary:
    """Denoise a file of any size in bounded memory, keeping its dtype and all else that it holds.

    Every output is checked before the work starts, and appears only when it is complete.

    Parameters
    ----------
    path, output
        The file to read and the one to write, whose suffix names its format.
    residual
        A file for what was removed: the input minus the output, in floating point.
    replaced
        A file that holds 1 for each value that was replaced as a fault, and 0 for the others.
    report
        An HTML page for judging the result.
    overwrite
        Whether outputs may replace files that exist. They never replace the input.
    variable, band_axis
        As in `clearcube.open`.
    keep
        Spectra whose direction is left alone, as an array or the path of a CSV file.
    scheduler
        The address of a Dask scheduler whose workers see the same files. The outputs must be Zarr.
    progress, **options
        As in `clearcube.denoise`: `method`, `rank`, `memory`, `device` and the rest.
    """
    named: dict[Holds, Any] = {"values": output, "residual": residual, "mask": replaced}
    cubes = {holds: Path(name) for holds, name in named.items() if name is not None}
    outputs = {"output": output, "residual": residual, "replaced": replaced, "report": report}
    refuse_clashes({path: outputs}, also_read=[keep])
    with ExitStack() as stack:
        image = stack.enter_context(formats.open(path, variable=variable, band_axis=band_axis))
        scene, _ = describe(image)
        if isinstance(keep, str | os.PathLike):
            keep = read_spectra(Path(keep), scene.shape[2], scene.wavelengths)
        settings = settings_for(scene, keep=keep, **options)
        steps = Steps.of(scene, settings)
        job = stack.enter_context(_job(scene, steps, scheduler, cubes.values(), progress))
        # No two workers may share a chunk.
        chunk_rows = None if scheduler is None else steps.layout.strips[0].stop
        page = None if report is None else stack.enter_context(staged(report, overwrite, inputs=image.files))
        writers = _create(stack, cubes, image, settings, overwrite=overwrite, chunk_rows=chunk_rows)

        fitted = Fitted(plans=job.fit(), **labels(image, scene))
        lattice = Lattice.over(scene.shape)
        observer = None if report is None else Observer.of(fitted, scene.shape)
        reachable = {
            holds: writer if scheduler is None else writer.remote() for holds, writer in writers.items()
        }
        sink = Sink(reachable, settings.nodata, lattice, observer)
        with closing(job.run(sink.encode, sink.write)) as tallies:
            tally = reduce(add, tallies)
        summary = Summary(
            plans=fitted.plans,
            **labels(image, scene),
            shape=scene.shape,
            verdict=judge(fitted, lattice, tally.sample, rounded=image.dtype.kind != "f"),
            replaced_count=tally.replaced,
            saturated_count=tally.saturated,
            clipped_count=tally.clipped,
            notes=image.notes,
            dropped=writers["values"].dropped,
        )
        if report and page and observer:
            text = render(image.path.name, summary, observer, tally.evidence)
            with writing(Path(report)):
                page.write_text(text, encoding="utf-8", errors="replace")
    return summary


def _job(
    scene: Scene, steps: Steps, scheduler: str | None, outputs: Iterable[Path], progress: Progress | None
) -> AbstractContextManager[Any]:
    if scheduler is None:
        return nullcontext(LocalJob(scene, steps, progress))
    if find_spec("distributed") is None:
        raise ValueError('a cluster needs Dask: in the clearcube folder, run pip install ".[dask]"')
    for output in outputs:
        if output.suffix.lower() != ".zarr":
            raise ValueError(f"a cluster's workers write Zarr only: name {output.stem}.zarr instead")
    from clearcube.execution.cluster.job import job_at

    source = scene.values.source
    opened = partial(
        formats.open, source.path.absolute(), variable=source.variable, band_axis=source.band_axis
    )
    return job_at(scheduler, steps, partial(_read_rows, opened), progress)


def _read_rows(opened: Callable[[], formats.Image], rows: slice, _: None) -> InputStrip:
    """On a worker. Each task opens the file for itself, so the scheduler never has to."""
    with opened() as image:
        return describe(image)[0].read(rows)


def _create(
    stack: ExitStack, cubes: Mapping[Holds, Path], image: formats.Image, settings: Settings, **options: Any
) -> dict[str, formats.Writer]:
    """A writer for each cube, which `stack` commits."""
    nodata = ... if settings.nodata is image.nodata else settings.nodata
    residual = np.float64 if image.dtype == np.float64 else np.float32
    dtypes = {"values": image.dtype, "residual": residual, "mask": np.uint8}
    return {
        holds: stack.enter_context(
            formats.create(
                path,
                like=image,
                dtype=dtypes[holds],
                nodata=nodata if holds == "values" else None,
                provenance=_provenance(settings, holds),
                holds=holds,
                **options,
            )
        )
        for holds, path in cubes.items()
    }


def _provenance(settings: Settings, holds: str) -> str:
    given = {
        "method": settings.method,
        "rank": settings.rank,
        "max_iter": settings.max_iter,
        "keep": None if settings.keep is None else f"{len(settings.keep)} spectra",
        "nodata": settings.nodata,
        "bad_bands": band_ranges(settings.bad_bands) or None,
        "device": settings.device,
        "memory": settings.memory,
        **settings.options,
    }
    made = {"values": "denoised by", "residual": "residual from", "mask": "values replaced by"}[holds]
    listed = "; ".join(f"{name} {value}" for name, value in given.items() if value is not None)
    return f"{made} clearcube {__version__}: {listed}"
