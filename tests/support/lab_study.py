"""One study on the test cluster. `start` runs it in a process of its own, and `tune` in this one."""

import json

from tests.support.builders import container, pytorchjob
from tests.support.cluster import wait_until
from tests.support.plugin import check_exit

GATE = "until [ -e /tmp/go ]; do sleep 0.1; done"  # a trial waits here for `release`
SEARCH_ONLY = ("--no-baseline", "--confirm", "0")


def pod_of(script, name, **fields):
    spec = {"containers": [container(script, **fields)], "terminationGracePeriodSeconds": 0}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}


def limit_namespace(namespace, hard):
    namespace.create(
        {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "limit"}, "spec": {"hard": hard}}
    )
    wait_until(lambda: namespace.items("resourcequotas")[0].get("status", {}).get("used"))


def evict(namespace, pod, check=True):
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}
    address = f"/api/v1/namespaces/{namespace.name}/pods/{pod}/eviction"
    return namespace.kubectl("create", "--raw", address, "-f", "-", input=json.dumps(eviction), check=check)


def endings(result):
    """Each trial's value, or else its reason."""
    return [trial["reason"] or trial["value"] for trial in result["trials"]]


class LabStudy:
    """Unless told otherwise, it tunes the job `job` for the least `loss`, with X fixed at 1."""

    name = "study"

    def __init__(self, plugin, namespace):
        self.plugin, self.namespace = plugin, namespace
        self.flags = list(namespace.flags)
        self.folder = plugin.home / self.name
        self.process = None
        self._errors = plugin.folder / "stderr"

    def source(self, script, name="job", **fields):
        self.namespace.create_source(pytorchjob(script, name, **fields))

    def _new_study(self, x="1", job="job", objective=("--minimize", "loss"), only=SEARCH_ONLY):
        return [job, "--study", self.name, "--env", f"X={x}", *objective, *only]

    def start(self, *words, **choices):
        self._start(*self._new_study(**choices), *words)

    def resume(self, *words):
        self._start("--resume", self.name, *words)

    def _start(self, *words):
        with self._errors.open("a") as errors:
            self.process = self.plugin.start("tune", *words, *self.flags, "-o", "json", stderr=errors)

    def finish(self, code=0):
        """The result, once the process has ended with `code` and left nothing in the cluster."""
        stdout = self.process.communicate()[0]
        check_exit(self.process, code, self.stderr)
        return self._result(stdout)

    def tune(self, *words, code=0, **choices):
        done = self.plugin.run(
            "tune", *self._new_study(**choices), *words, *self.flags, "-o", "json", code=code
        )
        with self._errors.open("a") as errors:
            errors.write(done.stderr)
        return self._result(done.stdout)

    def _result(self, stdout):
        assert not self.namespace.items("pytorchjobs,pods", "zentune/study-id")
        return json.loads(stdout) if stdout else None

    def kill(self):
        self.process.kill()
        self.process.wait()

    @property
    def stderr(self):
        return self._errors.read_text()

    def log(self, trial=0, replica="worker-0"):
        try:
            return (self.folder / "trials" / str(trial) / f"{replica}.log").read_text()
        except FileNotFoundError:
            return ""

    def until(self, condition, what="the condition"):
        def holds():
            assert self.process.poll() is None, self.stderr
            return condition()

        return wait_until(holds, 120, what)

    def until_said(self, words):
        self.until(lambda: words in " ".join(self.stderr.split()), repr(words))

    def until_logged(self, words, trial=0, replica="worker-0"):
        """Returns the name of that replica's pod."""
        self.until(lambda: words in self.log(trial, replica), repr(words))
        manifest = json.loads((self.folder / "trials" / str(trial) / "manifest.json").read_text())
        return f"{manifest['metadata']['name']}-{replica}"

    def release(self, pod):
        # The container may end before `exec` does, which then reports a failure.
        self.namespace.kubectl("exec", pod, "-c", "pytorch", "--", "touch", "/tmp/go", check=False)

    def until_exited(self, pod):
        phase = ("get", "pod", pod, "-o", "jsonpath={.status.phase}")
        wait_until(lambda: self.namespace.kubectl(*phase) in ("Succeeded", "Failed"))
