"""`clearcube metrics`."""

import json
import math
from pathlib import Path

import click

from clearcube.cli import options


@click.command("metrics")
@click.argument("reference", type=click.Path(path_type=Path))
@click.argument("estimate", type=click.Path(path_type=Path))
@click.option("--peak", type=float, help="Full scale, for PSNR, SSIM and FSIM.  [default: the reference's]")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with null for what is not finite.")
@options.variable
@click.option("--estimate-variable", metavar="NAME", help="Which array to read from ESTIMATE, if it differs.")
@options.band_axis
def metrics_command(
    reference: Path,
    estimate: Path,
    peak: float | None,
    as_json: bool,
    variable: str | None,
    estimate_variable: str | None,
    band_axis: int | None,
) -> None:
    """Score ESTIMATE against a clean REFERENCE: MPSNR, MSSIM, SAM, ERGAS, FSIM and RSE.

    --variable and --band-axis apply to REFERENCE, and to ESTIMATE too if it has the same suffix.
    """
    from clearcube import formats
    from clearcube.metrics import DECIMALS, scores

    shared = (variable, band_axis) if estimate.suffix == reference.suffix else (None, None)
    with (
        formats.open(reference, variable=variable, band_axis=band_axis) as clean,
        formats.open(estimate, variable=estimate_variable or shared[0], band_axis=shared[1]) as other,
    ):
        found = scores(clean, other, peak=peak)
    if as_json:
        click.echo(
            json.dumps({name: value if math.isfinite(value) else None for name, value in found.items()})
        )
        return
    units = {"mpsnr": " dB", "sam": " degrees"}
    for name, value in found.items():
        click.echo(f"{name.upper():6} {value:.{DECIMALS[name]}f}{units.get(name, '')}")
