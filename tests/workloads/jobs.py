"""Jobs of each kind, and a look into their pods."""

from kubectl_zentune.model.jobs.trial import TrialIdentity
from kubectl_zentune.model.knob import Setting
from kubectl_zentune.model.plan import Protection
from kubectl_zentune.workloads.kinds import workload_for
from kubectl_zentune.workloads.trials import as_trial
from tests.support.builders import (
    batch_job,
    job_set,
    job_set_entry,
    mpijob,
    pytorchjob,
    rayjob,
    runtime,
    trainjob,
)

IDENTITY = TrialIdentity("study-3", "job", "team", "a1b2", 3, {"ZENITH_TUNE_TRIAL_ID": "3"})
DATA = {
    "pod": {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "claim"}}]},
    "volumeMounts": [{"name": "data", "mountPath": "/data"}],
}


def two_pytorchjob_pods(script="torchrun train.py", **fields):
    return workload_for(pytorchjob(script, master=True, **fields))


def two_trainjob_pods(script="torchrun train.py", **fields):
    return workload_for(trainjob(script, numNodes=2), [runtime(**fields)])


def two_job_pods(script="torchrun train.py", **fields):
    return workload_for(batch_job(script, pods=2, **fields))


def two_jobset_pods(script="torchrun train.py", **fields):
    return workload_for(job_set(job_set_entry("node", script, pods=2, **fields)))


def two_mpi_workers(script="mpirun python train.py", **fields):
    return workload_for(mpijob(script, **fields))


def two_ray_workers(script="python train.py", **fields):
    return workload_for(rayjob(script, **fields))


# Each makes a workload named "job" with two training pods. `pod` adds to the pod, the rest to the container.
MAKERS = {
    "PyTorchJob": two_pytorchjob_pods,
    "TrainJob": two_trainjob_pods,
    "Job": two_job_pods,
    "JobSet": two_jobset_pods,
}
# With those whose two pods run what a command elsewhere starts.
ALL_MAKERS = MAKERS | {"MPIJob": two_mpi_workers, "RayJob": two_ray_workers}


def job(script="torchrun train.py", references=(), **fields):
    return workload_for(pytorchjob(script, **fields), references)


def trial(workload, **protection):
    return as_trial(workload.clone(), IDENTITY, Protection(**protection))


def tuned(workload, **fields):
    return workload.with_settings([Setting("field", name, str(value)) for name, value in fields.items()])


def pods(workload):
    return [
        each.template["spec"] for each in workload.pod_sets() if each.container and not each.only_launches
    ]


def containers(workload):
    sets = [each for each in workload.pod_sets() if each.container and not each.only_launches]
    return [next(c for c in s.template["spec"]["containers"] if c["name"] == s.container) for s in sets]


def starters(workload):
    """The containers that start the program, as it sees them."""
    return [command.editor.container for command in workload.commands(None)]


def script_of(workload):
    [script] = {each["command"][-1] for each in starters(workload)}
    return script


def env_of(workload):
    return {entry["name"]: entry.get("value") for entry in starters(workload)[-1].get("env") or []}


def config_map(name, **data):
    return {"kind": "ConfigMap", "metadata": {"name": name}, "data": data}


def add_file(pod):
    """An edit for `with_training_pods` that uses each thing that a pod can be given."""
    pod.annotate("zentune/note", "score=7\n")
    pod.mount_annotations("notes", "/notes", {"note": "zentune/note"})
    if pod.starts_program:
        pod.set_variable("NOTE", "$(HOME)")
        pod.wrap_command(["env", "WRAPPED=1"])
