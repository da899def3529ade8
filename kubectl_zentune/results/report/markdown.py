"""A short report, for a pull request or a chat."""

import re
import textwrap

from kubectl_zentune.model.masking import printable
from kubectl_zentune.results.profile import describe_job, describe_profile, profile_headline
from kubectl_zentune.results.result import StudyResult

_LINE_LETTERS = 300


def render_markdown(findings: StudyResult) -> str:
    of_profile = _text(profile_headline(findings))
    lines = [f"## Tuning {_text(findings.original.name)}", "", f"**{of_profile or findings.headline()}**", ""]
    if findings.verdict.note and not of_profile:
        lines += [_text(findings.verdict.note), ""]
    lines += [f"- {label}: {_text(text)}" for label, text in findings.key_figures().items()]
    lines += [f"- Check: {_text(caution.text)}" for caution in findings.cautions()]
    lines.append(f"- Study: {_text(findings.name)}")
    diff = printable(findings.diff())
    if diff:
        longest_run = max((len(run) for run in re.findall("`+", diff)), default=0)
        fence = "`" * max(3, longest_run + 1)
        lines += ["", f"{fence}diff", diff, fence]
    job = describe_job(findings) | describe_profile(findings)
    lines += ["", "The job as it is:", ""]
    lines += [f"- {label}: {_text(textwrap.shorten(text, _LINE_LETTERS))}" for label, text in job.items()]
    return "\n".join(lines)


def _text(text: str) -> str:
    """Escaped, so that no name becomes a link or a tag. An underscore inside a word means nothing."""
    return re.sub(r"[\\`*\[\]<>&|~]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(printable(text).split()))
