"""A stored study as its readers need it: the terminal, the JSON result, the report and `export`."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from kubectl_zentune.documents.diff import file_diff, spec_diff
from kubectl_zentune.knobs.kinds import KNOB_KINDS
from kubectl_zentune.measurement.findings import profile_of
from kubectl_zentune.model.expressions import identifier
from kubectl_zentune.model.knob import Setting, settings_for
from kubectl_zentune.model.masking import masked, secrets_in
from kubectl_zentune.model.objective import Objective
from kubectl_zentune.model.profile import Inspection, Profile
from kubectl_zentune.model.result import Caution, GuardResult, Quality, Verdict
from kubectl_zentune.model.training import SameTraining
from kubectl_zentune.model.trial import TrialRecord
from kubectl_zentune.model.units import counted, format_duration, format_metric, format_number
from kubectl_zentune.planning import cost
from kubectl_zentune.planning.advice import plan_warnings
from kubectl_zentune.planning.patches import needed_patches, patched
from kubectl_zentune.planning.remedies import with_remedies
from kubectl_zentune.pods.config_maps import BARE_FILE, edits_between
from kubectl_zentune.results import saving
from kubectl_zentune.results.code_changes import CodeChange, code_changes, with_code
from kubectl_zentune.results.held_writes import held_in, on_held_writes
from kubectl_zentune.results.owners_places import in_owners_places
from kubectl_zentune.storage.folders import CONVERTED_FILE, DATABASE, MANIFEST_FILE, trial_folder
from kubectl_zentune.storage.listing import status_of
from kubectl_zentune.storage.record import StudyRecord
from kubectl_zentune.storage.store import StudyStore
from kubectl_zentune.study.guards.wording import at_step, lacks_guard, suggestion
from kubectl_zentune.study.phases import budget_ended_search, searched
from kubectl_zentune.study.ranking import Ranking
from kubectl_zentune.study.verdict import verdict_so_far
from kubectl_zentune.workloads.base import Workload

RESULT_VERSION = 1


@dataclass(frozen=True)
class StudyResult:
    name: str
    folder: Path
    facts: StudyRecord
    history: list[TrialRecord]

    @classmethod
    def of(cls, store: StudyStore) -> StudyResult:
        return cls(store.name, store.folder, store.facts, store.history)

    @classmethod
    def read(cls, folder: Path) -> StudyResult:
        with closing(StudyStore.open(folder / DATABASE)) as store:
            return cls.of(store)

    @cached_property
    def runs(self) -> Ranking:
        return Ranking(self.facts.plan, self.history)

    @property
    def trials(self) -> list[TrialRecord]:
        return self.runs.judged

    @cached_property
    def verdict(self) -> Verdict:
        return self.facts.verdict or verdict_so_far(self.runs)

    @cached_property
    def profile(self) -> Profile | None:
        profile, inspection = profile_of(self.trials), self.facts.inspection or Inspection()
        findings = profile.findings if profile else []
        remedied = [with_remedies(each, self.facts.plan, inspection) for each in findings]
        return profile and replace(profile, findings=remedied)

    @property
    def status(self) -> str:
        so_far = self.facts.verdict_so_far
        is_profile = bool(so_far and so_far.baseline) and not any(trial.params for trial in self.history)
        return status_of(self.folder, has_verdict=bool(self.facts.verdict), is_profile=is_profile)

    @property
    def trial_seconds(self) -> float:
        return self.runs.spent

    @cached_property
    def original(self) -> Workload:
        return self.facts.source.workload().clone()

    @property
    def _winner(self) -> TrialRecord | None:
        params = self.verdict.params
        measured = (t for t in self.trials if t.is_candidate and t.is_ranked)
        return next((trial for trial in measured if params and trial.params == params), None)

    def tuned(self) -> Workload:
        """The source with the winner's values; the source itself where nothing won."""
        return with_code(self.tuned_but_for_code(), self.code_changes, self.facts.plan.program)[0]

    def tuned_but_for_code(self) -> Workload:
        winner = self._winner
        tuned = self.with_room_for_winner(self.original).with_settings(self.settings, self.facts.plan.program)
        if self.facts.plan.open_ended and winner:
            job = self._stored_job(winner, CONVERTED_FILE)
            if job is None:
                return self.original  # another tool ran that trial, and kept no manifest
            metadata = job.metadata | {"name": self.original.name}
            return tuned.with_manifest(job.manifest | {"metadata": metadata})
        return tuned

    @cached_property
    def settings(self) -> list[Setting]:
        return self.settings_in(self.original)

    def settings_in(self, job: Workload) -> list[Setting]:
        plan, seen = self.facts.plan, self.facts.inspection
        settings = settings_for(plan.knobs, self.verdict.params)
        if plan.presets and seen:  # a default that stays need not be spelled out
            present = settings_for(plan.knobs, plan.present)
            kept = [each for each in present if KNOB_KINDS[each.kind].seen(seen, each.target) == each.text]
            settings = [each for each in settings if each not in kept]
        return settings and in_owners_places(job, settings, seen, plan.program)

    @property
    def scripts(self) -> set[str]:
        """The base names of the user's Python files that the baseline showed."""
        seen = self.facts.inspection or Inspection()
        files = [seen.program, *(each.file for each in (*seen.calls.values(), seen.loader) if each)]
        return {Path(file).name for file in files if file and file.endswith(".py")}

    @property
    def code_changes(self) -> list[CodeChange]:
        return code_changes(self.settings, self.facts.inspection)

    def with_room_for_winner(self, job: Workload) -> Workload:
        """`job` with those parts of `custom_patches` in which the winner's values land."""
        plan = self.facts.plan
        return patched(job, needed_patches(job, plan.patches, self.settings, plan.program))

    def _stored_job(self, trial: TrialRecord, file: str) -> Workload | None:
        path = trial_folder(self.folder, trial.number) / file
        return self.original.with_manifest(json.loads(path.read_text())) if path.is_file() else None

    def diff(self) -> str:
        tuned = self.tuned()
        parts = [spec_diff(self.original.manifest, tuned.manifest)]
        for source, old, new in edits_between(self.original.references, tuned.references):
            holder = "" if source.kind == BARE_FILE else f" of {source.kind} {source.name}"
            parts.append(file_diff(old, new, source.key + holder))
        return masked("\n".join(filter(None, parts)), secrets_in(self.original.manifest))

    def headline(self) -> str:
        """The verdict in one sentence."""
        verdict = self.verdict
        if self.facts.verdict is None and not verdict.params:
            return "No result yet: the study has not finished."
        if verdict.name == "failed":
            return "No trial gave a value."
        if verdict.name == "no-gain":
            tried = (t for t in self.trials if t.role == "search")
            if {t.state == "failed" and t.reason != "changes-training" for t in tried} == {True}:
                return "No gain: every trial with other settings failed. Keep the job as it is."
            return "No gain: keep the job as it is."
        if verdict.saving:
            return saving.headline(verdict)
        if verdict.speedup is None:
            return "Improved." if verdict.name == "improved" else "Unconfirmed: a gain was not shown."
        span = " (95% interval {:.2f}x to {:.2f}x)".format(*verdict.interval) if verdict.interval else ""
        if verdict.projected:
            span = f" over a whole run{span}"
        if verdict.name == "improved":
            return f"Improved: {verdict.speedup:.2f}x faster{span}."
        return f"Unconfirmed: it looks {verdict.speedup:.2f}x as fast{span}."

    def key_figures(self) -> dict[str, str]:
        """The lines under the headline, by their labels."""
        verdict, objective = self.verdict, self.facts.plan.objective
        sides = [(verdict.baseline, "as it is"), (verdict.best if verdict.params else None, "tuned")]
        values = [f"{format_number(e.value)} {label} ({counted(e.runs, 'run')})" for e, label in sides if e]
        causes = Counter(trial.reason for trial in self.trials if trial.state == "failed")
        measured = objective and objective.name + (f" in {objective.unit}" if objective.unit else "")
        guarded = [each.metric for each in verdict.guards]
        lines = {
            "Best": self.facts.plan.shown(verdict.params),
            **saving.key_figures(verdict, self.facts.plan.cheapest),
            "Code": "; ".join(map(str, self.code_changes)),
            "Result": f"{measured}: {', '.join(values)}" if measured and values else "",
            "Job": self._whole_job(),
            "Seen": self._seen(),
            "Trains": _trains(verdict.same_training or SameTraining()),
            "Guards": "; ".join(map(_guarded, verdict.guards)) or "; ".join(self.facts.plan.guards),
            "Learns": "; ".join(
                _learned(each) for each in verdict.qualities if identifier(each.name) not in guarded
            ),
            "Failed": ", ".join(f"{count} {reason}" for reason, count in causes.most_common()),
            "Cost": self._cost(),
        }
        return {label: text for label, text in lines.items() if text}

    def cautions(self) -> list[Caution]:
        """What to know before adopting the winner."""
        winner = self._winner
        on_adopting = self._on_adopting(winner) if winner else ()
        return [*self.verdict.cautions, *on_adopting, *on_held_writes(self.trials)]

    def _on_adopting(self, winner: TrialRecord) -> Iterator[Caution]:
        plan, reference = self.facts.plan, self.runs.reference or winner
        yield from saving.on_memory(self.verdict, winner, self.trials)
        for text in plan_warnings(plan, patched(self.original, plan.patches)):
            yield Caution("plan", text)
        if budget_ended_search(self.runs):
            yield Caution(
                "short-search",
                f"The budget left room for only {counted(searched(self.trials), 'search trial')}. Better "
                "settings may be untried, and some of the winner's may not help. A larger --budget tells.",
            )
        if lacks_guard(plan):
            yield Caution("no-guard", suggestion(plan, reference))
        if not plan.open_ended and needed_patches(self.original, plan.patches, self.settings, plan.program):
            yield Caution(
                "needs-patches",
                "The tuned values have no place in the job without custom_patches, so the change "
                "includes the part of them that is needed.",
            )
        has_same_steps = reference is not winner and 0 < winner.measured.steps == reference.measured.steps
        if self.runs.objective.kind == "run-time" and plan.step_work_varies and has_same_steps:
            yield Caution(
                "same-steps",
                "The winner took as many steps as the unchanged job, but the knobs change the work in a "
                "step. It may be faster only by doing less. Measure samples a second instead.",
            )

    def _whole_job(self) -> str:
        projected = self.verdict.projected
        if projected is None or not self.verdict.params:
            return ""
        before, after = format_duration(projected.baseline_seconds), format_duration(projected.best_seconds)
        text = f"{before} as it is, {after} tuned, with start-up"
        if self.verdict.name != "improved" or self.verdict.saving:
            return text
        gpus_before, gpus_after = cost.gpu_count(self.original), cost.gpu_count(self.tuned())
        gpu_seconds = gpus_before * projected.baseline_seconds - gpus_after * projected.best_seconds
        saved = format_duration(projected.baseline_seconds - projected.best_seconds)
        in_gpu_hours = f", or {cost.format_gpu_hours(gpu_seconds)}" if gpu_seconds > 0 else ""
        return f"{text}. Each run saves {saved}{in_gpu_hours}"

    def _seen(self) -> str:
        """What the winner was seen to do."""
        seen = self.verdict.coverage
        if seen is None or seen.steps is None:
            return ""
        total = f" of {seen.total_steps:,}" if seen.total_steps else ""
        evaluation = "an evaluation" if seen.evaluation else "no evaluation"
        checkpoint = "a checkpoint" if seen.checkpoint else "no checkpoint"
        return f"{seen.steps:,}{total} steps, {evaluation}, {checkpoint}"

    def _cost(self) -> str:
        """What the study took, and when that pays back."""
        jobs = ((trial, self._stored_job(trial, MANIFEST_FILE) or self.original) for trial in self.trials)
        gpu_seconds = sum(trial.seconds * cost.gpu_count(job) for trial, job in jobs)
        text = f"{counted(len(self.trials), 'run')}, {format_duration(self.trial_seconds)} of run time"
        text += f", {cost.format_gpu_hours(gpu_seconds)}." if gpu_seconds else "."
        payback = cost.payback(self.verdict, self.trials, self.facts.plan.cheapest)
        return f"{text} It pays back after {payback}." if payback else text

    def _saving(self) -> float | None:
        if self.verdict.saving:
            return self.verdict.saving.share
        return 0.0 if self.facts.plan.cheapest and self.verdict.name == "no-gain" else None

    def document(self) -> dict[str, Any]:
        """The result of `-o json`. Programs read it, so keys may be added but never changed."""
        verdict, objective = self.verdict, self.facts.plan.objective
        changes = [each.document() for each in self.code_changes] if verdict.best else []
        best = verdict.best and asdict(verdict.best) | {"params": verdict.params, "code_changes": changes}
        saved = saving.saved_by(verdict, self.facts.plan.cheapest)
        interval = verdict.saving.interval if verdict.saving else None
        return {
            "version": RESULT_VERSION,
            "study": self.name,
            "verdict": verdict.name,
            "speedup": verdict.speedup,
            "speedup_interval": list(verdict.interval) if verdict.interval else None,
            "saving": self._saving(),
            "saving_interval": list(interval) if interval else None,
            "saved": saved and asdict(saved),
            "trial_seconds": round(self.trial_seconds, 3),
            "objective": objective and _objective(objective),
            "baseline": verdict.baseline and asdict(verdict.baseline),
            "best": best,
            "projected": verdict.projected and asdict(verdict.projected),
            "coverage": verdict.coverage and asdict(verdict.coverage),
            "profile": self.profile and {key: asdict(self.profile)[key] for key in ("time", "findings")},
            "same_training": verdict.same_training and asdict(verdict.same_training),
            "quality": [_quality(each) for each in verdict.qualities],
            "guards": [asdict(each) for each in verdict.guards],
            "cautions": [each.text for each in self.cautions()],
            "held_writes": [asdict(each) for each in held_in(self.trials)],
            "trials": [_trial(trial) for trial in self.trials],
        }


