"""What presets need to know: PyTorch's version, and the kernel packages at hand."""

from __future__ import annotations

import importlib.util
import sys
from typing import Any

from kubectl_zentune.probe.meters import settings

_KERNEL_PACKAGES = (
    "flash_attn",
    "flash_attn_interface",
    "liger_kernel",
    "triton",
    "apex",
    "transformer_engine",
)


def watch_torch(torch: Any) -> None:
    def versions() -> dict[str, Any]:
        return {"torch": str(torch.__version__), "installed": list(filter(_is_installed, _KERNEL_PACKAGES))}

    settings.describe("general", "torch", versions)


def _is_installed(package: str) -> bool:
    if package in sys.modules:  # where a library may have put a stand-in for it
        return getattr(sys.modules[package], "__spec__", None) is not None
    return importlib.util.find_spec(package) is not None
