"""`version`."""

import click

from kubectl_zentune.cli import options
from kubectl_zentune.cli.terminal.output import show, show_data
from kubectl_zentune.model.version import __version__


@click.command("version", short_help="Print the version.")
@options.output_option
def command(output: str | None) -> None:
    """Print the plugin's version.

    \b
    Examples:
      kubectl zentune version
      kubectl zentune version -o json
    """
    if output:
        show_data({"version": __version__}, output)
    else:
        show(f"kubectl zentune {__version__}")
