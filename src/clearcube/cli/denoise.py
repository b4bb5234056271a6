"""`clearcube denoise`."""

import json
import time
from typing import Any

import click

from clearcube.cli import options
from clearcube.cli.console import clean_stop, print_facts, printable, progress_bar
from clearcube.cli.destinations import destinations

OUTPUTS = ("output", "report", "residual", "replaced", "uncertainty", "factors")
ALSO_READ = ("keep", "mask", "noise", "model")


@click.command("denoise")
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True)
@click.option("-o", "--output", metavar="PATH", required=True, help="The file to write, or a folder.")
@click.option("--report", metavar="PATH", help="Also write an HTML page for judging the result.")
@click.option("--residual", metavar="PATH", help="Also write what was removed: input minus output.")
@click.option("--replaced", metavar="PATH", help="Also write the mask of values replaced as faults.")
@click.option("--uncertainty", metavar="PATH", help="Also write each value's error, as a standard deviation.")
@click.option("--factors", metavar="PATH", help="Also write the component images, in units of the noise.")
@click.option(
    "--json", "as_json", is_flag=True, help="Print each summary, with its verdict, as a line of JSON."
)
@options.force
@options.reading
@options.one_file("--keep", "CSV", "Spectra whose signal must pass whole.")
@options.listing("--steps", "Any of repair,destripe,denoise.  [default: all]")
@click.option(
    "--strength", type=click.FloatRange(0, 1), metavar="X", help="The share of the random noise to remove."
)
@click.option("--model", metavar="MODEL", help="Apply what `clearcube fit` wrote, in place of a fit.")
@options.fitting
@options.running
def denoise_command(inputs: tuple[str, ...], force: bool, as_json: bool, **settings: Any) -> None:
    """Denoise each INPUT into the same kind of file, with only the noise changed.

    The suffix of the output may name another format. With several inputs, every output option names a
    folder; a file that fails does not stop the rest, and makes the exit status 1.

    \b
      clearcube denoise scene.hdr -o clean.hdr --report clean.html
      clearcube denoise flight/*.tif -o clean/
    """
    given = {name: value for name, value in settings.items() if value is not None}
    named = {role: given.pop(role) for role in OUTPUTS if role in given}
    with clean_stop():
        jobs = destinations(
            inputs, named, ".zarr" if "scheduler" in given else None, map(given.get, ALSO_READ)
        )
        if "model" in given:
            from clearcube.results.model import load_model

            given["model"] = load_model(given["model"])
        failures = 0
        for path, outputs in jobs.items():
            try:
                _denoise_one(path, outputs, as_json, overwrite=force, **given)
            except Exception as error:
                failures += 1
                cause = str(error) if isinstance(error, ValueError | OSError) else repr(error)
                where = "" if len(jobs) == 1 or path in cause else f"{path}: "
                click.echo(printable(f"Error: {where}{cause}"), err=True)
    if failures and len(jobs) > 1:
        click.echo(f"{failures} of {len(jobs)} files failed.", err=True)
    if failures:
        raise SystemExit(1)


def _denoise_one(path: str, outputs: dict[str, Any], as_json: bool, **settings: Any) -> None:
    from clearcube.files.denoise import denoise_file

    started = time.perf_counter()
    with progress_bar(path) as progress:
        summary = denoise_file(path, **outputs, **settings, progress=progress)
    if as_json:
        names = {role: str(name) for role, name in {"input": path, **outputs}.items()}
        click.echo(json.dumps(names | summary.record(), allow_nan=False))
        return
    click.echo(printable(f"{path} -> {outputs['output']} in {time.perf_counter() - started:.1f} s"))
    print_facts(summary.facts() | {role: str(name) for role, name in outputs.items() if role != "output"})
