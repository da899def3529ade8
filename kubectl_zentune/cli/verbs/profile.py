"""`profile`: its options. It is `tune` with the baseline alone."""

from typing import Any

import click

from kubectl_zentune.cli import options
from kubectl_zentune.cli.verbs import tune


@click.command("profile", cls=options.KubectlCommand, short_help="Say how fast a job is, and why.")
@click.argument("target", metavar="[[KIND/]NAME]", required=False)
@tune.file_option
@options.program_option
@tune.config_option
@tune.backend_option
@tune.setting_options(*tune.TRIAL_OPTIONS)
@tune.study_option
@options.output_dir_option
@tune.keep_trials_option
@tune.dry_run_option
@options.output_option
@options.connection_options
def command(**given: Any) -> None:
    """Run one short copy of a job, and say how fast it is and what holds it back.

    It also says how long a whole run takes, how much memory is spare, and what tune would try. The job itself
    is never changed. `tune --resume` goes on with the study.

    \b
    Examples:
      kubectl zentune profile llama-sft
      kubectl zentune profile -f job.yaml -o json
    """
    from kubectl_zentune.cli.tune_run import TuneOptions, run

    run(TuneOptions(**given, resume=None, knobs=(), objective={}, hooks=None, baseline_only=True))
