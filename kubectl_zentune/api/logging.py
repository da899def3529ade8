"""Progress for scripts, on the logger that ZenithTune's scripts configure."""

import logging

from kubectl_zentune.model.masking import printable
from kubectl_zentune.model.trial import TrialRecord
from kubectl_zentune.study.trials.live import LiveTrial
from kubectl_zentune.study.trials.observer import Observer
from kubectl_zentune.watch.status import Listener

logger = logging.getLogger("zenith-tune")


def _hide_credentials(record: logging.LogRecord) -> bool:
    record.msg, record.args = printable(record.getMessage()), ()
    return True


logger.addFilter(_hide_credentials)


def show_progress_by_default() -> None:
    """A script that set up no logging still sees its trials, and one that did is left alone."""
    if not logger.hasHandlers():
        logger.addHandler(logging.StreamHandler())
        logger.setLevel(logger.level or logging.INFO)


class LoggingObserver(Observer):
    def trial_changed(self, trial: LiveTrial) -> None:
        if trial.waiting:
            logger.info("Trial %d waits: %s", trial.record.number, trial.waiting.message)

    def trial_finished(self, record: TrialRecord) -> None:
        if record.state == "complete":
            logger.info("Trial %d gave %s with %s", record.number, record.value, record.params)
        else:
            logger.warning("Trial %d %s (%s): %s", record.number, record.state, record.reason, record.message)

    def warning(self, text: str) -> None:
        logger.warning("%s", text)


class LoggingListener(Listener):
    def event(self, word: str, job: str, text: str) -> None:
        level = logging.WARNING if word in ("warning", "skipped", "failed") else logging.INFO
        logger.log(level, "%s: %s", f"{word} {job}".strip(), text)
