"""The installed `watch`, against a real cluster."""

import json
import signal
import threading

import pytest
import yaml

from kubectl_zentune.model.jobs.pods import CONFIG_ANNOTATION
from tests.support.builders import pytorchjob
from tests.support.cluster import wait_until
from tests.support.paths import ROOT
from tests.watch.jobs import ONE_RUN, rules_of, shell_job


class Watcher:
    def __init__(self, plugin, namespace, rules, *words):
        config = plugin.write("rules.yaml", rules)
        self.process = plugin.start("watch", *namespace.flags, "--config", config, "-o", "json", *words)
        self.lines = []
        threading.Thread(target=lambda: self.lines.extend(self.process.stderr), daemon=True).start()
        self.says("Watching the namespace")

    def says(self, text):
        def said():
            assert self.process.poll() is None or any(text in line for line in self.lines), self.lines
            return any(text in line for line in self.lines)

        wait_until(said, 120, text)

    def summary(self, code=0):
        output = self.process.stdout.read()
        assert self.process.wait() == code, self.lines
        return json.loads(output)


def events(namespace):
    ours = [event for event in namespace.items("events") if event["reason"].startswith("Tuning")]
    return {(e["involvedObject"]["name"], e["reason"]): e["message"] for e in ours}, len(ours)


def trials_of(plugin, study=()):
    return [(trial["state"], trial["reason"]) for trial in plugin.json("show", *study)["trials"]]


def test_existing_jobs_are_tuned_once_and_each_owner_is_told(plugin, namespace):
    image = {"spec": {"pytorchReplicaSpecs": {"Worker": {"template": {"spec": {"hostPID": True}}}}}}
    namespace.create(
        shell_job("good"),
        shell_job("crash", "exit 3"),
        shell_job("typo", config="n_trails: 3"),
        shell_job("reach", config={"custom_patches": image}),
        pytorchjob(name="plain"),
    )
    config = plugin.write("rules.yaml", rules_of(**ONE_RUN, output_dir="elsewhere"))
    watch = ["watch", *namespace.flags, "--config", config]

    plan = {job["job"].split("/")[1]: job["action"] for job in plugin.json(*watch, "--dry-run")["jobs"]}
    assert plan == {"good": "older", "crash": "older", "typo": "skip", "reach": "skip", "plain": "skip"}
    assert not plugin.home.exists()
    assert plugin.json(*watch, "--once")["jobs"] == []

    summary = plugin.json(*watch, "--once", "--existing")
    assert summary["counts"] == {"finished": 1, "failed": 1, "skipped": 3, "left": 0}
    assert summary["failed_trials"] == {"crashed": 1}
    told, count = events(namespace)
    assert "Best: x=" in told["good", "TuningFinished"]
    assert "crashed" in told["crash", "TuningFailed"]
    assert "n_trials" in told["typo", "TuningSkipped"]
    assert "hostPID" in told["reach", "TuningSkipped"]
    assert "no variables" in told["plain", "TuningSkipped"]

    assert "0 tuned, 0 failed, 0 skipped" in plugin.run(*watch, "--once", "--existing").stdout
    assert events(namespace)[1] == count
    assert not namespace.trial_jobs()
    study = next(job["study"] for job in summary["jobs"] if job["status"] == "finished")
    assert (plugin.folder / "elsewhere" / study / "study.db").is_file()
    assert study in plugin.run("list").stdout
    assert yaml.safe_load(plugin.run("export", study, "--force").stdout)["kind"] == "PyTorchJob"


def test_after_a_kill_the_running_the_queued_and_the_new_all_go_on(plugin, namespace):
    rules = rules_of({"max_concurrent_tuning": 1}, **ONE_RUN)
    watcher = Watcher(plugin, namespace, rules)
    namespace.create(shell_job("first", "sleep 5"))
    watcher.says("started")
    namespace.create(shell_job("second"))
    watcher.says("second: Rule 1")
    wait_until(namespace.running_trial_pods)
    watcher.process.kill()
    watcher.process.wait()
    (orphan,) = namespace.trial_jobs()
    namespace.create(shell_job("third"))

    summary = Watcher(plugin, namespace, rules, "--once").summary()
    resumed, *others = (job["job"].split("/")[1] for job in summary["jobs"] if job["status"] == "finished")
    assert (resumed, sorted(others)) == ("first", ["second", "third"])
    (trial,) = plugin.json("show", summary["jobs"][0]["study"])["trials"]
    assert (trial["state"], trial["job"]) == ("complete", orphan["metadata"]["name"])
    assert len(plugin.json("list")["studies"]) == 3
    assert not namespace.trial_jobs()


