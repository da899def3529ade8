"""A test's docstring names the user reports of ../shared/corpus/reports.md that it covers."""

import pytest

from tests.support.lab_study import LabStudy
from tests.support.relay import Relay


@pytest.fixture
def study(plugin, namespace):
    return LabStudy(plugin, namespace)


@pytest.fixture
def relay(study, kubeconfig, tmp_path):
    made = Relay(kubeconfig, tmp_path / "relayed.kubeconfig")
    study.flags = ["--kubeconfig", made.kubeconfig, "-n", study.namespace.name]
    yield made
    made.close()
