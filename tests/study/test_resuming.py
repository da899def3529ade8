from types import SimpleNamespace

import pytest

from kubectl_zentune.config.schema import Settings
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.storage.record import RunLocation
from kubectl_zentune.study.lifecycle import resume
from kubectl_zentune.study.request import Inputs
from tests.support.simulated import simulated_store


@pytest.mark.parametrize(("context", "cure"), [("other", "--context prod"), ("prod", "the kubeconfig")])
def test_a_resume_on_another_server_is_refused_with_a_cure_that_would_help(tmp_path, context, cure):
    store = simulated_store(tmp_path / "study", Plan())
    store.update(site=RunLocation(server="https://a", context="prod"))
    with pytest.raises(InputError, match=cure):
        resume(store, Settings(), Inputs(SimpleNamespace(server="https://b", context=context)))
