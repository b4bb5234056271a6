"""The `clearcube` command. Each subcommand has a file, and imports the library only when it runs."""

from typing import Any

import click

from clearcube import __version__
from clearcube.cli.compare import compare_command
from clearcube.cli.console import printable
from clearcube.cli.denoise import denoise_command
from clearcube.cli.fit import fit_command
from clearcube.cli.info import info_command
from clearcube.cli.metrics import metrics_command
from clearcube.cli.reproduce import reproduce_command
from clearcube.cli.simulate import simulate_command


class OneLineErrors(click.Group):
    """Shows bad input and unreadable files as one line, with exit status 1."""

    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except (ValueError, OSError) as error:
            raise click.ClickException(printable(str(error))) from error


@click.group(cls=OneLineErrors, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="clearcube")
def main() -> None:
    """Denoise hyperspectral cubes and photos."""


main.add_command(denoise_command)
main.add_command(fit_command)
main.add_command(info_command)
main.add_command(compare_command)
main.add_command(metrics_command)
main.add_command(reproduce_command)
main.add_command(simulate_command)
