"""JobSet: several replicated Jobs, of which only some may train."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Self

from kubectl_zentune.commands.editor import Editor
from kubectl_zentune.isolation.rendezvous import Hosts
from kubectl_zentune.knobs.base import TrainingCommand
from kubectl_zentune.knobs.field_paths import FieldRules
from kubectl_zentune.knobs.sizing import as_count
from kubectl_zentune.knobs.variables import changed_variables
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.jobs.manifests import dig, section
from kubectl_zentune.model.jobs.pods import Manifest, PodSet, Resource
from kubectl_zentune.pods import validation
from kubectl_zentune.pods.edits import TrainingPod
from kubectl_zentune.workloads.base import Replica
from kubectl_zentune.workloads.batch import replicated, roles
from kubectl_zentune.workloads.batch.base import BatchWorkload
from kubectl_zentune.workloads.batch.jobs import BatchJob

_JOBS = "spec.replicatedJobs"
# It keeps a Job to nodes that carry the source's name. Without it, JobSet picks a free domain itself.
_OWN_NODES = "alpha.jobset.sigs.k8s.io/node-selector"


class JobSetWorkload(BatchWorkload):
    resource = Resource("jobset.x-k8s.io/v1alpha2", "JobSet", "jobsets")
    job_name_label = replicated.NAME_LABEL
    fields = FieldRules(
        size_paths=tuple(
            f"{_JOBS}.*.{key}"
            for key in ("replicas", "template.spec.parallelism", "template.spec.completions")
        ),
        node_count_key="parallelism",
    )
    success_condition = "Completed"
    dropped_annotations = (_OWN_NODES,)

    def jobs(self) -> list[BatchJob]:
        for key in ("network", "successPolicy", "coordinator"):
            validation.shaped(self.spec.get(key), dict, f"spec.{key}")
        jobs = []
        for index, entry in enumerate(validation.mappings(self.spec.get("replicatedJobs"), _JOBS)):
            copies = as_count(entry.get("replicas"))
            path, spec = f"{_JOBS}[{index}].template.spec", dig(entry, "template", "spec")
            jobs.append(
                BatchJob.read(str(entry.get("name")), path, spec, "Indexed", 1 if copies is None else copies)
            )
        if not any(job.copies for job in jobs) or len({job.name for job in jobs}) < len(jobs):
            raise InputError(
                f"{_JOBS} needs at least one job, and a name of its own for each.", "Correct it."
            )
        return jobs

    @cached_property
    def roles(self) -> dict[str, roles.Role]:
        return roles.roles_of(self.jobs(), self._awaited())

    def training_jobs(self) -> list[BatchJob]:
        coordinator = dig(self.spec, "coordinator", "replicatedJob")
        training = [job for job in self.jobs() if self.roles[job.name] != "other"]
        return sorted(training, key=lambda job: (self.roles[job.name] != "trains", job.name != coordinator))

    def templates(self) -> list[PodSet]:
        training = self.training_jobs()
        uses_devices = any(map(roles.has_device, training))
        has_servers = "serves" in self.roles.values()
        others = [job for job in self.jobs() if self.roles[job.name] == "other"]
        pod_sets = [PodSet(job.name, job.pods * job.copies, job.template, None) for job in others]
        for job in training:
            is_idle = not roles.has_device(job) and (uses_devices or self.roles[job.name] == "trains")
            only_launches = has_servers and is_idle
            container = roles.training_container(job)
            pod_sets.append(PodSet(job.name, job.pods * job.copies, job.template, container, only_launches))
        return pod_sets

    def check_spec(self) -> None:
        super().check_spec()
        for index, entry in enumerate(self.spec["replicatedJobs"]):
            validation.check_count(entry.get("replicas"), f"{_JOBS}[{index}].replicas", least=0)

    def trial_spec(self, hosts: Hosts) -> Manifest:
        trial = self.copy()
        trial._run_once()
        trial._use_own_subdomain()
        spec, later = trial.spec, self._later_jobs()
        for job in trial.jobs() if len(self.roles) > 1 else ():  # so that no later edit changes them
            section(job.template, "metadata", "annotations")[roles.ROLE_ANNOTATION] = self.roles[job.name]
        spec["replicatedJobs"] = [entry for entry in spec["replicatedJobs"] if entry["name"] not in later]
        for entry in spec["replicatedJobs"]:
            (dig(entry, "template", "metadata", "annotations") or {}).pop(_OWN_NODES, None)
        for key in ("failurePolicy", "ttlSecondsAfterFinished"):
            spec.pop(key, None)
        operator, deciding = self._success_policy()
        spec["successPolicy"] = {"operator": operator, "targetReplicatedJobs": [job.name for job in deciding]}
        for policy in spec.get("volumeClaimPolicies") or []:
            policy["retentionPolicy"] = {"whenDeleted": "Delete"}
        return spec

    def pod_owners(self) -> list[tuple[Manifest, int]]:
        entries = zip(self.spec["replicatedJobs"], self.jobs(), strict=True)
        return [(section(entry, "template", "metadata"), job.pods) for entry, job in entries]

    def subdomains(self) -> list[str]:
        return [str(dig(self.spec, "network", "subdomain") or self.name), *super().subdomains()]

    def pod_hosts(self, job_name: str) -> tuple[Sequence[str], str]:
        named = self.spec.get("coordinator") or {}
        job = named.get("replicatedJob") or self.training_jobs()[0].name
        first = f"{job_name}-{job}-{named.get('jobIndex') or 0}-{named.get('podIndex') or 0}.{job_name}"
        return list(self.roles), first

    def name_limit(self) -> int:
        return replicated.name_limit(self.jobs(), self.spec)

    def replica_of(self, pod: Manifest) -> str | None:
        return replicated.replica_of(pod, self.training_jobs())

    def pod_marks(self, pod_set: str, number: int) -> dict[str, str]:
        return replicated.pod_marks(self.name, self.jobs(), pod_set, number)

    def starting_replicas(self) -> list[str]:
        return [name for name, pod_set in self.replicas().items() if self.roles[pod_set.name] == "trains"]

    def is_finished(self, succeeded: frozenset[str]) -> bool:
        operator, deciding = self._success_policy()
        complete = [
            job.has_succeeded(
                [at for at in range(job.pods) if f"{job.name}-{copy * job.pods + at}" in succeeded]
            )
            for job in deciding
            for copy in range(job.copies)
        ]
        return any(complete) if operator == "Any" else all(complete)

    def details(self) -> list[str]:
        later = self._later_jobs()
        left_out = [f"Trials leave out what follows the training: {', '.join(later)}."] if later else []
        return [*super().details(), *left_out]

    def local_replicas(self, port: int) -> list[Replica]:
        if "serves" in self.roles.values():
            raise InputError(
                "The local backend cannot run a JobSet in which one job starts processes in another's pods.",
                "Run this job's trials on a cluster.",
            )
        return super().local_replicas(port)

    def _set_node_count(self, count: int) -> None:
        """The last training job takes up the difference, as a leader comes before its workers."""
        job = self.training_jobs()[-1]
        fixed = (self.node_count() or 0) - job.pods * job.copies
        if "serves" in self.roles.values():
            raise self._fixed_size_error("nodes")
        if count <= fixed or (job.copies > 1 and (count - fixed) % job.pods):
            step = f", in steps of {job.pods}" if job.copies > 1 and job.pods > 1 else ""
            least = fixed + (job.pods if job.copies > 1 else 1)
            raise InputError(f"This JobSet cannot have {count} nodes.", f"Give counts from {least} up{step}.")
        if job.copies > 1:
            entry = next(each for each in self.spec["replicatedJobs"] if each["name"] == job.name)
            entry["replicas"] = (count - fixed) // job.pods
        else:
            job.resize(count - fixed)

    def with_commands(self, edit: Callable[[TrainingCommand], Editor], program: str | None) -> Self:
        """Pods that only serve get the variables too, as the program's processes inherit theirs."""
        job = super().with_commands(edit, program)
        if "serves" not in self.roles.values():
            return job
        changed = changed_variables(self.commands(program)[0].editor, job.commands(program)[0].editor)

        def follow(pod: TrainingPod) -> None:
            for name, value in changed.items() if not pod.starts_program else ():
                pod.set_variable(name, value)

        return job.with_training_pods(follow)

    def _command_sets(self) -> list[PodSet]:
        return [each for each in self.templates() if self.roles[each.name] == "trains"]

    def _with_hosts_from(self, variable: Manifest, hosts: Hosts) -> Self:
        job = super()._with_hosts_from(variable, hosts)
        if self.subdomains() != [self.name]:
            job._use_own_subdomain()
        return job

    def _use_own_subdomain(self) -> None:
        """Changes the manifest. The controller would use the source's Service, which has that name."""
        network = section(self.spec, "network")
        network.pop("subdomain", None)
        network["enableDNSHostnames"] = True
        for job in self.jobs():
            job.pod.pop("subdomain", None)

    def _success_policy(self) -> tuple[str, list[BatchJob]]:
        """The source's, narrowed to the jobs that start the program."""
        targets = dig(self.spec, "successPolicy", "targetReplicatedJobs") or []
        starters = [job for job in self.jobs() if self.roles[job.name] == "trains"]
        deciding = [job for job in starters if job.name in targets] or starters
        return dig(self.spec, "successPolicy", "operator") or "All", deciding

    def _awaited(self) -> dict[str, set[str]]:
        """For each job, those that are complete before it starts. A job depends only on earlier ones."""
        awaited: dict[str, set[str]] = {}
        for entry in self.spec["replicatedJobs"]:
            names = awaited[str(entry.get("name"))] = set()
            for other in validation.mappings(entry.get("dependsOn"), f"dependsOn in {_JOBS}"):
                names |= awaited.get(str(other.get("name")), set())
                if other.get("status") == "Complete":
                    names.add(str(other.get("name")))
        return awaited

    def _later_jobs(self) -> list[str]:
        """Those that wait for the training to end, such as an upload of its result."""
        training = {job.name for job in self.training_jobs()}
        return [
            name for name, awaited in self._awaited().items() if awaited & training and name not in training
        ]
