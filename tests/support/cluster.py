"""A namespace of the test cluster, driven through real kubectl."""

import json
import subprocess
import time


def wait_until(condition, seconds=60, what="the condition"):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"{what} did not come about in {seconds} s"
        time.sleep(0.2)
    return found


class Namespace:
    def __init__(self, kubeconfig, name):
        self.kubeconfig = kubeconfig
        self.name = name
        self.flags = ["--kubeconfig", kubeconfig, "-n", name]

    def kubectl(self, *words, input=None, check=True):
        done = subprocess.run(["kubectl", *self.flags, *words], input=input, capture_output=True, text=True)
        assert not check or done.returncode == 0, done.stderr
        return done.stdout

    def create(self, *manifests):
        self.kubectl("create", "-f", "-", input="\n".join(map(json.dumps, manifests)))

    def create_source(self, job):
        """Create a PyTorchJob suspended, so that only its trials run."""
        job["spec"].setdefault("runPolicy", {})["suspend"] = True
        self.create(job)

    def items(self, kind, selector=""):
        return json.loads(self.kubectl("get", kind, "-l", selector, "-o", "json"))["items"]

    def trial_jobs(self, kind="pytorchjobs"):
        return self.items(kind, "zentune/study-id")

    def running_trial_pods(self):
        return [pod for pod in self.items("pods", "zentune/study-id") if pod["status"]["phase"] == "Running"]
