"""Options that several commands share, as decorators."""

import logging
from collections.abc import Callable
from functools import reduce
from typing import Any

import click

from clearcube.methods import NAMES

COUNT = click.IntRange(min=1)

force = click.option("--force", is_flag=True, help="Overwrite outputs that exist.")
variable = click.option("--variable", metavar="NAME", help="Which array to read, if the file holds several.")
band_axis = click.option(
    "--band-axis",
    type=click.IntRange(-3, 2),
    metavar="AXIS",
    help="Which axis of the stored array holds the bands (0, 1 or 2), if the file does not say.",
)
memory = click.option(
    "--memory",
    metavar="SIZE",
    help="Working memory, such as 512MB or 4GB.  [default: 1GB, or a quarter of a GPU's]",
)


def _group(*decorators: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda command: reduce(lambda inner, decorate: decorate(inner), reversed(decorators), command)


def _level_or_path(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def listing(name: str, text: str) -> Callable[[Any], Any]:
    """A list with commas. Given several times, the lists join."""
    return click.option(
        name, metavar="LIST", multiple=True, callback=lambda _c, _o, lists: ",".join(lists) or None, help=text
    )


def one_file(name: str, metavar: str, text: str) -> Callable[[Any], Any]:
    """Given twice, it is refused, where click would drop the first in silence."""

    def only(_context: click.Context, _option: click.Parameter, paths: tuple[str, ...]) -> str | None:
        if len(paths) > 1:
            raise click.BadParameter("it takes one file; put everything in it")
        return next(iter(paths), None)

    return click.option(name, metavar=metavar, multiple=True, callback=only, help=text)


def _quiet_dask(_context: click.Context, _option: click.Parameter, address: str | None) -> str | None:
    if address is not None:
        # Dask logs tracebacks of the failures that are reported in one line.
        logging.disable(logging.ERROR)
    return address


reading = _group(
    variable,
    band_axis,
    click.option(
        "--nodata", type=float, metavar="VALUE", help="The value that means missing, in place of the file's."
    ),
    one_file("--mask", "FILE", "An image that is not zero where values are missing."),
    listing("--bad-bands", "Bands to pass through, such as 0-3,107,1350-1450nm."),
)
fitting = _group(
    click.option(
        "--noise",
        metavar="FILE",
        type=_level_or_path,
        help="Known noise: a level, a table, or a dark or white frame.",
    ),
    click.option("--method", type=click.Choice(NAMES), default="auto", show_default=True),
    click.option(
        "--rank", type=COUNT, metavar="N", help="Spectral components.  [default: found from the data]"
    ),
    click.option("--max-iter", type=COUNT, metavar="N", help="A limit on the iterations of the fit."),
    click.option("--components", type=COUNT, metavar="N", help="mgmm, ggmm, mog: the most noise components."),
    click.option("--prior-strength", type=float, metavar="X", help="mgmm: the weight of uncorrelated noise."),
    click.option(
        "--solver", type=click.Choice(["irls", "almf"]), help="ggmm, mog: how the factors are solved."
    ),
    click.option("--per-band/--no-per-band", default=None, help="ggmm, mog: a noise level for each band."),
)
running = _group(
    memory,
    click.option("--device", type=click.Choice(["cpu", "cuda"]), help="Where to compute.  [default: cpu]"),
    click.option("--scheduler", metavar="ADDRESS", callback=_quiet_dask, help="Run on this Dask cluster."),
)
