"""Whoever watches a study."""

from kubectl_zentune.model.objective import Objective
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.model.trial import TrialRecord
from kubectl_zentune.study.trials.live import LiveTrial


class Observer:
    """Hears of a study's progress, on the loop's thread. This one ignores it."""

    def trial_changed(self, trial: LiveTrial) -> None:
        """The trial was submitted, waits for a new reason, or started. Samples change it silently."""

    def trial_goes_on(self, trial: LiveTrial, seconds: float) -> None:
        """Now and then, while it runs."""

    def trial_finished(self, record: TrialRecord) -> None: ...

    def objective_chosen(self, objective: Objective) -> None: ...

    def knobs_picked(self, plan: Plan) -> None:
        """The presets have taken in the baseline."""

    def finding(self, text: str) -> None:
        """What a run has shown about the guards, or why another is needed."""

    def history_checked(self, text: str) -> None:
        """What has come of the earlier studies."""

    def progress(self, text: str) -> None:
        """What the rest of the study will cost, or why a trial goes on."""

    def warning(self, text: str) -> None: ...
