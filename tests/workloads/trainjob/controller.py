"""Stands in for Trainer and JobSet in one namespace: makes a TrainJob's Indexed Jobs, and reports their end.

It shares no code with the product's own resolving, and leaves the strategic merge to kubectl.
"""

import json
import threading
from datetime import UTC, datetime

from kubectl_zentune.kube.cluster import connect
from kubectl_zentune.model.connection import ConnectionOptions
from kubectl_zentune.model.errors import ClusterError
from kubectl_zentune.model.jobs.pods import Resource

API = "trainer.kubeflow.org/v1alpha1"
TRAINJOBS = Resource(API, "TrainJob", "trainjobs")
RUNTIMES = {
    "TrainingRuntime": Resource(API, "TrainingRuntime", "trainingruntimes"),
    "ClusterTrainingRuntime": Resource(API, "ClusterTrainingRuntime", "clustertrainingruntimes", False),
}
JOBS = Resource("batch/v1", "Job", "jobs")
SERVICES = Resource("v1", "Service", "services")
EVENTS = Resource("v1", "Event", "events")
OWNER_LABEL = "jobset.sigs.k8s.io/jobset-name"
INDEX = "metadata.annotations['batch.kubernetes.io/job-completion-index']"


class Controller:
    def __init__(self, namespace):
        self.namespace = namespace
        self.cluster = connect(ConnectionOptions(kubeconfig=namespace.kubeconfig))
        self.stopping = threading.Event()
        self.thread = threading.Thread(target=self.run, daemon=True)

    def __enter__(self):
        self.thread.start()

    def __exit__(self, *_):
        self.stopping.set()
        self.thread.join()
        self.cluster.close()

    def run(self):
        while not self.stopping.wait(0.3):
            try:
                for job in self.cluster.list(TRAINJOBS, self.namespace.name):
                    if not (
                        job["spec"]["suspend"] or job.get("status") or "deletionTimestamp" in job["metadata"]
                    ):
                        self.reconcile(job)
            except ClusterError as error:
                print(f"controller: {error}")

    def reconcile(self, job):
        name, reference = job["metadata"]["name"], job["spec"]["runtimeRef"]
        runtime = self.cluster.get(RUNTIMES[reference["kind"]], self.namespace.name, reference["name"])[
            "spec"
        ]
        job_set = runtime["template"]["spec"]
        if problem := problem_of(name, job_set):
            self.refuse(job, problem)
            return
        made = self.cluster.list(JOBS, self.namespace.name, f"{OWNER_LABEL}={name}")
        endings = {each["metadata"]["name"]: ending_of(each) for each in made}
        if not endings:
            service = {"clusterIP": "None", "selector": {OWNER_LABEL: name}, "publishNotReadyAddresses": True}
            self.create(SERVICES, name, job, spec=service)
        for part in job_set["replicatedJobs"]:
            before = [endings.get(f"{name}-{each['name']}-0") for each in part.get("dependsOn", [])]
            if f"{name}-{part['name']}-0" not in endings and set(before) <= {"Complete"}:
                self.create(JOBS, f"{name}-{part['name']}-0", job, spec=self.job_spec(job, runtime, part))
        if "Failed" in endings.values():
            self.finish(name, "Failed", "FailedJobs")
        elif list(endings.values()) == ["Complete"] * len(job_set["replicatedJobs"]):
            self.finish(name, "Complete", "AllJobsCompleted")

    def job_spec(self, job, runtime, part):
        name, trainer = job["metadata"]["name"], job["spec"].get("trainer", {})
        spec = part["template"]["spec"]
        for patch in job["spec"].get("runtimePatches", []):
            for each in patch["trainingRuntimeSpec"]["template"]["spec"]["replicatedJobs"]:
                spec = self.merged(spec, each["template"]["spec"]) if each["name"] == part["name"] else spec
        pod, count = spec["template"]["spec"], 1
        if part["template"]["metadata"]["labels"]["trainer.kubeflow.org/trainjob-ancestor-step"] == "trainer":
            count = trainer.get("numNodes") or runtime["mlPolicy"].get("numNodes", 1)
            apply_trainer(
                next(each for each in pod["containers"] if each["name"] == "node"), name, trainer, count
            )
        pod.setdefault("restartPolicy", "OnFailure")
        pod["subdomain"] = name
        labels = spec["template"].setdefault("metadata", {}).setdefault("labels", {})
        labels |= {OWNER_LABEL: name, "jobset.sigs.k8s.io/replicatedjob-name": part["name"]}
        return spec | {"completionMode": "Indexed", "completions": count, "parallelism": count}

    def merged(self, spec, patch):
        job = json.dumps({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "x"}, "spec": spec})
        words = ["patch", "--local", "-f", "-", "-o", "json", "-p", json.dumps({"spec": patch})]
        return json.loads(self.namespace.kubectl(*words, input=job))["spec"]

    def create(self, resource, name, owner, **body):
        owners = [reference_to(owner) | {"controller": True, "blockOwnerDeletion": True}]
        metadata = {
            "name": name,
            "labels": {OWNER_LABEL: owner["metadata"]["name"]},
            "ownerReferences": owners,
        }
        made = {"apiVersion": resource.api_version, "kind": resource.kind, "metadata": metadata, **body}
        try:
            self.cluster.create(resource, self.namespace.name, made)
        except ClusterError as error:
            if error.status != 409:
                raise

    def refuse(self, job, message):
        subject = reference_to(job) | {"namespace": self.namespace.name}
        event = {"type": "Warning", "reason": "TrainJobResourcesCreationFailed", "message": message}
        self.create(EVENTS, f"{subject['name']}.refused", job, involvedObject=subject, **event)

    def finish(self, name, ending, reason):
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        condition = {"type": ending, "status": "True", "reason": reason, "message": reason}
        patch = json.dumps({"status": {"conditions": [condition | {"lastTransitionTime": now}]}})
        words = ["patch", "trainjob", name, "--subresource=status", "--type=merge", "-p", patch]
        self.namespace.kubectl(*words, check=False)  # it may be gone by now


