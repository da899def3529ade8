"""`tune`: from its options to a finished study."""

import contextlib
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import click

from kubectl_zentune.api.hooks import load_hooks
from kubectl_zentune.cli import job_source
from kubectl_zentune.cli.options import STDIN
from kubectl_zentune.cli.terminal.output import labelled, say, show, show_data, warn, wrap
from kubectl_zentune.cli.terminal.plan import describe_knobs, describe_plan, explicit_command
from kubectl_zentune.cli.terminal.profile import show_profile
from kubectl_zentune.cli.terminal.summary import show_summary, study_words
from kubectl_zentune.config.loading import KeyPath, annotation_settings, load_file, validate
from kubectl_zentune.config.schema import Settings
from kubectl_zentune.lookup.given_files import with_bare_files
from kubectl_zentune.model.connection import ConnectionOptions
from kubectl_zentune.model.errors import InputError, ZentuneError
from kubectl_zentune.model.knob import Knob
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.planning.hooks import Hooks
from kubectl_zentune.pods.config_maps import is_edited
from kubectl_zentune.pods.probe import abridged
from kubectl_zentune.pods.references import CONFIG_MAPS, objects_of
from kubectl_zentune.results.held_writes import on_held_writes
from kubectl_zentune.results.profile import profile_document
from kubectl_zentune.results.result import StudyResult
from kubectl_zentune.results.user_files import UserFiles, is_same_job
from kubectl_zentune.storage import folders
from kubectl_zentune.storage.store import StudyStore
from kubectl_zentune.study import lifecycle
from kubectl_zentune.study.request import Inputs, Request
from kubectl_zentune.study.signals import catching_signals

_NO_KNOBS = "Nothing by itself. Name knobs with --env, --flag or --key."


@dataclass(frozen=True)
class TuneOptions:
    target: str | None
    files: tuple[Path, ...]
    resume: str | None
    knobs: tuple[Knob, ...]
    objective: dict[str, Any]
    settings: dict[str, Any]  # the options that are keys of the tuning config
    config: Path | None
    hooks: Path | None
    backend: Literal["kubernetes", "local"] | None
    study: str | None
    keep_trials: bool
    dry_run: str
    program: str | None
    output_dir: str | None
    output: str | None
    connection: ConnectionOptions
    start_from: str | None = None
    baseline_only: bool = False  # for `profile`


def run(given: TuneOptions) -> None:
    if not (given.target or given.files or given.resume):
        verb = "profile" if given.baseline_only else "tune"
        raise InputError("No job was named.", f"Try: kubectl zentune {verb} NAME, or: {verb} -f job.yaml")
    settings = _settings(given)
    if given.resume:
        _resume(given, settings)
    else:
        _begin(given, settings)


def _settings(given: TuneOptions) -> Settings:
    def option_name(path: KeyPath) -> str:
        key = str(path[-1] if path[0] == "objective" else path[0])
        return {"constraints": "", "guards": "", "variables": "", "prices": "--price"}.get(
            key, f"--{key.replace('_', '-')}"
        )

    data = {"variables": given.knobs, "objective": given.objective, "program": given.program}
    from_options = validate(Settings, given.settings | data | {"output_dir": given.output_dir}, option_name)
    return load_file(Settings, given.config).under(from_options) if given.config else from_options


def _hooks(path: Path | None) -> Hooks:
    with contextlib.redirect_stdout(sys.stderr):  # a hook's print must not spoil `-o json`
        return load_hooks(path, warn) if path else Hooks()


def _prepare(given: TuneOptions, settings: Settings) -> lifecycle.Study:
    is_local = given.backend == "local"
    files = job_source.read_files(given.files)
    own = files.job(given.target) if files.has_job or not given.target else None
    hooks = _hooks(given.hooks)
    needs_cluster = own is None or not (is_local or given.dry_run == "client")
    cluster = job_source.connect_to(given.connection) if needs_cluster else None
    if own:
        source = job_source.job_in(own, files, given.connection, cluster)
        if cluster is None:
            is_dry_run = given.dry_run != "none"
            source = job_source.completed(source, given.connection, runs_here=is_local, is_dry_run=is_dry_run)
    else:
        assert cluster and given.target
        source = job_source.live_job(cluster, given.target)
        if files.documents:
            source = job_source.job_in(source, files, given.connection, cluster)
    settings = annotation_settings(source.manifest).under(settings)
    source = with_bare_files(source, files.bare, settings.program)
    paths = [str(path.absolute()) for path in given.files if path != STDIN]
    first = paths.pop(0) if own and paths else None
    request = Request(
        source=source,
        settings=settings,
        backend=given.backend or "kubernetes",
        study=given.study,
        keep_trials=given.keep_trials,
        file=first,
        more_files=paths,
        baseline_only=given.baseline_only,
        start_from=given.start_from,
    )
    made_from_files = [each for each in objects_of(source.references, CONFIG_MAPS) if is_edited(each)]
    inputs = Inputs(None if is_local else cluster, hooks, [*made_from_files, *files.documents])
    with contextlib.redirect_stdout(sys.stderr):
        return lifecycle.prepare(request, inputs)


