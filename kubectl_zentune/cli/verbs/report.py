"""`report`: a study as a page to show others."""

from pathlib import Path

import click

from kubectl_zentune.cli import options
from kubectl_zentune.cli.terminal.output import show, show_data
from kubectl_zentune.storage.folders import find_study, state_folder


@click.command("report", short_help="Write a study's report.")
@click.argument("study", required=False)
@click.option(
    "--file", type=options.file_path, metavar="PATH", help="Default: report.html in the study's folder."
)
@click.option(
    "-o",
    "--output",
    type=click.Choice(["markdown", "json", "yaml"]),
    help="markdown is a short report; json and yaml are the result and the page's path.",
)
@options.output_dir_option
def command(study: str | None, file: Path | None, output: str | None, output_dir: str | None) -> None:
    """Write one HTML file that works offline, and print its path. STUDY defaults to the newest.

    \b
    Examples:
      kubectl zentune report
      kubectl zentune report job-training-3f9a2 --file report.html
      kubectl zentune report -o markdown
    """
    from kubectl_zentune.results.report.markdown import render_markdown
    from kubectl_zentune.results.report.page import render_page, write_report
    from kubectl_zentune.results.result import StudyResult

    findings = StudyResult.read(find_study(state_folder(output_dir), study))
    text = render_markdown(findings) + "\n" if output == "markdown" else render_page(findings)
    if file == options.STDIN or (output == "markdown" and file is None):
        return show(text.rstrip())
    path = write_report(findings, text, file)
    if output in ("json", "yaml"):
        return show_data(findings.document() | {"file": str(path.absolute())}, output)
    return show(str(path))
