"""The command that holds the verbs."""

from collections.abc import Sequence
from importlib import import_module

import click

from kubectl_zentune.cli.options import needs_value
from kubectl_zentune.model.version import __version__

VERBS = (
    "tune",
    "profile",
    "watch",
    "export",
    "list",
    "show",
    "logs",
    "report",
    "metrics",
    "clean",
    "version",
    "completion",
)


class Verbs(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(VERBS)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # kubectl lets flags stand before a verb, so `zentune -n team tune job` works too.
        at = self.verb_position(args)
        if at and args[0].startswith("-") and args[0] not in ("-h", "--help", "--version"):
            args = [args[at], *args[:at], *args[at + 1 :]]
        return super().parse_args(ctx, args)

    def verb_position(self, words: Sequence[str]) -> int | None:
        """An option's value is no verb, as in `-n metrics tune job`."""
        for at, word in enumerate(words):
            if word in self.commands and not (
                at and any(needs_value(verb, words[at - 1]) for verb in self.commands.values())
            ):
                return at
        return None


@click.group(
    cls=Verbs,
    commands=[import_module(f"kubectl_zentune.cli.verbs.{verb}").command for verb in VERBS],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, message="kubectl zentune %(version)s")
def zentune() -> None:
    """Make a training job faster: run copies of it with other settings, and keep the best.

    \b
    Examples:
      kubectl zentune profile my-job
      kubectl zentune tune my-job
      kubectl zentune tune my-job --env OMP_NUM_THREADS=1..8 --minimize duration
      kubectl zentune export -f job.yaml --in-place
    """
