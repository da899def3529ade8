# PyInstaller's recipe: a folder, since a single file would unpack itself at every start.
import pkgutil
import sys
import sysconfig
from pathlib import Path

from PyInstaller.utils.hooks import collect_data_files, collect_submodules

# Hook files may import all of the standard library, but for its windows, demos and own tests.
NOT_FOR_HOOKS = {
    "antigravity", "distutils", "ensurepip", "idlelib", "lib2to3", "pydoc_data", "test", "this", "tkinter",
    "_tkinter", "turtle", "turtledemo", "readline", "msilib", "msvcrt", "nt", "winreg", "winsound",
}  # fmt: skip
UNUSED = ["aiohttp", "kubernetes.aio", "setuptools", "pkg_resources", "pip", "numpy.f2py", "numpy.distutils"]


def modules_under(folder, name):
    yield name
    for found in pkgutil.iter_modules([str(folder)]):
        if found.name not in ("__main__", "test", "tests"):
            yield from modules_under(folder / found.name, f"{name}.{found.name}")


stdlib = Path(sysconfig.get_path("stdlib"))
hidden = [
    module
    for name in sorted(sys.stdlib_module_names - NOT_FOR_HOOKS)
    if not name.startswith("_")
    for module in modules_under(stdlib / name, name)
]
hidden += collect_submodules("kubectl_zentune")
hidden += collect_submodules("optuna", filter=lambda name: not name.startswith(("optuna.testing", "optuna.integration")))

analysis = Analysis(
    ["launcher.py"],
    hiddenimports=hidden,
    excludes=[*NOT_FOR_HOOKS, *UNUSED],
    datas=[
        *collect_data_files("kubectl_zentune"),
        # The probe's source is packed for each trial.
        *collect_data_files("kubectl_zentune.probe", include_py_files=True, includes=["**/*.py"]),
        # Optuna reads its schema's version from these scripts, as files.
        *collect_data_files("optuna", subdir="storages/_rdb", include_py_files=True, excludes=["**/*.pyc"]),
    ],
)
executable = EXE(PYZ(analysis.pure), analysis.scripts, exclude_binaries=True, name="kubectl-zentune")
COLLECT(executable, analysis.binaries, analysis.datas, name="zentune")