def _begin(given: TuneOptions, settings: Settings) -> None:
    study = _prepare(given, settings)
    plan, is_dry_run = study.facts.plan, given.dry_run != "none"
    _check_cost_options(given, plan)
    if given.baseline_only and not plan.baseline:
        raise InputError(
            "profile runs the baseline, but the settings turn it off.", "Remove baseline: false."
        )
    say(describe_plan(study, in_full=is_dry_run, baseline_only=given.baseline_only))
    if is_dry_run and not given.baseline_only and any(knob.reason for knob in plan.knobs):
        command = explicit_command(click.get_current_context(), plan)
        say(f"The same study, spelled out for you to edit:\n{command}\n")
    if given.dry_run != "client":
        for warning in study.check():
            warn(warning)
    if is_dry_run:
        trial = study.baseline_trial() if given.baseline_only else study.next_trial
        # The probe's source would push the plan off the screen. A pipe or a file gets the trial as it is.
        show_data(abridged(trial.manifest) if sys.stdout.isatty() else trial.manifest, given.output or "yaml")
        return
    with lifecycle.create(study.folder, study.facts) as store:
        _run(study, store, given)


def _resume(given: TuneOptions, settings: Settings) -> None:
    folder = folders.find_study(folders.state_folder(settings.output_dir), given.resume)
    if given.dry_run != "none":
        raise InputError(
            "--dry-run is for a new study.", f"To look at this one: kubectl zentune show {folder.name}"
        )
    with lifecycle.reopen(folder / folders.DATABASE) as store:
        facts = store.facts
        # Secrets are never stored in a study, so a local one reads its files again.
        stored = [Path(each) for each in facts.source.files if facts.site.backend == "local"]
        files = job_source.read_files(given.files or [path for path in stored if path.is_file()])
        _check_same_study(given, store, files)
        hooks = _hooks(given.hooks or (Path(facts.hooks_file) if facts.hooks_file else None))
        cluster = job_source.connect_to(given.connection) if facts.site.backend == "kubernetes" else None
        inputs = Inputs(cluster, hooks, files.documents)
        study = lifecycle.resume(
            store, settings, inputs, keep_trials=given.keep_trials, start_from=given.start_from
        )
        _check_cost_options(given, study.facts.plan)
        say(describe_plan(study, in_full=False))
        for warning in study.check():
            warn(warning)
        _run(study, store, given)


def _check_cost_options(given: TuneOptions, plan: Plan) -> None:
    """A config or a rule may hold these for the jobs that want them. An option is meant for this one."""
    for key, option in (("max_slowdown", "--max-slowdown"), ("prices", "--price")):
        if key in given.settings and plan.cheapest is None:
            raise InputError(f"{option} does nothing without --cheapest.", "Add --cheapest, or leave it out.")


def _check_same_study(given: TuneOptions, store: StudyStore, files: UserFiles) -> None:
    """A resume may repeat the options that name the job, but not name another."""
    source, backend = store.facts.source.workload(), store.facts.site.backend
    if (
        (given.target and given.target.rpartition("/")[2] != source.name)
        or (given.files and files.has_job and not is_same_job(files.job_like(source), source))
        or given.backend not in (None, backend)
        or given.study not in (None, store.name)
    ):
        raise InputError(
            f"The study '{store.name}' tunes '{source.name}' on the {backend} backend.",
            f"To go on with it: kubectl zentune tune --resume {store.name}",
        )


def _run(study: lifecycle.Study, store: StudyStore, given: TuneOptions) -> None:
    from kubectl_zentune.cli.terminal.progress import Progress  # a dry run does without rich

    progress = Progress(store, shows_profile=not given.baseline_only)
    try:
        with (
            catching_signals(study.controls.interrupt) as caught,
            contextlib.redirect_stdout(sys.stderr),
            progress,
        ):
            outcome = study.run(store, progress, baseline_only=given.baseline_only)
    except ZentuneError:
        if given.output:  # the trials so far are a result too
            result = StudyResult.of(store)
            show_data(profile_document(result) if given.baseline_only else result.document(), given.output)
        raise
    result = StudyResult.of(store)
    failed = outcome.verdict.name == "failed"
    if outcome.fault:
        say(wrap(str(outcome.fault), "\nerror: " if failed else "\nThe study ended early. ", ""))
    if given.baseline_only:
        failed = not _show_profile(result, given.output)
    elif given.output:
        show_data(result.document(), given.output)
    else:
        show_summary(result)
    if caught:
        say(f"Stopped. To go on: kubectl zentune tune --resume {study_words(result)}")
    sys.exit(128 + caught[0] if caught else int(failed))


def _show_profile(result: StudyResult, output: str | None) -> bool:
    """Returns whether the baseline gave a value."""
    if output:
        show_data(profile_document(result), output)
    elif result.profile:
        show_profile(result, result.profile)
        plan = result.facts.plan
        notes = "\n".join(plan.presets.notes if plan.presets else ())
        show(labelled({"Would try": describe_knobs(plan) or _NO_KNOBS, "Presets": notes}))
        for caution in on_held_writes(result.trials):
            show(labelled({"Check": caution.text}), fg="yellow")
        study = study_words(result)
        show(f"Next:\n  kubectl zentune tune --resume {study}\n  kubectl zentune report {study}")
    if any(trial.reason == "budget" for trial in result.trials):
        say("error: The budget ran out before the job's speed was known.\nRaise --budget.")
    return result.profile is not None
