"""`clearcube compare`."""

from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import click

from clearcube.cli import options
from clearcube.cli.console import clean_stop
from clearcube.cli.simulate import seed_option

if TYPE_CHECKING:
    from clearcube.compare import Row


@click.command("compare")
@click.argument("scene", type=click.Path(path_type=Path))
@click.option(
    "--methods",
    default="auto,mgmm,ggmm",
    show_default=True,
    metavar="A,B",
    help="auto, mgmm, ggmm, mog; the baselines mnf, savgol; the rivals tdl, kbr, ggmm-epll, bm4d.",
)
@click.option(
    "--cases", metavar="X,Y", help="Cases of `clearcube simulate`.  [default: the mgmm paper's six]"
)
@click.option("--real", is_flag=True, help="Add no noise: show what each method makes of SCENE as it is.")
@click.option("--csv", type=click.Path(path_type=Path), help="Write the table here.")
@click.option(
    "--figure",
    type=click.Path(path_type=Path),
    help="Draw the bands side by side here.  [default: beside the CSV; with --real, SCENE_compare.png]",
)
@click.option("--bands", metavar="I,J", help="The bands to draw, counted from 0.  [default: noisy ones]")
@click.option("--no-normalise", is_flag=True, help="Do not scale each band to [0, 1] before adding noise.")
@seed_option
@options.variable
@options.band_axis
@options.force
@clean_stop()
def compare_command(
    scene: Path,
    methods: str,
    cases: str | None,
    real: bool,
    csv: Path | None,
    figure: Path | None,
    bands: str | None,
    no_normalise: bool,
    seed: int,
    variable: str | None,
    band_axis: int | None,
    force: bool,
) -> None:
    """Add noise to a clean SCENE, run each method, and print every metric and the time.

    A method that fails gets a row that says why, and makes the exit status 1.
    """
    from clearcube import formats
    from clearcube.compare import figures, run, run_real, table
    from clearcube.formats.atomic import staged

    if real and cases:
        raise click.UsageError("--real adds no noise, so it takes no --cases")
    if not all(band.isdecimal() for band in names(bands)):
        raise click.UsageError(f"--bands takes band numbers, such as 10,79; got {bands!r}")
    if figure is None and (csv or real):
        figure = csv.with_suffix(".png") if csv else Path(f"{scene.stem}_compare.png")
    if figure:
        figures.check_name(figure)
    if csv and figure and csv.resolve() == figure.resolve():
        raise click.UsageError("the CSV and the figure need different names")
    shown, started = [int(band) for band in names(bands)], False

    def print_row(row: Row) -> None:
        nonlocal started
        columns = table.REAL_COLUMNS if real else table.METRIC_COLUMNS
        if not started:
            click.echo(table.header(columns))
        click.echo(table.line(row, columns))
        started = True

    with formats.open(scene, variable=variable, band_axis=band_axis) as image, ExitStack() as outputs:
        # Claimed now, so that a name that cannot be written is refused before the long part.
        figure_file, csv_file = (
            outputs.enter_context(staged(path, force, inputs=image.files)) if path else None
            for path in (figure, csv)
        )
        if real:
            found = run_real(image, names(methods), bands=shown, on_row=print_row)
        else:
            chosen = None if cases is None else names(cases)
            found = run(
                image,
                names(methods),
                chosen,
                seed=seed,
                bands=shown,
                normalise=not no_normalise,
                on_row=print_row,
            )
        if csv_file:
            found.save_csv(csv_file)
        if figure_file:
            found.save_figure(figure_file)
    for path in filter(None, (csv, figure)):
        click.echo(f"Wrote {path}", err=True)
    report_failures(found.rows)


def names(text: str | None) -> list[str]:
    """The words of a list with commas."""
    return (text or "").replace(",", " ").split()


def report_failures(rows: list[Row]) -> None:
    """End the command with one line if any method failed."""
    if failures := {row.method: row.error for row in rows if row.error}:
        raise click.ClickException(
            "; ".join(f"{method} failed ({error})" for method, error in failures.items())
        )
