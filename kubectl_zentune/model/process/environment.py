"""The environment for programs that the plugin starts."""

import os
import sys


def is_bundle() -> bool:
    """Whether this is the PyInstaller bundle, in which `sys.executable` is the plugin and not a Python."""
    return bool(getattr(sys, "frozen", False))


def child_environment() -> dict[str, str]:
    """A copy of the user's environment, without what the bundle's launcher put there for itself."""
    env = dict(os.environ)
    if not is_bundle():
        return env
    original = env.pop("LD_LIBRARY_PATH_ORIG", None)
    if original is not None:
        env["LD_LIBRARY_PATH"] = original
    elif sys.platform == "linux":
        env.pop("LD_LIBRARY_PATH", None)
    return {name: value for name, value in env.items() if not name.startswith("_PYI_")}
