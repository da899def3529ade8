"""Makes training jobs on Kubernetes faster."""

__version__ = "0.1.0"
