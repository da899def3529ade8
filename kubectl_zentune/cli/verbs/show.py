"""`show`: one study's trials and verdict."""

import click

from kubectl_zentune.cli import options
from kubectl_zentune.cli.terminal import trial_table
from kubectl_zentune.cli.terminal.output import show, show_data, wrap
from kubectl_zentune.storage.folders import find_study, state_folder


@click.command("show", short_help="Show a study's trials and verdict.")
@click.argument("study", required=False)
@options.output_dir_option
@options.output_option
def command(study: str | None, output_dir: str | None, output: str | None) -> None:
    """Show a study's trials and verdict. STUDY defaults to the newest.

    \b
    Examples:
      kubectl zentune show
      kubectl zentune show job-training-3f9a2 -o json
    """
    from kubectl_zentune.cli.terminal.plan import describe_objective
    from kubectl_zentune.cli.terminal.summary import show_summary
    from kubectl_zentune.config.knobs import format_knob
    from kubectl_zentune.results.result import StudyResult

    findings = StudyResult.read(find_study(state_folder(output_dir), study))
    if output:
        return show_data(findings.document(), output)
    plan = findings.facts.plan
    show(f"Study      {findings.name} ({findings.status})")
    show(wrap("\n".join(map(format_knob, plan.knobs)) or "those that job_converter suggests", "Knobs      "))
    show(wrap(describe_objective(plan.objective) if plan.objective else "not chosen yet", "Objective  "))
    rows = (trial_table.stored_row(findings.facts.plan, trial) for trial in findings.trials)
    show("\n".join(["", trial_table.HEADER, *rows]))
    return show_summary(findings)
