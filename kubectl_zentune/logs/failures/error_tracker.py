"""Follow a log's errors, and whether training went on after them."""

import re
from enum import IntEnum

from kubectl_zentune.logs.counters.line_forms import Form, line_form
from kubectl_zentune.logs.failures import patterns
from kubectl_zentune.logs.metrics.fields import find_all
from kubectl_zentune.logs.template import Template, without_digits
from kubectl_zentune.model.events import Failure, Reason
from kubectl_zentune.model.metric import meaning_of

_QUIET_LINES = 200  # this many ordinary lines after an error show that the program lived on
_LAST_REDRAWS = 2  # a dying program still closes its progress bars
_LOOKED_AT = 2000  # characters of a line

_PREFIX = re.compile(
    r"^(?:\[(?:rank|default)\d+\]: ?|\[\d+,\d+\]<std\w+>:|\([\w.]+ pid=\d+[^)]*\) "
    r"|E\d+ [\d:.]+ \d+ \S+/agent/server/api\.py:\d+\] )+"
)
_BAR = re.compile(r"^.*\d \[\d[\d:]+[<,][^\]]*\]")
_TRACEBACK = re.compile(r"Traceback \(most recent call last\)")
_BARRIER = "Error waiting on exit barrier"  # torchrun's workers have succeeded, and another node left first
_HARMLESS_NEXT = re.compile(rf"Exception (?:ignored|in thread)|--- Logging error|Error in atexit|{_BARRIER}")
_TOP_FRAME = re.compile(r"in (?:<module>|_run_module_as_main)$")
_EXCEPTION = re.compile(r"(?:[A-Za-z_][\w.]*\.)?[A-Z_]\w*(?::|$)|[a-z_][\w.]*\.\w+:")
_LAUNCHER = re.compile(r"ChildFailedError|failed \(exitcode|exits with return code|CalledProcessError")
_WARNING = re.compile(r"Warning\b|\bWARNING\b(?!:torch)|\b(?:INFO|DEBUG)\b|^\++ ")
_GOES_ON = re.compile(
    r"\b(?:retry(?:ing)?|continuing|falling back|skipping|ignoring|recover(?:ed|ing))\b",
    re.IGNORECASE,
)
# What programs and their launchers print on the way down. It has numbers, but is not training.
_SHUTDOWN = re.compile(
    r"^\s|^wandb:|^frame #|^\++ |^\[?[EWF]\d{3,4} |NCCL|elastic|[Ee]rror|ERROR|Warning|[Ss]ignal"
    r"|\b(?i:exit\w*|pid|rc|status)\b"
)


class _Severity(IntEnum):
    WARNING = 0
    LAUNCHER = 1  # it only reports that a child died
    PEER = 2  # often the result of another process's death
    CRASH = 3
    KILLED = 4  # launchers also kill the survivors of another fault
    NAMED = 5


def _severity(reason: Reason, line: str) -> _Severity:
    if reason == "nccl":
        return _Severity.PEER
    if reason == "crashed":
        return _Severity.LAUNCHER if _LAUNCHER.search(line) else _Severity.CRASH
    return _Severity.KILLED if reason == "oom-cpu" and "kill" in line.lower() else _Severity.NAMED


def may_report_failure(template: str) -> bool:
    """Whether a line of this template could name a cause or a resume."""
    text = template[:_LOOKED_AT]
    signs = (patterns.DIGITS_MATTER, patterns.RESUMED, _TRACEBACK, _HARMLESS_NEXT, _LAUNCHER)
    return bool(patterns.cause_of(text)) or any(each.search(text) for each in signs)


