"""The wheel, a git URL and the krew bundle, each used outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
import yaml

from kubectl_zentune import __version__
from kubectl_zentune.model.jobs.pods import CONFIG_ANNOTATION
from tests.support.builders import batch_job, pytorchjob
from tests.support.paths import ROOT
from tests.workloads.training import CODE, ONCE, with_code

pytestmark = pytest.mark.timeout(900)

SCORE = 'echo "score=$X"'
PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check"]
QUICK = ["--minimize", "score", "--no-baseline", "--confirm", "0"]


def run(*argv, **options):
    done = subprocess.run(list(map(str, argv)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The folder that `plugin-manifest/build` wrote. CI builds it beforehand."""
    if os.environ.get("ZENTUNE_TEST_BUNDLE"):
        return Path(os.environ["ZENTUNE_TEST_BUNDLE"])
    if not os.environ.get("ZENTUNE_TEST_KUBECONFIG"):
        pytest.skip("no bundle: set ZENTUNE_TEST_BUNDLE, or ZENTUNE_TEST_KUBECONFIG to have it built")
    folder = tmp_path_factory.mktemp("krew")
    run(ROOT / "plugin-manifest/build", folder)
    return folder


@pytest.fixture
def kubectl(kubeconfig, built, tmp_path):
    """Runs kubectl with the plugin installed by krew, and with no Python on PATH. The lab brings both."""
    (archive,) = built.glob("*.tar.gz")
    env = {"HOME": str(tmp_path), "KREW_ROOT": str(tmp_path / "krew"), "KREW_NO_UPGRADE_CHECK": "1"}
    install = ["kubectl", "krew", "install", f"--manifest={built}/zentune.yaml", f"--archive={archive}"]
    run(*install, env=os.environ | env)
    for tool in ("kubectl", "bash", "cat"):
        (tmp_path / "krew/bin" / tool).symlink_to(shutil.which(tool))
    env["PATH"] = str(tmp_path / "krew/bin")
    return lambda *words: run(tmp_path / "krew/bin/kubectl", *words, env=env, cwd=tmp_path)


def test_the_archive_is_small_and_has_the_licence(built):
    (archive,) = built.glob("*.tar.gz")
    assert archive.stat().st_size < 60_000_000
    with tarfile.open(archive) as tar:
        assert {"LICENSE", "kubectl-zentune"} <= set(tar.getnames())


def test_the_bundle_tunes_and_watches_through_a_credential_plugin(kubectl, namespace, tmp_path):
    config = json.loads(namespace.kubectl("config", "view", "--minify", "--flatten", "-o", "json"))
    namespace.kubectl(
        "create",
        "rolebinding",
        "all",
        "--clusterrole=cluster-admin",
        f"--serviceaccount={namespace.name}:default",
    )
    version = "client.authentication.k8s.io/v1"
    token = namespace.kubectl("create", "token", "default").strip()
    (tmp_path / "token.json").write_text(
        json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": {"token": token}})
    )
    script = f'[ -z "$LD_LIBRARY_PATH" ] && cat {tmp_path}/token.json'  # the bundle's libraries must not leak
    plugin = {"apiVersion": version, "command": "bash", "args": ["-c", script], "interactiveMode": "Never"}
    config["users"][0]["user"] = {"exec": plugin}
    (tmp_path / "config").write_text(json.dumps(config))
    flags = ["--kubeconfig", "config", "-n", namespace.name]

    job = pytorchjob(SCORE, env={"X": "5"})
    tuning = {
        "variables": [{"name": "x", "type": "categorical", "choices": [1]}],
        "objective": {"name": "score"},
    }
    job["metadata"]["annotations"] = {CONFIG_ANNOTATION: json.dumps(tuning)}
    namespace.create(job)
    assert json.loads(kubectl("zentune", "tune", "job", *QUICK, *flags, "-o", "json"))["best"]["value"] == 1
    kubectl("zentune", "watch", "--once", "--existing", "--output-dir", "watched", *flags)
    assert (
        json.loads(kubectl("zentune", "show", "--output-dir", "watched", "-o", "json"))["best"]["value"] == 1
    )


