"""`clearcube simulate`."""

from pathlib import Path

import click

from clearcube import __version__
from clearcube.cli import options
from clearcube.cli.console import clean_stop

INTEGER_SUFFIXES = (".png", ".jpg", ".jpeg")

seed_option = click.option(
    "--seed",
    type=click.IntRange(min=0),
    default=0,
    show_default=True,
    help="The same seed gives the same noise.",
)


@click.command("simulate")
@click.argument("clean", type=click.Path(path_type=Path))
@click.option(
    "-o", "--output", required=True, type=click.Path(path_type=Path), help="The noisy file to write."
)
@click.option("--case", default="mixture", show_default=True, metavar="NAME", help="The noise to add.")
@seed_option
@click.option(
    "--keep-dtype", is_flag=True, help="Round and saturate to the input's type, as PNG and JPEG do."
)
@options.variable
@options.band_axis
@options.force
@clean_stop()
def simulate_command(
    clean: Path,
    output: Path,
    case: str,
    seed: int,
    keep_dtype: bool,
    variable: str | None,
    band_axis: int | None,
    force: bool,
) -> None:
    """Add seeded noise to CLEAN, and write it in floating point, unclipped.

    \b
    Cases:
      iid, noniid, stripes, deadlines, impulse, mixture   the mgmm paper's six
      photo1, photo2, photo3, photo4                      the ggmm paper's four
      heavy, random_impulse                               dense impulses
      photon, quiet, few_photons, correlated              sensor noise
      detectors, two_levels, flat_field                   uneven detectors
      nearest, bilinear, mapped_stripes                   resampled products
    """
    import numpy as np

    from clearcube import formats
    from clearcube.formats.dtypes import to_stored
    from clearcube.inputs.source import Source
    from clearcube.simulate.apply import noisy_strips

    saturated = 0
    provenance = f"clearcube {__version__} simulate, case {case}, seed {seed}"
    with formats.open(clean, variable=variable, band_axis=band_axis) as image:
        source = Source(image)
        dtype = image.dtype if keep_dtype or output.suffix.lower() in INTEGER_SUFFIXES else source.dtype
        with formats.create(
            output, like=image, dtype=dtype, provenance=provenance, overwrite=force
        ) as writer:
            for rows, noisy in noisy_strips(source, case, seed):
                kept = np.isnan(noisy)
                originals = {"stored": source.stored(rows), "untouched": kept} if kept.any() else {}
                block, count = to_stored(noisy, dtype, nodata=image.nodata, valid=writer.valid, **originals)
                writer.write(rows.start, block)
                saturated += count
    click.echo(f"Wrote {output}: case {case}, seed {seed}, {dtype}.")
    if saturated:
        click.echo(f"{saturated} values did not fit {dtype} and were saturated.")
    if writer.dropped:
        click.echo(f"Not carried over: {', '.join(writer.dropped)}.")
