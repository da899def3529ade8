import pytest

from kubectl_zentune.model.masking import masked, masked_data, secrets_in
from tests.support.builders import pytorchjob

FAKE = "fake1fake2fake3fake4fake5"


@pytest.mark.parametrize(
    "text",
    [
        "export HF_TOKEN={}\n",
        'WANDB_API_KEY="{}" python t.py',
        "KEY=${{API_KEY:-{}}}",
        "t.py --hub_token {} --x",
        "t.py --password \\\n  '{}'",
        "+ - --hub-token\n+ - {}",
        "['--api-key', '{}']",
        '{{"client_secret": "{}"}}',
        "  - name: AWS_SECRET_ACCESS_KEY\n    value: {}",
        "cannot reach postgres://me:{}@db.invalid/runs",
        "https://a.invalid/x?sv=1&sig={}&se=2",
        "curl https://hooks.a.invalid/services/T000/B000/{} -d done",
        "Authorization: Bearer {}",
        "wandb login {}",
        "401: invalid token: {}",
    ],
)
def test_a_credential_is_hidden_and_the_rest_stays(text):
    assert masked(text.format(FAKE)) == masked(text.format("***")) == text.format("***")


def test_an_issuers_prefix_is_enough():
    assert masked(f"bad hf_{FAKE}, ghp_{FAKE}.") == "bad ***, ***."


@pytest.mark.parametrize(
    "text",
    [
        "max_tokens=4096 tokenizer=llama-3 tokens_per_second=81.5 time_per_token=0.123456789",
        "--eos_token endoftext --token $HF_TOKEN --use_auth_token --seed 1 --key data.num_workers=0..8",
        "GOOGLE_APPLICATION_CREDENTIALS=/var/key.json secretName: wandb hf_transfer_enabled_for_all",
        "Invalid token: expired. http://host:8080/a@b ssh://git@host/x PWD=here",
    ],
)
def test_settings_that_only_sound_secret_stay(text):
    assert masked(text) == text


def test_a_manifest_stays_exact_and_tells_which_values_to_hide_elsewhere():
    job = pytorchjob(["t.py", "--token", "flag-value"], env={"WANDB_API_KEY": FAKE, "X": "visible"})
    data = {"job": job, "message": f"token={FAKE}", "params": {"HF_TOKEN": "abc"}}
    assert masked_data(data) == {"job": job, "message": "token=***", "params": {"HF_TOKEN": "***"}}
    assert masked(f"{FAKE} flag-value visible", secrets_in(job)) == "*** *** visible"