def test_the_first_signal_lets_the_trial_finish_and_the_next_start_goes_on(plugin, namespace):
    rules = rules_of(**ONE_RUN | {"n_trials": 2})
    watcher = Watcher(plugin, namespace, rules)
    namespace.create(shell_job("job", 'if [ "$ZENITH_TUNE_TRIAL_ID" = 0 ]; then sleep 4; fi'))
    wait_until(namespace.trial_jobs)
    watcher.process.send_signal(signal.SIGTERM)
    assert watcher.summary(143)["counts"]["left"] == 1
    assert trials_of(plugin) == [("complete", None)]

    assert Watcher(plugin, namespace, rules, "--once").summary()["counts"]["finished"] == 1
    assert trials_of(plugin) == [("complete", None)] * 2


def test_the_second_signal_deletes_the_trial_and_a_folder_has_one_watcher(plugin, namespace):
    watcher = Watcher(plugin, namespace, rules_of(**ONE_RUN))
    namespace.create(shell_job("job", "sleep 200"))
    assert "Another watcher" in plugin.run("watch", *namespace.flags, code=2).stderr
    wait_until(namespace.running_trial_pods)
    watcher.process.send_signal(signal.SIGINT)
    watcher.says("Signal again")
    watcher.process.send_signal(signal.SIGINT)
    assert watcher.summary(130)["counts"]["left"] == 1
    assert not namespace.trial_jobs()
    assert trials_of(plugin) == [("stopped", "interrupted")]


def test_a_job_is_taken_once_it_is_resumed_or_its_annotation_is_corrected(plugin, namespace):
    watcher = Watcher(plugin, namespace, rules_of(**ONE_RUN))
    namespace.create_source(shell_job("later"))
    namespace.create(shell_job("typo", config="variables: 3"))
    watcher.says("The job is suspended")
    watcher.says("skipped")
    assert not namespace.trial_jobs()
    patch = json.dumps({"spec": {"runPolicy": {"suspend": False}}})
    namespace.kubectl("patch", "pytorchjob", "later", "--type=merge", "-p", patch)
    good = shell_job("typo")["metadata"]["annotations"][CONFIG_ANNOTATION]
    namespace.kubectl("annotate", "pytorchjob", "typo", "--overwrite", f"{CONFIG_ANNOTATION}={good}")
    watcher.says(f"finished {namespace.name}/later")
    watcher.says(f"finished {namespace.name}/typo")


@pytest.fixture
def tenant(namespace):
    """Flags for a user with the example's first role in this namespace, and no other right."""
    role = next(yaml.safe_load_all((ROOT / "examples/role-watch.yaml").read_text()))
    namespace.create(role | {"kind": "Role"})
    namespace.kubectl(
        "create", "rolebinding", "watch", "--role", role["metadata"]["name"], "--user", "watcher"
    )
    return ["--as", "watcher"]


def test_the_example_role_is_enough_and_quota_alone_holds_studies_back(plugin, namespace, tenant):
    small, large = ({"requests": {"memory": size}} for size in ("60Mi", "200Mi"))
    jobs = [shell_job("one", resources=small), shell_job("two", resources=small)]
    namespace.create(*jobs, shell_job("large", resources=large))
    namespace.kubectl("wait", "pytorchjobs", "--all", "--for=condition=Succeeded", "--timeout=90s")
    namespace.kubectl("create", "quota", "limit", "--hard=requests.memory=100Mi")
    rules = rules_of(**ONE_RUN, wait_resources=True)

    watcher = Watcher(plugin, namespace, rules, "--existing", "--once", *tenant)
    assert watcher.summary()["counts"] == {"finished": 2, "failed": 0, "skipped": 1, "left": 0}
    said = "".join(watcher.lines)
    assert "trials wait for quota alone" in said
    assert "has too little left" in said
    assert "needs 200Mi requests.memory" in events(namespace)[0]["large", "TuningSkipped"]
    assert not [event for event in namespace.items("events") if "exceeded quota" in event["message"]]
    assert "role-watch.yaml" in plugin.run("watch", *namespace.flags, *tenant, "-A", code=2).stderr
