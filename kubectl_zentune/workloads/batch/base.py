"""What Job and JobSet do alike. No controller tells their program its rank or size: the command does."""

from abc import abstractmethod
from collections.abc import Sequence

from kubectl_zentune.commands.editor import Editor
from kubectl_zentune.knobs import sizing
from kubectl_zentune.knobs.base import TrainingCommand
from kubectl_zentune.knobs.variables import receiving_invocations, set_variable, value_seen
from kubectl_zentune.model.jobs.manifests import section
from kubectl_zentune.pods import validation
from kubectl_zentune.workloads.abilities import Resizable, RunsLocally
from kubectl_zentune.workloads.batch import roles
from kubectl_zentune.workloads.batch.jobs import INDEX_VARIABLE, BatchJob

_NPROC = "PET_NPROC_PER_NODE"
# Each would start a failed pod again, or delete a trial's logs.
_DROPPED = ("backoffLimitPerIndex", "maxFailedIndexes", "podFailurePolicy", "ttlSecondsAfterFinished")


class BatchWorkload(Resizable, RunsLocally):
    set_in_trials = (
        rf".*\.({'|'.join(_DROPPED)}|suspend|backoffLimit|failurePolicy|restartPolicy|subdomain)(\..*)?"
    )

    @abstractmethod
    def jobs(self) -> list[BatchJob]:
        """Raises InputError if the manifest is not in shape to be read."""

    def training_jobs(self) -> list[BatchJob]:
        """In rank order."""
        return self.jobs()

    def controller_env(self, rank: int | None = None, port: int | None = None) -> dict[str, str | None]:
        training = self.training_jobs()
        if not any(job.is_indexed for job in training):
            return {}
        indexes = [str(index) for job in training for _ in range(job.copies) for index in range(job.pods)]
        return {INDEX_VARIABLE: None if rank is None else indexes[rank]}

    def check_spec(self) -> None:
        for job in self.jobs():
            for key in ("parallelism", "completions"):
                validation.check_count(job.spec.get(key), f"{job.path}.{key}")
        for job in self.training_jobs():
            job.check_trains_as_one()
            roles.check_one_trainer(job)

    def subdomains(self) -> list[str]:
        return [str(job.pod["subdomain"]) for job in self.jobs() if job.pod.get("subdomain")]

    def details(self) -> list[str]:
        crowded = (job for job in self.training_jobs() if len(job.pod["containers"]) > 1)
        return [f"In {job.name}, the container '{roles.training_container(job)}' trains." for job in crowded]

    def _run_once(self) -> None:
        """Changes this job's manifest."""
        for job in self.jobs():
            for key in (*_DROPPED, "suspend"):
                job.spec.pop(key, None)
            job.spec["backoffLimit"] = 0
            job.pod["restartPolicy"] = "Never"
            if len(job.pod["containers"]) > 1:  # so that no later edit changes which one is followed
                name = roles.training_container(job)
                section(job.template, "metadata", "annotations")[roles.CONTAINER_ANNOTATION] = name

    # Resizing.

    def controller_nproc(self, editor: Editor) -> int | None:
        return sizing.as_count(value_seen(receiving_invocations(editor)[0], _NPROC))

    def size_location(self, field: str) -> str:
        if field == "nproc":
            return f"{_NPROC} in the container's env"
        return f"the pods of {self.training_jobs()[-1].name}, with the counts that depend on them"

    def _set_nproc(self, text: str, commands: Sequence[TrainingCommand]) -> None:
        def edit(command: TrainingCommand) -> Editor:
            if self.written_nproc(command):
                return command.editor
            if not sizing.follows_operator(command.editor):
                raise sizing.no_launcher_error()
            return set_variable(command.editor, _NPROC, text)

        self.manifest = self.with_commands(edit, commands[0].editor.program).manifest