def reference_to(job):
    return {"apiVersion": API, "kind": "TrainJob"} | {key: job["metadata"][key] for key in ("name", "uid")}


def ending_of(job):
    holding = {each["type"] for each in job["status"].get("conditions", []) if each["status"] == "True"}
    return next(iter(holding & {"Complete", "Failed"}), None)


def problem_of(name, job_set):
    """What JobSet's webhook would refuse."""
    parts = [part["name"] for part in job_set["replicatedJobs"]]
    if any(len(f"{name}-{part}-0-0-abcde") > 63 for part in parts):
        return "admission denied the request: pod names must be at most 63 characters"
    for target in job_set.get("successPolicy", {}).get("targetReplicatedJobs", []):
        if target not in parts:
            return f"admission denied the request: invalid replicatedJob name '{target}'"
    return None


def apply_trainer(container, name, trainer, count):
    container |= {key: trainer[key] for key in ("image", "command", "args") if key in trainer}
    for side, amounts in trainer.get("resourcesPerNode", {}).items():
        container.setdefault("resources", {}).setdefault(side, {}).update(amounts)
    values = {
        "PET_NNODES": count,
        "PET_NPROC_PER_NODE": trainer.get("numProcPerNode", 1),
        "PET_MASTER_ADDR": f"{name}-node-0-0.{name}",
        "PET_MASTER_PORT": 29500,
    }
    torch = [{"name": key, "value": str(value)} for key, value in values.items()]
    torch.append({"name": "PET_NODE_RANK", "valueFrom": {"fieldRef": {"fieldPath": INDEX}}})
    entries = container.get("env", []) + trainer.get("env", []) + torch * bool(trainer)
    container["env"] = list({entry["name"]: entry for entry in entries}.values())
