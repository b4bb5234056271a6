"""`clearcube fit`."""

import time
from typing import Any

import click

from clearcube.cli import options
from clearcube.cli.console import clean_stop, print_facts, printable, progress_bar
from clearcube.cli.destinations import without_sidecars


@click.command("fit")
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True)
@click.option("-o", "--output", metavar="MODEL", required=True, help="The model file to write.")
@options.force
@options.reading
@options.fitting
@options.running
def fit_command(inputs: tuple[str, ...], output: str, force: bool, **settings: Any) -> None:
    """Fit one model to all the INPUTs, for `clearcube denoise --model`.

    \b
      clearcube fit flight/*.tif -o sensor.npz
      clearcube denoise flight/*.tif -o clean/ --model sensor.npz
    """
    from clearcube.files.fit import fit_files

    given = {name: value for name, value in settings.items() if value is not None}
    started, paths = time.perf_counter(), without_sidecars(inputs)
    with clean_stop(), progress_bar("Fitting") as progress:
        model = fit_files(paths, output, overwrite=force, progress=progress, **given)
    source = paths[0] if len(paths) == 1 else f"{len(paths)} files"
    click.echo(printable(f"{source} -> {output} in {time.perf_counter() - started:.1f} s"))
    print_facts(model.facts())