def test_the_bundle_runs_hooks_local_trials_the_report_and_completion(kubectl, tmp_path):
    (tmp_path / "job.yaml").write_text(json.dumps(pytorchjob(SCORE)))
    (tmp_path / "beside.py").write_text("HIGH = 2")
    (tmp_path / "hooks.py").write_text(
        "import graphlib, sched, shelve, smtplib, tomllib, xml.etree.ElementTree, optuna, beside\n"
        "from kubectl_zentune import CommandBuilder, PyTorchJob, PyTorchJobTuner, TuningRule\n"
        "def job_converter(trial, job): return job.set_env('X', trial.suggest_int('x', 1, beside.HIGH))\n"
    )
    options = [
        "-f",
        "job.yaml",
        "--backend",
        "local",
        "--hooks",
        "hooks.py",
        "--n-trials",
        "2",
        "--sampler",
        "tpe",
    ]
    assert json.loads(kubectl("zentune", "tune", *options, *QUICK, "-o", "json"))["best"]["value"] == 1
    assert "History" in Path(kubectl("zentune", "report").strip()).read_text()
    completer = tmp_path / "krew/bin/kubectl_complete-zentune"
    completer.write_text(kubectl("zentune", "completion"))
    completer.chmod(0o755)
    assert kubectl("__complete", "zentune", "show", "").startswith("job-")


def installed_by_pip(source, folder):
    """Runs the copy that pip installs from `source`."""
    target = folder / "installed"
    run(*PIP, "install", "--no-deps", "--target", target, source)
    env = os.environ | {"PYTHONPATH": str(target), "ZENTUNE_HOME": str(folder)}
    where = run(sys.executable, "-c", "import kubectl_zentune as z; print(z.__file__)", env=env, cwd=folder)
    assert where.startswith(str(target))
    return lambda *words: run(target / "bin/kubectl-zentune", *words, env=env, cwd=folder)


@pytest.fixture
def from_a_wheel(tmp_path):
    """It is built from a copy, since a build leaves files in its source."""
    run("git", "clone", "--quiet", "--depth", "1", ROOT.as_uri(), tmp_path / "clone")
    run(*PIP, "wheel", "--no-deps", "--wheel-dir", tmp_path, tmp_path / "clone")
    shutil.rmtree(tmp_path / "clone")
    return installed_by_pip(tmp_path / f"kubectl_zentune-{__version__}-py3-none-any.whl", tmp_path)


@pytest.fixture
def from_a_git_url(tmp_path):
    return installed_by_pip(f"git+{ROOT.as_uri()}", tmp_path)


@pytest.fixture
def from_krew(kubectl):
    return lambda *words: kubectl("zentune", *words)


@pytest.mark.parametrize("install", ["from_a_wheel", "from_a_git_url", "from_krew"])
def test_each_install_measures_a_pytorch_job_and_writes_its_file_back(install, request, namespace, tmp_path):
    """The probe's source and the report's templates are no modules that anything imports."""
    zentune, file = request.getfixturevalue(install), tmp_path / "job.yaml"
    assert zentune("version") == f"kubectl zentune {__version__}\n"
    namespace.create(CODE)
    file.write_text(yaml.safe_dump(batch_job("python /code/train.py", env={"DELAY": "0.2"}, **with_code())))
    options = ["--env", "DELAY=0.05", "--maximize", "pace", *ONCE, *namespace.flags, "-o", "json"]
    result = json.loads(zentune("tune", "-f", file, *options))
    assert result["objective"]["source"] == "probe" and 0 < result["best"]["value"] < 1.1 * 4 / 0.05
    assert "samples/s" in Path(zentune("report").strip()).read_text()
    zentune("export", "-f", file, "--in-place", "--force")
    [container] = yaml.safe_load(file.read_text())["spec"]["template"]["spec"]["containers"]
    assert container["env"] == [{"name": "DELAY", "value": "0.05"}]


def test_the_template_covers_four_platforms_and_makes_up_nothing():
    platforms = yaml.safe_load((ROOT / "plugin-manifest/zentune.yaml").read_text())["spec"]["platforms"]
    covered = {tuple(platform["selector"]["matchLabels"].values()) for platform in platforms}
    assert covered == {(system, arch) for system in ("linux", "darwin") for arch in ("amd64", "arm64")}
    assert all(p["sha256"] == "${SHA256}" and p["uri"].startswith("${BASE_URL}") for p in platforms)
