"""Jobs and rules for the watcher's tests."""

import json

from kubectl_zentune.config.loading import validate
from kubectl_zentune.config.rules import Rules
from kubectl_zentune.model.jobs.pods import CONFIG_ANNOTATION
from kubectl_zentune.watch.rules import eligibility
from kubectl_zentune.watch.rules.rules import RuleSet
from tests.support.builders import pytorchjob

X = {"name": "x", "type": "int", "range": [1, 9]}
LOSS = {"name": "loss", "regex": "loss=([0-9.]+)", "direction": "minimize"}
ONE_RUN = {"n_trials": 1, "baseline": False, "confirm": 0}


def annotated(job, config):
    text = config if isinstance(config, str) else json.dumps({"variables": [X], "objective": LOSS} | config)
    job["metadata"].setdefault("annotations", {})[CONFIG_ANNOTATION] = text
    return job


def shell_job(name, work="true", config=None, **fields):
    """The source ends at once. A trial does `work`, then prints X as its loss."""
    script = f'if [ -n "$ZENITH_TUNE_ENABLED" ]; then {work}; fi; echo "loss=$X"'
    fields.setdefault("pod", {})["terminationGracePeriodSeconds"] = 1
    return annotated(pytorchjob(script, name, env={"X": "10"}, **fields), config or {})


def live(job, namespace="team", **metadata):
    stamps = {"uid": f"uid-{job['metadata']['name']}", "creationTimestamp": "2026-01-01T00:00:00Z"}
    job["metadata"] |= {"namespace": namespace, **stamps, **metadata}
    return job


def rules_of(scheduler=None, job_filter=None, **tuning_config):
    rule = {"job_filter": job_filter or {}, "tuning_config": tuning_config}
    return {"scheduler": scheduler or {}, "tuning_rules": [rule]}


def rule_set_of(rules):
    return RuleSet.of(validate(Rules, rules, lambda path: ""))


def judged(job, **tuning_config):
    return eligibility.judge(live(job), rule_set_of(rules_of(**tuning_config)).rules[0], None)
