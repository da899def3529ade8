"""Where the tests find the project and the material beside it."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"
TORCHRUN = shutil.which("torchrun", path=os.environ.get("ZENTUNE_TEST_TORCH_BIN"))
TORCH_PYTHON = TORCHRUN and Path(TORCHRUN).with_name("python")
CLIENTS = os.environ.get("ZENTUNE_TEST_CLIENTS")  # where .ci/install-clients has put them

needs_corpus = pytest.mark.skipif(
    not (SHARED / "corpus").is_dir() and not os.environ.get("CI_REQUIRES_ALL"), reason="no ../shared/corpus"
)
