"""`clearcube reproduce`."""

from contextlib import ExitStack
from pathlib import Path

import click

from clearcube.cli import options
from clearcube.cli.compare import names, report_failures
from clearcube.cli.console import clean_stop
from clearcube.cli.simulate import seed_option


@click.command("reproduce")
@click.argument("scenes", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--skip", metavar="A,B", help="Methods to leave out, such as bm4d without its extra.")
@click.option(
    "-o",
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    help="A folder for each scene's CSV and figure.",
)
@seed_option
@options.variable
@options.band_axis
@options.force
@clean_stop()
def reproduce_command(
    scenes: tuple[Path, ...],
    skip: str | None,
    output: Path | None,
    seed: int,
    variable: str | None,
    band_axis: int | None,
    force: bool,
) -> None:
    """Rerun the papers' tables on clean SCENES, and print them in Markdown.

    A cube gets Tables 3 and 4 of the mgmm paper: bm4d, tdl, kbr and mgmm under six kinds of noise.
    A picture gets Table 1 of the ggmm paper: mog, ggmm-epll and ggmm under four.
    """
    from clearcube import formats
    from clearcube.compare import Row, papers, run
    from clearcube.formats.atomic import staged

    if unknown := set(names(skip)) - {*papers.CUBE_TABLE.methods, *papers.PHOTO_TABLE.methods}:
        raise click.UsageError(f"--skip names what no table holds: {', '.join(sorted(unknown))}")
    if output and len({scene.stem for scene in scenes}) < len(scenes):
        raise click.UsageError("the scenes need different names, since their outputs are named after them")
    rows: list[Row] = []
    for scene in scenes:
        with formats.open(scene, variable=variable, band_axis=band_axis) as image, ExitStack() as outputs:
            if output:
                output.mkdir(parents=True, exist_ok=True)
                csv, figure = (
                    outputs.enter_context(
                        staged(output / f"{scene.stem}_compare.{kind}", force, inputs=scenes)
                    )
                    for kind in ("csv", "png")
                )
            paper = papers.table_for(image.shape[2])
            found = run(
                image,
                [method for method in paper.methods if method not in names(skip)],
                paper.cases,
                seed=seed,
                on_row=lambda row: click.echo(f"{row.case}: {row.method} {row.error or 'done'}", err=True),
            )
            click.echo(f"{scene.name}, as in {paper.title}\n\n{paper.markdown(found.rows)}\n")
            if output:
                found.save_csv(csv)
                found.save_figure(figure)
        rows += found.rows
    report_failures(rows)
