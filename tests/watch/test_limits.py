"""`watch` acts with its own rights on other people's text."""

import pytest

from kubectl_zentune.model.errors import InputError
from tests.support.builders import container, pytorchjob
from tests.watch.jobs import annotated, judged

GPU = "nvidia.com/gpu"
POD = "spec.pytorchReplicaSpecs.Worker.template.spec"
SIZE = {"requests": {"cpu": "2", "memory": "4Gi"}, "limits": {"cpu": "4", "memory": "4Gi", GPU: 2}}
COMMAND = ["python", "train.py", "--lr", "1"]
OWN_SECRET = {"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "mine", "key": "token"}}}


def job_with(config, **fields):
    job = pytorchjob(COMMAND, workers=2, resources=SIZE, **fields)
    main(job)["env"] = [OWN_SECRET]
    return annotated(job, config)


def main(job):
    return job["spec"]["pytorchReplicaSpecs"]["Worker"]["template"]["spec"]["containers"][0]


def worker(**fields):
    return {"spec": {"pytorchReplicaSpecs": {"Worker": fields}}}


def pod(**fields):
    return worker(template={"spec": fields})


def trainer(**fields):
    return pod(containers=[main(job_with({})) | fields])


def sized(side, **amounts):
    return trainer(
        resources=SIZE | {side: {k: v for k, v in (SIZE[side] | amounts).items() if v is not None}}
    )


def reading(**source):
    return trainer(env=[OWN_SECRET, {"name": "A", "valueFrom": source}])


def fields(constraint=None, **spaces):
    variables = [
        {"name": f"v{at}", "target_field": target}
        | (
            {"type": "int", "range": space}
            if isinstance(space, tuple)
            else {"type": "categorical", "choices": space}
        )
        for at, (target, space) in enumerate(spaces.items())
    ]
    return {"variables": variables, "constraints": constraint}


@pytest.mark.parametrize(
    "patch",
    [
        trainer(env=[OWN_SECRET, {"name": "A", "value": "1"}]),
        trainer(env=[]),
        reading(fieldRef={"fieldPath": "metadata.name"}),
        trainer(args=["--epochs", "1"]),
        trainer(command=["python", "train.py", "--epochs", "1"]),
        sized("requests", cpu="1"),
        sized("limits", **{GPU: None}),
        worker(replicas=1),
        {"spec": {"nprocPerNode": "2"}},
        pod(containers=[main(job_with({}))]),
    ],
)
def test_a_patch_may_change_env_arguments_and_resources(patch):
    assert judged(job_with({"custom_patches": patch})).settings.custom_patches == patch


@pytest.mark.parametrize(
    ("patch", "words"),
    [
        (trainer(image="other"), "pytorch.image"),
        (trainer(command=["sh", "-c", "true"]), "command"),
        (trainer(command=None), "command"),
        (trainer(securityContext={"privileged": True}), "privileged"),
        (trainer(envFrom=[{"secretRef": {"name": "theirs"}}]), "envFrom"),
        (trainer(lifecycle={"postStart": {"exec": {"command": ["true"]}}}), "lifecycle"),
        (trainer(resources=SIZE | {"claims": [{"name": "gpus"}]}), "claims"),
        (reading(secretKeyRef={"name": "theirs", "key": "k"}), "secretKeyRef"),
        (reading(configMapKeyRef={"name": "theirs", "key": "k"}), "configMapKeyRef"),
        (
            trainer(env=[OWN_SECRET | {"valueFrom": {"secretKeyRef": {"name": "theirs", "key": "token"}}}]),
            "secretKeyRef",
        ),
        (
            trainer(
                env=[OWN_SECRET, OWN_SECRET | {"valueFrom": {"secretKeyRef": {"name": "b", "key": "k"}}}]
            ),
            "secretKeyRef",
        ),
        (pod(containers=[main(job_with({})), container(name="second")]), "second"),
        (pod(initContainers=[container(name="env")]), "initContainers"),
        (pod(serviceAccountName="admin"), "serviceAccountName"),
        (pod(volumes=[{"name": "env", "hostPath": {"path": "/data"}}]), "volumes"),
        (pod(priorityClassName="urgent"), "priorityClassName"),
        (pod(tolerations=[{"operator": "Exists"}]), "tolerations"),
        (pod(nodeSelector={"resources": "args"}), "nodeSelector"),
        (pod(securityContext=None), "runAsNonRoot"),
        (pod(resources={"limits": {"cpu": "99"}}), "resources"),
        (worker(template={"metadata": {"labels": {"role": "db"}}}), "labels"),
        ({"metadata": {"labels": {"kueue.x-k8s.io/queue-name": "theirs"}}}, "queue-name"),
        ({"metadata": {"namespace": "theirs"}}, "namespace"),
        ({"spec": {"runPolicy": {"backoffLimit": 99}}}, "backoffLimit"),
        (
            {
                "spec": {
                    "pytorchReplicaSpecs": {"Master": pytorchjob()["spec"]["pytorchReplicaSpecs"]["Worker"]}
                }
            },
            "Master",
        ),
        (worker(replicas=3), "above the job's own"),
        (sized("limits", **{GPU: 3}), f"{GPU} total 6, above the job's own 4"),
        (sized("requests", cpu="2001m"), "requests of cpu"),
        (sized("limits", memory="5Gi"), "limits of memory total 10Gi"),
        (sized("limits", **{"amd.com/gpu": 1}), "amd.com/gpu"),
        (sized("limits", memory=None), "no memory limit"),
        (sized("requests", cpu=None), "requests of cpu total 8"),  # the limit becomes the request
        (trainer(resources={}), "no cpu limit"),
    ],
)
def test_a_patch_that_reaches_further_is_refused(patch, words):
    job = job_with({"custom_patches": patch}, pod={"securityContext": {"runAsNonRoot": True}})
    with pytest.raises(InputError, match="allow_paths") as raised:
        judged(job)
    assert words in raised.value.message


@pytest.mark.parametrize(
    ("config", "refusal"),
    [
        (fields(gpu=(1, 2), nodes=(1, 2)), None),
        (fields(memory=["1Gi", "4Gi"]), None),
        (fields(gpu=(1, 4), nodes=(1, 2), constraint="v0 * v1 <= 4"), None),
        (fields(**{f"{POD}.containers.0.args.0": ["a", "b"]}), None),
        (fields(gpu=(1, 4), nodes=(1, 2)), "v0=3, v1=2"),
        (fields(gpu=(1, 4), nodes=(1, 2), constraint="v0 != 4"), "v0=3, v1=2"),
        (fields(gpu=(1, 10**6), constraint="v0 < 500000"), GPU),
        (fields(nodes=(1, 3)), "above the job's own"),
        (fields(memory=["1Gi", "5Gi"]), "memory"),
        (fields(**{"spec.pytorchReplicaSpecs.Worker.replicas": (1, 3)}), "above the job's own"),
        (fields(**{f"{POD}.containers.0.resources.limits.{GPU}": (1, 3)}), GPU),
        (fields(**{f"{POD}.containers.0.image": [main(job_with({}))["image"], "a", "zzz"]}), "image"),
        (fields(**{f"{POD}.containers.0.command.0": ["python", "sh"]}), "command"),
        (
            fields(**{f"{POD}.containers.0.env.TOKEN.valueFrom.secretKeyRef.name": ["mine", "x"]}),
            "secretKeyRef",
        ),
        (fields(**{f"{POD}.hostPID": [True, False]}), "hostPID"),
        (fields(**{f"{POD}.serviceAccountName": [f"a{n}" for n in range(300)]}), "too many to check"),
        (fields(nodes=(1, 2)) | {"custom_patches": sized("limits", **{GPU: 4}) | {}}, GPU),
    ],
)
def test_fields_stay_within_the_same_limits_at_each_point(config, refusal):
    job = job_with(config, args=["a"])
    if refusal is None:
        assert judged(job).size.varies
    else:
        with pytest.raises(InputError, match=refusal):
            judged(job)


@pytest.mark.parametrize(
    ("config", "path", "passes"),
    [
        ({"custom_patches": pod(nodeSelector={"a.b/c": "d"})}, f"{POD}.nodeSelector", True),
        ({"custom_patches": pod(nodeSelector={"a.b/c": "d"})}, f"{POD}.nodeSelector.a.b/c", True),
        ({"custom_patches": pod(nodeSelector={"a": "d"})}, "spec.pytorchReplicaSpecs.*.template.spec", True),
        ({"custom_patches": pod(nodeSelector={"a": "d"})}, f"{POD}.node", False),
        ({"custom_patches": pod(nodeSelector={"a": "d"}, hostPID=True)}, f"{POD}.nodeSelector", False),
        ({"custom_patches": trainer(image="other")}, f"{POD}.containers[0].image", True),
        ({"custom_patches": trainer(image="other")}, f"{POD}.containers.pytorch.image", True),
        ({"custom_patches": trainer(image="other")}, f"{POD}.containers.1.image", False),
        ({"custom_patches": sized("limits", memory="9Gi")}, f"{POD}.containers.*.resources", True),
        ({"custom_patches": sized("limits", memory="9Gi", cpu="9")}, "memory", False),
        (fields(gpu=(1, 8)), "gpu", True),
        (fields(nodes=(1, 8)), "nodes", True),
        (fields(nodes=(1, 8)), "spec.pytorchReplicaSpecs.*.replicas", True),
        (fields(nodes=(1, 8)), "gpu", False),
        (fields(nodes=(1, 8), gpu=(1, 8)), "nodes", False),
    ],
)
def test_allow_paths_opens_what_it_names_and_no_more(config, path, passes):
    if passes:
        assert judged(job_with(config), allow_paths=[path]).settings.variables
    else:
        with pytest.raises(InputError, match="allow_paths"):
            judged(job_with(config), allow_paths=[path])


def test_the_rules_own_patches_and_variables_have_no_limits():
    rule = fields(nodes=(1, 8)) | {
        "default_custom_patches": trainer(image="other"),
        "custom_patches": pod(hostIPC=True),
    }
    assert len(judged(job_with({}), **rule).settings.variables) == 2


def volume(**source):
    return {"pod": {"volumes": [{"name": "v", **source}]}}


@pytest.mark.parametrize(
    ("named", "what"),
    [
        (volume(secret={"secretName": "s"}), "a Secret"),
        (volume(projected={"sources": [{"secret": {"name": "s"}}]}), "a Secret"),
        (volume(projected={"sources": [{"serviceAccountToken": {"path": "t"}}]}), "a service account"),
        (volume(csi={"driver": "d", "nodePublishSecretRef": {"name": "s"}}), "a Secret"),
        (volume(persistentVolumeClaim={"claimName": "c"}), "a claim"),
        (volume(ephemeral={"volumeClaimTemplate": {"spec": {"dataSource": {"name": "c"}}}}), "a claim"),
        (volume(hostPath={"path": "/data"}), "a hostPath"),
        ({"envFrom": [{"secretRef": {"name": "s", "optional": True}}]}, "a Secret"),
        ({"pod": {"initContainers": [container(name="labels") | {"env": [OWN_SECRET]}]}}, "a Secret"),
        ({"pod": {"imagePullSecrets": [{"name": "s"}]}}, "a Secret"),
        ({"pod": {"serviceAccountName": "admin"}}, "a service account"),
        ({"pod": {"serviceAccount": "admin"}}, "a service account"),
        ({"securityContext": {"privileged": True}}, "the host's rights"),
    ],
)
def test_a_job_that_names_guarded_things_stays_out_of_another_namespace(named, what):
    job = annotated(pytorchjob(COMMAND, **named), {})
    with pytest.raises(InputError, match=f"names {what}"):
        judged(job, submit_namespace="lab")
    assert judged(job, submit_namespace="lab", trust_jobs=True).settings.submit_namespace == "lab"
    assert judged(job, submit_namespace="team").settings.submit_namespace == "team"


def test_what_allow_paths_lets_in_is_still_kept_out_of_another_namespace():
    for config in (
        {"custom_patches": pod(serviceAccountName="admin")},
        fields(**{f"{POD}.serviceAccountName": ["default", "admin"]}),
    ):
        with pytest.raises(InputError, match="names a service account"):
            judged(annotated(pytorchjob(COMMAND), config), submit_namespace="lab", allow_paths=["spec"])


def test_harmless_names_and_the_rules_own_secrets_may_go_to_another_namespace():
    spec = {"serviceAccountName": "default", "nodeSelector": {"secret": "a"}, **volume(emptyDir={})["pod"]}
    job = annotated(pytorchjob(COMMAND, env={"SECRET": "secret"}, pod=spec), {})
    patches = pod(imagePullSecrets=[{"name": "registry"}])
    assert (
        judged(job, submit_namespace="lab", default_custom_patches=patches).settings.custom_patches == patches
    )
