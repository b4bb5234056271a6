"""`clearcube info`."""

import json
import math
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from clearcube.cli import options
from clearcube.cli.console import clean_stop, print_facts, printable

FOUND = ("rank", "converged", "findings", "rebuilt_bands", "unchanged_bands", "label_bands", "fill")


@click.command("info")
@click.argument("path", metavar="FILE")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with each band's wavelength and noise.")
@click.option(
    "--noise-table", metavar="PATH", help="Also write each band's noise and signal-to-noise ratio, as CSV."
)
@options.force
@options.reading
@options.memory
def info_command(path: str, as_json: bool, noise_table: str | None, force: bool, **settings: Any) -> None:
    """Print a file's size, bands and no-data value, and the noise found in a sample of it."""
    from clearcube.execution.local import LocalJob
    from clearcube.files.clashes import refuse_clashes
    from clearcube.files.reading import SceneFiles
    from clearcube.formats.atomic import staged
    from clearcube.results.fitted import Fitted, labels
    from clearcube.results.model import steps_for
    from clearcube.results.noise_table import as_csv

    variable, band_axis, mask = map(settings.pop, ("variable", "band_axis", "mask"))
    refuse_clashes({path: {"noise_table": noise_table}}, also_read=[mask])
    with ExitStack() as stack:
        stack.enter_context(clean_stop())
        files = SceneFiles((Path(path),), variable, band_axis, mask, settings["nodata"])
        image, scene = stack.enter_context(files.opened())
        table = noise_table and stack.enter_context(staged(noise_table, force))
        steps = steps_for(scene, **{name: value for name, value in settings.items() if value is not None})
        if not as_json:
            click.echo(printable(path))
            print_facts(_facts(image))
        fitted = Fitted(plans=steps.fit_sample(LocalJob(scene, steps)), **labels(scene))
        if table:
            table.write_text(as_csv(fitted), encoding="utf-8")
        if as_json:
            click.echo(json.dumps(_record(image, fitted), allow_nan=False))
        else:
            print_facts(fitted.facts())


def _facts(image: Any) -> dict[str, str]:
    from clearcube.inputs.wavelengths import unit_symbol
    from clearcube.results.fitted import band_ranges, size_in_words

    facts = {"format": image.format, "size": f"{size_in_words(image.shape)}, {image.dtype}"}
    if image.wavelengths is not None:
        units = unit_symbol(image.wavelength_units) or "(no unit given)"
        facts["wavelengths"] = f"{min(image.wavelengths):g} to {max(image.wavelengths):g} {units}"
    facts["no-data"] = "none declared" if image.nodata is None else f"{image.nodata:.10g}"
    if image.bad_bands:
        facts["bands marked bad"] = band_ranges(image.bad_bands)
    if image.notes:
        facts["note"] = "; ".join(image.notes)
    return facts


def _record(image: Any, fitted: Any) -> dict[str, Any]:
    return {
        "path": str(image.path),
        "format": image.format,
        "shape": image.shape,
        **dict(zip(("rows", "cols", "bands"), image.shape, strict=True)),
        "dtype": str(image.dtype),
        "nodata": _number(image.nodata),
        "wavelengths": _numbers(image.wavelengths),
        "fwhm": _numbers(image.fwhm),
        "wavelength_units": image.wavelength_units,
        "bad_bands": image.bad_bands,
        "notes": image.notes,
        "noise": _numbers(fitted.noise),
        **{name: getattr(fitted, name) for name in FOUND},
    }


def _number(value: float | None) -> float | str | None:
    """JSON has no NaN or infinity, so those are given as text."""
    return value if value is None or math.isfinite(value) else str(value)


def _numbers(array: Any) -> list[float | str | None] | None:
    return None if array is None else [_number(value) for value in array.tolist()]
