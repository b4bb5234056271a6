"""File to file: open, denoise strip by strip, and write atomically."""

from contextlib import ExitStack, closing
from functools import reduce
from pathlib import Path
from typing import Any

from clearcube.engine.arrays import Progress
from clearcube.engine.threads import add
from clearcube.files.clashes import refuse_clashes
from clearcube.files.outputs import Outputs
from clearcube.files.reading import SceneFiles
from clearcube.files.sink import Sink
from clearcube.formats.atomic import staged
from clearcube.formats.checks import writing
from clearcube.formats.request import Holds
from clearcube.report.evidence import Observer
from clearcube.report.page import render
from clearcube.results.fitted import Fitted, labels
from clearcube.results.model import steps_for
from clearcube.results.summary import Summary
from clearcube.results.verdict import Lattice, judge


def denoise_file(
    path: str | Path,
    output: str | Path,
    *,
    residual: str | Path | None = None,
    replaced: str | Path | None = None,
    uncertainty: str | Path | None = None,
    factors: str | Path | None = None,
    report: str | Path | None = None,
    overwrite: bool = False,
    variable: str | None = None,
    band_axis: int | None = None,
    mask: Any = None,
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
    uncertainty
        A file for the standard deviation of each value's error; NaN where a value was not denoised.
    factors
        A file for the denoised component images, in units of the noise.
    report
        An HTML page for judging the result.
    overwrite
        Whether outputs may replace files that exist. They never replace the input.
    variable, band_axis
        As in `clearcube.open`.
    scheduler
        The address of a Dask scheduler whose workers see the same files. The outputs must be Zarr.
    mask, progress, **options
        As in `clearcube.denoise`: `method`, `model`, `noise`, `keep`, `memory` and the rest.
    """
    roles = {"output": output, "residual": residual, "replaced": replaced, "uncertainty": uncertainty}
    also_read = [mask, *map(options.get, ("keep", "noise", "model"))]
    refuse_clashes({path: roles | {"factors": factors, "report": report}}, also_read)
    named: dict[Holds, Any] = {
        "values": output,
        "residual": residual,
        "mask": replaced,
        "uncertainty": uncertainty,
    }
    extras = ("uncertainty",) * (uncertainty is not None) + ("components",) * (factors is not None)
    files = SceneFiles((Path(path),), variable, band_axis, mask, options.get("nodata"))
    with ExitStack() as stack:
        image, scene = stack.enter_context(files.opened())
        steps = steps_for(scene, extras=extras, **options)
        outputs = Outputs(image, steps, overwrite, on_cluster=scheduler is not None)
        page = None if report is None else stack.enter_context(staged(report, overwrite, inputs=image.files))
        writers = {
            holds: stack.enter_context(outputs.create(holds, Path(name)))
            for holds, name in named.items()
            if name is not None
        }
        if factors is not None:
            outputs.check_factors(Path(factors))
        job = stack.enter_context(files.job(scene, steps, scheduler, progress))
        fitted = Fitted(plans=job.fit(), **labels(scene))
        if factors is not None:
            writers["factors"] = stack.enter_context(outputs.create("factors", Path(factors), fitted.rank))
        lattice = Lattice.over(scene.shape)
        observer = None if report is None else Observer.of(fitted, scene.shape)
        reachable: dict[str, Any] = {
            holds: writer if scheduler is None else writer.remote() for holds, writer in writers.items()
        }
        sink = Sink(reachable, steps.settings.nodata, lattice, observer)
        with closing(job.run(fitted.plans, sink.encode, sink.write)) as tallies:
            tally = reduce(add, tallies)
        summary = Summary(
            plans=fitted.plans,
            **labels(scene),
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
