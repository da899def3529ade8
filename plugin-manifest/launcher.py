"""The bundle's entry point. With no Python to start, the local backend runs the bundle as its supervisor."""

from kubectl_zentune.backends.local.supervisor import run_if_asked

run_if_asked()

from kubectl_zentune.cli.main import main  # noqa: E402

main()
