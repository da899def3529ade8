"""What a runtime's ML policy makes of a TrainJob: the variables that Trainer sets, and its rules."""

import math
from collections.abc import Mapping

from kubectl_zentune.knobs.resources import requested
from kubectl_zentune.knobs.sizing import AUTOMATIC
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.jobs.manifests import dig
from kubectl_zentune.model.jobs.pods import Manifest
from kubectl_zentune.pods import validation
from kubectl_zentune.workloads.trainjob.overrides import V2_0, V2_2, check_release
from kubectl_zentune.workloads.trainjob.resolved import ResolvedTrainJob

TORCHTUNE_OWNS = ("output_dir", "tokenizer.path", "tokenizer.merges_file", "checkpointer.checkpoint_dir")
_PORT = 29500
_MOST_ITEMS = 128  # in each list of `spec.trainer`
_MPI_VARIABLES = ("orte_default_hostfile", "plm_rsh_args", "orte_keep_fqdn_hostnames")


def nproc_of(view: ResolvedTrainJob) -> object:
    """What Trainer tells the launcher: a count, or a word that it passes on."""
    given = view.trainer.get("numProcPerNode")
    # Where the job names any resources, Trainer looks at those alone.
    resources = view.own_resources or view.inherited.get("resources") or {}
    gpus = _gpus(resources)
    if view.policy == "mpi":
        slots = dig(view.ml_policy, "mpi", "numProcPerNode") or 1
        return given or (gpus if slots == 1 and gpus else slots)
    given = given or dig(view.ml_policy, "torch", "numProcPerNode") or "auto"
    if view.policy != "torch" or (view.release == V2_0 and not view.own_resources):
        return given
    if given == "cpu" or (given == "auto" and not gpus):
        limit_first = view.release == V2_0 and dig(resources, "limits", "cpu")
        cpus = requested({"limits": resources["limits"]} if limit_first else resources, "cpu")
        return max(math.ceil(cpus), 1)
    return given


def operator_env(
    view: ResolvedTrainJob, rank: int | None = None, loopback_port: int | None = None
) -> dict[str, str | None]:
    """The variables that Trainer and the Job add. None depends on the pod or on the job's name."""
    host, port, nodes = "127.0.0.1" if loopback_port else None, loopback_port or _PORT, view.nodes
    by_policy: Mapping[str | None, Mapping[str, object]] = {
        "torch": {
            "PET_NNODES": nodes,
            "PET_NPROC_PER_NODE": nproc_of(view),
            "PET_NODE_RANK": rank,
            "PET_MASTER_ADDR": host,
            "PET_MASTER_PORT": port,
        },
        "mpi": {
            **dict.fromkeys(f"OMPI_MCA_{name}" for name in _MPI_VARIABLES),
            "OMPI_MCA_orte_set_default_slots": nproc_of(view),
        },
        "jax": {
            "JAX_NUM_PROCESSES": nodes,
            "JAX_PROCESS_ID": rank,
            "JAX_COORDINATOR_ADDRESS": host and f"{host}:{port}",
        },
        "xgboost": {
            "DMLC_TRACKER_URI": host,
            "DMLC_TRACKER_PORT": port,
            "DMLC_TASK_ID": rank,
            "DMLC_NUM_WORKER": nodes and nodes * (_gpus(view.container.get("resources") or {}) or 1),
        },
    }
    env = {**by_policy.get(view.policy, {}), "JOB_COMPLETION_INDEX": rank}
    return {name: None if value is None else str(value) for name, value in env.items()}


def check_runnable(view: ResolvedTrainJob) -> None:
    trainer, nproc = view.trainer, view.trainer.get("numProcPerNode")
    validation.check_count(trainer.get("numNodes"), "spec.trainer.numNodes")
    if view.release >= V2_2 or not (nproc in AUTOMATIC or str(nproc).isdecimal()):
        validation.check_count(nproc, "spec.trainer.numProcPerNode")
    view.runtime.require()
    check_release(view.spec, view.release)
    validation.check_count(view.ml_policy.get("numNodes"), f"mlPolicy.numNodes of the {view.runtime}")
    reserved = operator_env(view).keys() - {"JOB_COMPLETION_INDEX"} if view.policy != "jax" else ()
    for entry in trainer.get("env") or []:
        name = str(entry.get("name"))
        if name in reserved:
            raise InputError(
                f"spec.trainer.env has {name}, which Trainer sets itself, so it refuses the job.",
                "Remove it. The job's size is in spec.trainer.numNodes and numProcPerNode.",
            )


def check_lengths(trainer: Manifest) -> None:
    for key in ("command", "args", "env"):
        if len(trainer.get(key) or []) > _MOST_ITEMS:
            raise InputError(
                f"spec.trainer.{key} would have {len(trainer[key])} items, and Trainer allows {_MOST_ITEMS}.",
                "Move some variables into the runtime." if key == "env" else "Start it through `bash -c`.",
            )


def _gpus(resources: Manifest) -> int:
    names = [str(name) for side in ("requests", "limits") for name in resources.get(side) or {}]
    return max((int(requested(resources, name)) for name in names if "gpu" in name.lower()), default=0)
