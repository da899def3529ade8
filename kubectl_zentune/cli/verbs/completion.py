"""`completion`: the script that kubectl calls for completions. pip installs one, but krew cannot."""

import click

HIDDEN_VERB = "__complete"


@click.command("completion", short_help="Print the shell completion script.")
def command() -> None:
    """Print the kubectl_complete-zentune script. Put it on PATH, with kubectl's own completion turned on.

    \b
    Examples:
      kubectl zentune completion > ~/.krew/bin/kubectl_complete-zentune
      chmod +x ~/.krew/bin/kubectl_complete-zentune
    """
    click.echo(f'#!/bin/sh\nexec kubectl-zentune {HIDDEN_VERB} "$@"')