class ErrorTracker:
    """Needs each line for which `may_report_failure` holds, and all while `needs_every_line`."""

    def __init__(self) -> None:
        self.needs_every_line = False
        self.is_fatal = False
        self.resumed: str | None = None
        self._recent: tuple[_Severity, Failure] | None = None  # since training last went on
        self._earlier: tuple[_Severity, Failure] | None = None
        self._frames: int | None = None  # lines into a traceback
        self._harmless = False
        self._uncaught = False
        self._quiet_lines = self._redraws = 0

    @property
    def failure(self) -> Failure | None:
        """The cause of the last error. If that only follows from another rank's death, an earlier one."""
        if self._recent and self._earlier and self._recent[0] < min(self._earlier[0], _Severity.CRASH):
            return self._earlier[1]
        found = self._recent or self._earlier
        return found[1] if found else None

    def see(self, line: str, has_objective: bool = False) -> None:
        whole = line[:_LOOKED_AT]
        text = _PREFIX.sub("", _BAR.sub("", whole))  # an error may be glued to a progress bar
        if self.resumed is None and patterns.is_resume(text):
            self.resumed = patterns.shortened(text)
        if _BARRIER in text:
            self._recover()
        if _HARMLESS_NEXT.search(text):
            self._harmless = True
        elif _TRACEBACK.search(text):
            self._frames = 0
        elif self._frames is not None and text.startswith((" ", "│", "╰")):
            self._uncaught |= self._frames == 0 and not self._harmless and bool(_TOP_FRAME.search(text))
            self._frames += 1
        elif text:
            self._see_message(text, has_objective)
        elif _BAR.match(whole):
            self._redraws += 1
            if self._redraws > _LAST_REDRAWS:
                self._recover()
        self.needs_every_line = self.is_fatal or self._harmless or self._frames is not None

    def _see_message(self, text: str, has_objective: bool) -> None:
        ends_traceback = self._frames is not None and bool(_EXCEPTION.match(text))
        is_crash = ends_traceback or bool(_LAUNCHER.search(text))
        reason = patterns.cause_of(text) or ("crashed" if is_crash else None)
        if reason:
            only_warns = self._harmless or (not is_crash and (_WARNING.search(text) or _GOES_ON.search(text)))
            self._note(_Severity.WARNING if only_warns else _severity(reason, text), reason, text)
        elif self._is_training(text, has_objective):
            self._recover()
        if ends_traceback:
            self._frames = None
        if self._frames is None:
            self._harmless = False

    def _note(self, severity: _Severity, reason: Reason, text: str) -> None:
        # Of chained exceptions the last is the one that ended the program.
        if not self._recent or severity > self._recent[0] or severity == self._recent[0] == _Severity.CRASH:
            self._recent = (severity, patterns.failure(reason, text))
        if severity > _Severity.WARNING:
            self.is_fatal = True
            self._quiet_lines = self._redraws = 0
            self._uncaught |= severity in (_Severity.LAUNCHER, _Severity.KILLED)

    def _is_training(self, text: str, has_objective: bool) -> bool:
        if _SHUTDOWN.search(text) and not has_objective:
            return False
        self._quiet_lines += 1
        if self._quiet_lines > _QUIET_LINES or (_GOES_ON.search(text) and not self._uncaught):
            return True
        template = Template(without_digits(text.encode()))
        form = line_form(template)
        has_step = form.has_loss or any(each.form >= Form.COUNT for each in form.counters)
        kinds = {meaning_of(field.name).kind for field in find_all(template)}
        if self._recent and self._recent[0] > _Severity.CRASH and self._recent[1].reason.startswith("oom"):
            # Such an error may go on for many lines, with tables of who used how much.
            return has_objective or has_step or bool(kinds & {"rate", "step-time"})
        # A script may print its run time after a crash, which must not become the fastest run.
        if kinds and self._uncaught:
            return kinds != {"run-time"} and not text.startswith("wandb:")
        return has_objective or has_step or bool(kinds)

    def _recover(self) -> None:
        if self._recent and (self._recent[0] > _Severity.WARNING or not self._earlier):
            self._earlier = self._recent
        self._recent = self._frames = None
        self.is_fatal = self._uncaught = self._harmless = False
        self._quiet_lines = self._redraws = 0