def _objective(objective: Objective) -> dict[str, Any]:
    keys = {"name": objective.name, "direction": objective.direction, "reduce": objective.reduce}
    if not objective.is_pace:
        return keys
    return keys | {"unit": objective.unit, "source": "probe" if objective.source == "probe" else "log"}


def _trains(same: SameTraining) -> str:
    forms = {True: "the same {}", False: "other {}", None: "{} not compared"}
    parts = [forms[is_same].format(name) for name, is_same in asdict(same).items()]
    return "" if same == SameTraining() else ", ".join(parts)


def _learned(quality: Quality) -> str:
    when = f" at step {quality.steps:,}" if quality.steps else ""
    before, after = format_number(quality.baseline), format_number(quality.best)
    return f"{quality.name}{when}: {before} as it is, {after} tuned"


def _guarded(found: GuardResult) -> str:
    outcome = {True: "holds", False: "does not hold", None: "was not checked"}[found.holds]
    if found.holds is None or found.best is None:
        return f"{found.guard} {outcome}"
    sides = [(found.baseline, "as it is"), (found.best, "tuned")]
    values = (f"{format_metric(found.metric, value)} {label}" for value, label in sides if value is not None)
    return f"{found.guard} {outcome}{at_step(found.steps or 0)}: {', '.join(values)}"


def _quality(quality: Quality) -> dict[str, Any]:
    return {"name": quality.name, "baseline": quality.baseline, "best": quality.best, "steps": quality.steps}


def _trial(trial: TrialRecord) -> dict[str, Any]:
    fields = ("number", "role", "params", "state", "value", "reason", "message")
    return {field: getattr(trial, field) for field in fields} | {
        "seconds": round(trial.seconds, 3),
        "job": trial.job,
        "peak_memory": trial.measured.peak_memory,
        "metrics": trial.measured.metrics | trial.measured.gauges,
    }
