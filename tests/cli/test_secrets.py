"""No credential reaches the terminal, the JSON or a report. Manifests and saved logs stay exact."""

from tests.support.builders import pytorchjob

SCRIPT = """\
export HF_TOKEN=FAKE1111
[ $X = 3 ] && { echo "OSError: $DB_URL refused $WANDB_API_KEY and $WORD" >&2; exit 1; }
echo "Elapsed time: $((10 / X)) seconds" --hub_token FAKE2222
"""


def test_credentials_are_masked_in_all_that_is_shown(plugin):
    env = {"DB_URL": "postgres://me:FAKE3333@db.invalid/runs", "WANDB_API_KEY": "FAKE4444", "X": "1"}
    job = pytorchjob(SCRIPT, env=env, envFrom=[{"secretRef": {"name": "db"}}])
    secret = {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": "db"},
        "stringData": {"WORD": "FAKE5555"},
    }
    tune = ("tune", "-f", plugin.write("job.yaml", job, secret), "--env", "X=1..3", "--backend", "local")
    tune += ("--allow-writes", "db.invalid")
    runs = [
        plugin.run(
            *tune, "--minimize", "Elapsed time", "--study", "s", "--sampler", "grid", "--confirm", "0"
        ),
        plugin.run("show"),
        plugin.run("show", "-o", "json"),
        plugin.run("report", "-o", "markdown"),
        plugin.run("report", "--file", "-"),
    ]
    shown = [done.stdout + done.stderr for done in runs]
    assert [text for text in shown if "FAKE" in text] == []
    assert "postgres://me:***@db.invalid/runs refused *** and ***" in shown[2]
    assert "FAKE2222" in plugin.run("logs", "0").stdout
    assert "FAKE4444" in plugin.run("export", "--force").stdout
